"""Which columns refer to which: from foreign keys, dbt tests, joins and the configuration."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from sqlglot import exp
from sqlglot.errors import SqlglotError

from remediation_defs.consumers.dbt.code import arguments_of
from remediation_defs.consumers.dbt.graph import DbtResource
from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.flows import (
    Condition,
    Flow,
    Join,
    Origin,
    Use,
    compose,
    conjuncts,
)
from remediation_defs.kinds.erasure.identifier_map import ColumnRef, Link, Table, key_of
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.joins import JoinReader
from remediation_defs.kinds.erasure.queries import column, parse_condition
from resources.dbt.project import Node
from resources.engines import structure as declared
from resources.sql_parsing import parse_sql


class Links:
    """What is declared or joined on models is carried up to the tables that store the columns."""

    def __init__(
        self, inventory: Inventory, tables: Mapping[str, Table], flows: Mapping[str, Flow]
    ) -> None:
        self._inventory, self._tables, self._flows = inventory, tables, flows
        self.joins = JoinReader(tables, flows, inventory.dialect)
        self.into: dict[str, list[Link]] = {}
        self.keys = set(self._keys())
        found = (*self._configured(), *self._enforced(), *self._tested(), *self._joined())
        links = list(map(self._completed, found))
        upward = (_reversed(k) for k in links if k.declared and not (k.child_sql or k.parent_sql))
        self.all = list(dict.fromkeys((*links, *upward)))
        for link in self.all:
            self.into.setdefault(link.child, []).append(link)

    def _completed(self, link: Link) -> Link:
        """Says which pair is the key, and whether the filter is on a type column."""
        child, parent = self._tables[link.child], self._tables[link.parent]

        def rank(place: int) -> tuple[bool, ...]:
            name, target = link.pairs[place]
            is_key = (link.parent, target) in self.keys
            own = naming.is_own_key(target, parent) or naming.is_own_key(name, child)
            likely = naming.is_key_like(target) or naming.is_personal(target)
            return own, is_key, not (naming.is_tenant(target) or naming.is_type(target)), likely

        is_computed = link.child_sql or link.parent_sql
        key = link.key if is_computed else max(reversed(range(len(link.pairs))), key=rank)
        name, typed = link.pairs[key][0], ""
        for sql in link.child_filter:
            tree = parse_condition(sql, self._inventory.dialect)
            literals = (each.name for each in tree.find_all(exp.Literal))
            names_parent = any(naming.names_table(text, parent) for text in literals)
            for each in tree.find_all(exp.Column):
                paired = each.name in naming.type_columns(name, child, parent)
                if paired or (names_parent and not naming.names_table(name, parent)):
                    typed = each.name
        return link.model_copy(update={"key": key, "type_column": typed})

    def _configured(self) -> Iterator[Link]:
        """An entry for a tenant column is part of the other entries between the same tables."""
        named = self._inventory.column_ref
        links = [
            link
            for child, parent in self._inventory.settings.links.items()
            for link in self._between(named(child), named(parent), "erasure.links")
        ]
        tenants = [link for link in links if naming.is_tenant(link.parent_key)]
        for link in links:
            beside = [t for t in tenants if (t.child, t.parent) == (link.child, link.parent)]
            pairs = dict.fromkeys(pair for each in (link, *beside) for pair in each.pairs)
            yield link if link in tenants else link.model_copy(update={"pairs": tuple(pairs)})

    def _enforced(self) -> Iterator[Link]:
        for table in self._tables.values():
            for key in self._inventory.structure.of(table.relation, declared.FOREIGN_KEY):
                if key.parent and (above := self._tables.get(key_of(key.parent))):
                    own = map(table.spelled, key.columns)
                    yield Link(
                        child=table.key,
                        parent=above.key,
                        pairs=tuple(zip(own, map(above.spelled, key.parent_columns), strict=True)),
                        evidence="a foreign key",
                        enforced=True,
                        clears=key.clears,
                    )

    def _tested(self) -> Iterator[Link]:
        for test, child in self._tests("relationships"):
            arguments = arguments_of(test.node)
            tables = map(self._inventory.key, self._inventory.graph.declared_parents(test))
            other = next((key for key in tables if key != child[0]), child[0])
            parent = (other, str(arguments.get("field", "")))
            below = (test.node.config.get("where"), arguments.get("from_condition"))
            above = (arguments.get("to_condition"),)
            yield from self._between(child, parent, "a relationships test", below, above)

    def _between(
        self,
        child: ColumnRef,
        parent: ColumnRef,
        evidence: str,
        below: Iterable[object] = (),
        above: Iterable[object] = (),
    ) -> list[Link]:
        join = Join(self._side(child, "child", below), self._side(parent, "parent", above))
        return self.joins.links(join, Flow(), evidence, declared=True)

    def _side(self, named: ColumnRef, alias: str, filters: Iterable[object]) -> list[Origin]:
        """A column, or the expression that a test has in its place, with the test's filters."""
        key, text = named
        table = self._tables.get(key)

        def origins(name: str) -> list[Origin]:
            spelled = table.spelled(name) if table else name.strip('"')
            return [Origin(key, column(spelled), path=(alias,))] if spelled else []

        guards = tuple(
            Condition(
                part, {c: Use((alias,), (*origins(c.name),)) for c in part.find_all(exp.Column)}
            )
            for sql in filters
            for part in conjuncts(self._parsed(sql))
        )
        found = origins(text)
        if not found and (tree := self._parsed(text)):
            found = compose(tree, {c: origins(c.name) for c in tree.find_all(exp.Column)})
        return [replace(origin, guards=guards) for origin in found]

    def _parsed(self, sql: object) -> exp.Expr | None:
        try:
            return next(iter(parse_sql(str(sql or ""), self._inventory.dialect)), None)
        except SqlglotError:
            return None

    def _joined(self) -> Iterator[Link]:
        for key, flow in sorted(self._flows.items()):
            name = f"a join in {key.rpartition('.')[2].strip(chr(34))}"
            for join in flow.joins:
                for each in (join, replace(join, left=join.right, right=join.left)):
                    yield from self.joins.links(each, flow, name, declared=False)

    def _keys(self) -> Iterator[ColumnRef]:
        """Columns that are meant to be unique. The subject's own values have the last word."""
        for _, named in self._tests("unique"):
            roots = (r for o in self._side(named, "", ()) for r in self.joins.stored(o))
            yield from ((root.table, root.inputs[0]) for root in roots if root.only_folds)
        structure = self._inventory.structure
        for table in self._tables.values():
            for key in structure.of(table.relation, declared.PRIMARY_KEY, declared.UNIQUE):
                if len(key.columns) == 1:
                    yield table.key, table.spelled(key.columns[0])
            yield from ((table.key, n) for n in table.columns if naming.is_own_key(n, table))

    def _tests(self, kind: str) -> Iterator[tuple[DbtResource, ColumnRef]]:
        """Each generic test of this kind, with the column that it tests."""
        for test in (each for each in self._inventory.resources.values() if each.generic):
            details = test.node.details
            is_wanted = details["test_metadata"].get("name") in (kind, f"{kind}_where")
            if is_wanted and (tested := _tested_by(test.node)):
                table = self._inventory.key(self._inventory.graph.resource(test.project, tested))
                name = details.get("column_name") or arguments_of(test.node).get("column_name", "")
                yield test, (table, str(name))


def _tested_by(test: Node) -> str:
    """dbt attaches no test to a source, but names the source in the `model` argument."""
    if attached := test.details.get("attached_node"):
        return str(attached)
    names = re.findall(r"""['"]([^'"]+)['"]""", str(arguments_of(test).get("model", "")))
    return next((p for p in test.parents if p.endswith("." + ".".join(names))), "")


def _reversed(link: Link) -> Link:
    """From a row to what it refers to. It is never followed, but it may have to be reported."""
    return Link(
        child=link.parent,
        parent=link.child,
        pairs=tuple((target, name) for name, target in link.pairs),
        key=link.key,
        evidence=link.evidence,
        declared=False,
        child_filter=link.parent_filter,
        parent_filter=link.child_filter,
        doubt="the subject's rows only refer to these",
    )
