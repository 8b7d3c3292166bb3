"""Carries identifier columns from tables into the models that select from them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from remediation_defs.kinds.erasure.column_facts import ColumnFacts
from remediation_defs.kinds.erasure.flows import Flow, Origin, Path, exclusive, inline
from remediation_defs.kinds.erasure.identifier_map import (
    Confidence,
    IdentifierColumn,
    IdentifierMap,
    Role,
    Table,
    can_identify,
)
from remediation_defs.kinds.erasure.identities import Identities
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.kinds.erasure.queries import column, columns_in, parse_condition, to_sql

_RANK = list(Role)
Traced = tuple[Origin, IdentifierColumn]


@dataclass(frozen=True)
class ModelColumns:
    """A key means the same in a model only where the model keeps what tells its rows apart."""

    table: Table
    flow: Flow
    dialect: str

    def restated(self, origin: Origin, holder: IdentifierColumn) -> IdentifierColumn | None:
        """With the rest of its key, and its conditions, in the model's own columns."""
        also = [self.copy_of(name, origin) for name in holder.also]
        where, applied = [], set(self._filters(origin)) if holder.where else set()
        for sql in holder.where:
            if sql in applied:
                continue
            tree = parse_condition(sql, self.dialect)
            names = {each: self.copy_of(each.name, origin) for each in tree.find_all(exp.Column)}
            if not all(names.values()):
                return None
            renamed = inline(tree, {each: column(name) for each, name in names.items()})
            where.append(to_sql(renamed, self.dialect))
        if not all(also):
            return None
        return holder.model_copy(update={"also": tuple(also), "where": tuple(where)})

    def in_branch(
        self, origin: Origin, holder: IdentifierColumn, traced: list[Traced]
    ) -> IdentifierColumn | None:
        """Limited to its branch of a union, if another branch has other keys in the column."""
        agreeing = {o.path for o, h in traced if _meaning(h) == _meaning(holder)}
        rivals = [
            other.path
            for other in self.flow.copies(holder.column)
            if exclusive(other.path, origin.path) and other.path not in agreeing
        ]
        if not rivals:
            return holder
        for name in self.table.columns:
            own, *others = (self._constant(name, path) for path in (origin.path, *rivals))
            if own and all(others) and own not in others:
                where = (*holder.where, to_sql(column(name).eq(own), self.dialect))
                return holder.model_copy(update={"where": where})
        return None

    def copy_of(self, name: str, beside: Origin) -> str:
        """The model's column that copies a column of the same row as `beside`."""
        for own in self.table.columns:
            origins = [o for o in self.flow.copies(own) if not exclusive(o.path, beside.path)]
            if [(o.path, o.copy_of) for o in origins] == [(beside.path, name)]:
                return own
        return ""

    def _constant(self, name: str, path: Path) -> exp.Expr | None:
        origins = self.flow.outputs.get(name.lower(), ())
        values = [o.expression for o in origins if not exclusive(o.path, path)]
        return values[0] if len(values) == 1 and isinstance(values[0], exp.Literal) else None

    def _filters(self, origin: Origin) -> Iterator[str]:
        """The conditions that the model itself puts on the row."""
        for condition in (*origin.guards, *self.flow.along(origin.path)):
            values = {
                part: use.origins[0].expression
                for part, use in condition.uses.items()
                if [condition.base + each.path for each in use.origins] == [origin.path]
            }
            if len(values) == len(condition.uses):
                yield to_sql(inline(condition.tree, values), self.dialect)


class Inheritance:
    """Gives a model its identifier columns. `tables` fills up as the lineage is walked."""

    def __init__(
        self,
        start: IdentifierMap,
        tables: Mapping[str, Table],
        reads: Mapping[str, set[str]],
        flows: Mapping[str, Flow],
        labels: Mapping[str, Labels],
        identities: Identities,
        facts: ColumnFacts,
    ) -> None:
        self._start, self._tables, self._reads, self._flows = start, tables, reads, flows
        self._labels, self._identities, self._facts = labels, identities, facts
        self.unmatched: dict[str, str] = {}  # models that lose part of a key -> which

    def holders(self, table: Table) -> Iterator[IdentifierColumn]:
        if flow := self._flows.get(table.key):
            yield from self._selected(ModelColumns(table, flow, self._start.dialect))
            return
        guesses = [(*edge, "the catalog's column edge") for edge in self._labels[table.key].edges]
        for key in sorted(self._reads.get(table.key, set()) & self._tables.keys()):
            names = (h.column for h in self._tables[key].holders if h.column.lower() != "id")
            guesses += [((key, name), table.spelled(name), "its name") for name in names]
        for (key, source), name, evidence in guesses:
            parent = self._tables[key]
            for above in (h for h in parent.holders if name and h.column == parent.spelled(source)):
                needed = {*above.also, *columns_in(above.where, self._start.dialect)}
                if needed <= table.columns.keys():
                    said = f"{evidence}, from {parent.name}.{above.column}"
                    yield _passed(above, name, said, key, confidence=Confidence.MEDIUM)
                else:
                    self.unmatched[table.key] = f"{parent.name}.{above.column}"

    def _selected(self, model: ModelColumns) -> list[IdentifierColumn]:
        table, found, lost = model.table, [], []
        for name in table.columns:
            traced = []
            for origin in model.flow.copies(name):
                for holder in self._traced(table, name, origin):
                    if restated := model.restated(origin, holder):
                        traced.append((origin, restated))
                    else:
                        lost.append((origin, holder))
            for origin, holder in traced:
                is_global = holder.identity == self._start.subject and self._start.address
                if limited := holder if is_global else model.in_branch(origin, holder, traced):
                    found.append((origin, limited))
                else:
                    lost.append((origin, holder))
        for origin, holder in lost:
            # Another column of the same row, such as its own key, may find the rows all the same.
            if not any(o.path == origin.path and h.column != holder.column for o, h in found):
                self.unmatched[table.key] = f"{self._tables[origin.table].name}.{origin.inputs[0]}"
        return _weakest(holder for _, holder in found)

    def _traced(self, table: Table, name: str, origin: Origin) -> Iterator[IdentifierColumn]:
        if origin.table == table.key:
            return
        parent = self._tables[origin.table]
        inputs = [holder for holder in parent.holders if holder.column in origin.inputs]
        for above in sorted(inputs, key=lambda holder: _RANK.index(holder.role)):
            role = Role.JOINED if origin.joined and above.role is Role.OWNS else above.role
            source = f"{parent.name}.{above.column}"
            loose = self._start.address and above.identity == self._start.subject
            if origin.copy_of or (origin.only_folds and loose):
                yield _passed(above, name, f"SQL, from {source}", parent.key, role=role)
            elif (
                above in parent.claims
                and can_identify(table.columns[name])
                and self._facts.tells_apart(parent, origin.expression, above.column)
            ):
                identity = self._identities.register(table, name, parent, origin.expression)
                if above.identity in self._identities.personal:
                    self._identities.personal.add(identity)
                changes = {"role": role, "identity": identity, "also": (), "where": ()}
                yield _passed(above, name, f"SQL, derived from {source}", parent.key, **changes)
                return


def _weakest(holders: Iterable[IdentifierColumn]) -> list[IdentifierColumn]:
    """Where the same rows are matched in several roles, the one that does least."""
    found: dict[object, IdentifierColumn] = {}
    for holder in sorted(holders, key=lambda each: _RANK.index(each.role)):
        found[_meaning(holder)] = holder
    return list(found.values())


def _meaning(holder: IdentifierColumn) -> tuple[object, ...]:
    return holder.identity, holder.columns, holder.where


def _passed(
    above: IdentifierColumn, name: str, evidence: str, via: str, **changes: object
) -> IdentifierColumn:
    return above.model_copy(
        update={"column": name, "evidence": evidence, "resolved": False, "via": via, **changes}
    )
