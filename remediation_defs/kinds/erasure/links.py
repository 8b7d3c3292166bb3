"""Which columns refer to which: from foreign keys, dbt tests, joins and the configuration."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from remediation_defs.kinds.erasure import structure as declared
from remediation_defs.kinds.erasure.atlas import Spot, Table, key_of
from remediation_defs.kinds.erasure.estate import Estate
from remediation_defs.kinds.erasure.flows import Flow
from resources.dbt.project import Node


@dataclass(frozen=True)
class Link:
    child: str
    parent: str
    pairs: tuple[tuple[str, str], ...]  # the child's column and the parent's
    evidence: str
    declared: bool = True
    clears: bool = False  # the child outlives its parent


class Links:
    """What is declared on models is carried up to the tables that store the columns."""

    def __init__(self, estate: Estate, tables: Mapping[str, Table], flows: Mapping[str, Flow]):
        self._estate, self._tables, self._flows = estate, tables, flows
        self._roots: dict[Spot, list[Spot]] = {}
        self.into: dict[str, list[Link]] = {}
        for link in dict.fromkeys((*self._declared(), *self._tested(), *self._joined())):
            self.into.setdefault(link.child, []).append(link)
        self.keys = set(self._keys())

    def _declared(self) -> Iterator[Link]:
        for child, parent in self._estate.settings.links.items():
            spots = self._estate.spot(child), self._estate.spot(parent)
            yield from self._lifted(*spots, "erasure.links")
        for table in self._tables.values():
            for key in self._estate.structure.of(table.relation, declared.FOREIGN_KEY):
                if key.parent and (above := self._tables.get(key_of(key.parent))):
                    columns = (
                        map(table.spelled, key.columns),
                        map(above.spelled, key.parent_columns),
                    )
                    pairs = tuple(zip(*columns, strict=True))
                    yield Link(table.key, above.key, pairs, "a foreign key", clears=key.clears)

    def _tested(self) -> Iterator[Link]:
        for node, child, arguments in self._tests("relationships"):
            others = [key for key in map(self._estate.key, node.parents) if key != child[0]]
            parent = (next(iter(others), child[0]), str(arguments.get("field", "")))
            yield from self._lifted(child, parent, "a relationships test")

    def _joined(self) -> Iterator[Link]:
        for key, flow in sorted(self._flows.items()):
            name = f"a join in {key.rpartition('.')[2].strip(chr(34))}"
            for one, other in flow.joins:
                yield from self._lifted(one, other, name, is_declared=False)
                yield from self._lifted(other, one, name, is_declared=False)

    def _keys(self) -> Iterator[Spot]:
        """Columns that are meant to be unique. The data has the last word."""
        for _, spot, _ in self._tests("unique"):
            yield from self.roots(spot)
        structure = self._estate.structure
        for table in self._tables.values():
            for key in structure.of(table.relation, declared.PRIMARY_KEY, declared.UNIQUE):
                if len(key.columns) == 1:
                    yield table.key, table.spelled(key.columns[0])
            last = table.relation.name.lower()
            for name in table.columns:
                stem = re.fullmatch(r"(?:(.+)_)?id", name.lower())
                if stem and (not stem[1] or last.endswith((stem[1], f"{stem[1]}s"))):
                    yield table.key, name

    def _tests(self, kind: str) -> Iterator[tuple[Node, Spot, Mapping[str, object]]]:
        for _, node in self._estate.nodes.values():
            test = node.details.get("test_metadata") or {}
            if test.get("name") in (kind, f"{kind}_where") and (tested := self._tested_by(node)):
                arguments = test.get("kwargs") or {}
                name = node.details.get("column_name") or arguments.get("column_name", "")
                yield node, (self._estate.key(tested), str(name)), arguments

    def _tested_by(self, test: Node) -> str:
        """dbt attaches no test to a source, but names the source in the `model` argument."""
        if attached := test.details.get("attached_node"):
            return str(attached)
        model = str((test.details["test_metadata"].get("kwargs") or {}).get("model", ""))
        names = re.findall(r"""['"]([^'"]+)['"]""", model)
        return next((p for p in test.parents if p.endswith("." + ".".join(names))), "")

    def _lifted(
        self, child: Spot, parent: Spot, evidence: str, *, is_declared: bool = True
    ) -> Iterator[Link]:
        for below in self.roots(child):
            for above in self.roots(parent):
                if below != above:
                    yield Link(below[0], above[0], ((below[1], above[1]),), evidence, is_declared)

    def roots(self, spot: Spot) -> list[Spot]:
        """The stored columns that this one is a copy of, or else itself."""
        if spot not in self._roots:
            self._roots[spot] = []
            table, flow = self._tables.get(spot[0]), self._flows.get(spot[0], Flow())
            origins = flow.outputs.get(spot[1].strip('"').lower(), ())
            copies = [(o.table, o.inputs[0]) for o in origins if o.only_folds]
            own = [(spot[0], name)] if table and (name := table.spelled(spot[1])) else []
            self._roots[spot] = sorted({r for copy in copies for r in self.roots(copy)}) or own
        return self._roots[spot]
