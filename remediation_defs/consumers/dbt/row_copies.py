"""Other tables that get a changed table's whole rows, with its column names in them.

An audit log that a trigger fills with `to_jsonb(NEW)` keeps its own columns, and today's rows keep
their keys. So no build shows that a reader of `body->>'user_id'` gets NULL from later rows.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from remediation_defs.consumers.dbt.graph import Graph
from remediation_defs.consumers.dbt.jinja import without_comments
from remediation_defs.consumers.dbt.warehouse_routines import Trigger
from remediation_defs.consumers.dbt.warehouse_views import views_over
from remediation_defs.model.change import Change
from remediation_defs.model.relation import Column, Relation
from remediation_defs.operations.inheritance import Changes
from remediation_defs.operations.registry import operation_for
from remediation_defs.repair.draft import DerivedName
from remediation_defs.repair.files.tables import NAME, name_parts
from remediation_defs.sql.names import STAR, word_pattern
from resources.engines.dependents import FOREIGN_TABLE, NESTED_ROW, TRIGGER, Dependents
from resources.engines.interface import Tables
from resources.engines.stored_code import CALLED, is_function

_MAKES_KEYS = re.compile(r"(?i)json|hstore|xml")
_WRITES = re.compile(rf"(?i)\b(?:into|update)\s+({NAME})")


@dataclass
class CopyReaders:
    """What is held for reading a changing name in a copy, each with the reason."""

    tables: set[Relation] = field(default_factory=set)  # the copies that have such a reader
    views: dict[Relation, str] = field(default_factory=dict)  # and functions
    nodes: dict[str, str] = field(default_factory=dict)
    copies: list[tuple[Relation, "_Copy"]] = field(default_factory=list)  # with their originals

    def names(
        self, diffs: Collection[Relation], judged: Collection[tuple[str, str]]
    ) -> Iterator[DerivedName]:
        """For the search of other files than the `judged` ones, which are dbt's."""
        for key, copy in self.copies:
            if copy.inputs is None or not copy.inputs.isdisjoint(diffs):
                uses = (word_pattern(copy.names), *[STAR] * copy.in_columns)
                pattern = "|".join(f"(?i:{each.pattern})" for each in uses)
                what = f"which gets the rows or name of {key.name}"
                yield DerivedName(key, copy.table.name, what, pattern, tuple(sorted(judged)))


@dataclass(frozen=True)
class _Copy:
    table: Relation
    names: Sequence[str]  # code that has one of these may read what changes
    in_columns: bool = False  # its own columns change, so that a star does too
    inputs: frozenset[Relation] | None = None  # of a test, whose table changes only if they do


def copy_readers(
    changes: Changes,
    dependents: Dependents,
    stored: Mapping[Relation, str],
    graph: Graph,
    tables: Tables,
) -> CopyReaders:
    found, columns = CopyReaders(), {graph.key(table): own for table, own in tables.items()}
    for key, own in changes.items():
        copies = [
            *_copies(key, own, dependents, stored, columns),
            *_stored_failures(key, own, graph, columns),
        ]
        for copy in (each for each in copies if each.table not in changes):
            found.copies.append((key, copy))
            detail = f"It reads {copy.table.name}, which gets the rows or name of {key.name}, and"
            views = views_over(stored, graph, [copy.table])
            direct = word_pattern([copy.table.name])
            for view, sql in views.items():
                is_direct = bool(direct.search(sql))
                # A routine that only writes the copy is judged as a reader of the changed table.
                reads = not is_function(view) or direct.search(_WRITES.sub("", sql))
                if reads and (use := _use(copy, sql, is_direct=is_direct)):
                    found.views[view] = f"{detail} {use}."
                    found.tables.add(copy.table)
            below = [view for view in views if not is_function(view)]
            for node, hops in graph.downstream([copy.table, *below]).items():
                resource = graph.resources[node]
                if resource.has_code and not resource.generic and resource.relation not in changes:
                    code = without_comments("\n".join(resource.project.code.texts(resource.node)))
                    if use := _use(copy, code, is_direct=hops == 1):
                        found.nodes[node] = f"{detail} {use}."
                        found.tables.add(copy.table)
    return found


def _use(copy: _Copy, code: str, *, is_direct: bool) -> str:
    if named := word_pattern(copy.names).search(code):
        return f"names {named[0]}"
    return "takes every column" if copy.in_columns and is_direct and STAR.search(code) else ""


def _copies(
    key: Relation,
    changes: Sequence[Change],
    dependents: Dependents,
    stored: Mapping[Relation, str],
    tables: Tables,
) -> Iterator[_Copy]:
    if not (names := _shown(key, changes, tables)):
        return
    for each in dependents.of(key, NESTED_ROW):
        column, _, holder = each.name.partition(" of ")
        yield from (_Copy(table, [column], in_columns=True) for table in _meant(holder, tables))
    for each in dependents.of(key, FOREIGN_TABLE):
        yield from (_Copy(table, names, in_columns=True) for table in _meant(each.name, tables))
    only_renames = all(operation_for(each).only_renames_column for each in changes)
    writers = [
        trigger.text
        for trigger in (Trigger.of(each.text) for each in dependents.of(key, TRIGGER))
        if trigger.passes_rows_on(by_name=only_renames)
        or (key.name in names and trigger.uses_its_tables_name)
        or (trigger.transition_tables and _MAKES_KEYS.search(trigger.text))
    ]
    functions = {name: sql for name, sql in stored.items() if is_function(name)}
    named = word_pattern([key.name])
    writers += [sql for sql in functions.values() if named.search(sql) and _MAKES_KEYS.search(sql)]
    for code in writers:  # It grows by the functions that they call.
        called = [n for n in functions if word_pattern([n.name.removesuffix(CALLED)]).search(code)]
        writers += map(functions.pop, called)
    written = {
        t for code in writers for name in _WRITES.findall(code) for t in _meant(name, tables)
    }
    yield from (_Copy(table, names) for table in sorted(written))


def _stored_failures(
    key: Relation, changes: Sequence[Change], graph: Graph, tables: Tables
) -> Iterator[_Copy]:
    """The tables that tests fill with their failing rows. No proof builds them."""
    names = _shown(key, changes, tables)
    for each in graph.downstream([key]) if names else ():
        test = graph.resources[each].node
        if test.resource_type == "test" and test.config.get("store_failures"):
            place = (test.details.get(part, "") for part in ("database", "schema", "alias"))
            yield _Copy(graph.key(Relation(*place)), names, True, frozenset(graph.reads[each]))


def _shown(key: Relation, changes: Sequence[Change], tables: Tables) -> list[str]:
    return [each.column or key.name for each in changes if _shows(each, tables.get(key, ()))]


def _shows(change: Change, columns: Collection[Column]) -> bool:
    types = (each.type for each in columns if each.name.lower() == change.column.lower())
    return operation_for(change).shows_in_a_row(next(types, ""))


def _meant(name: str, tables: Collection[Relation]) -> list[Relation]:
    """A name without a schema may be in any."""
    parts = [part.lower() for part in name_parts(name)][-2:]
    return [t for t in tables if parts in ([t.name.lower()], [t.schema.lower(), t.name.lower()])]
