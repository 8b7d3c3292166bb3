"""Carries identifier columns from tables into the models that select from them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sqlglot import exp

from remediation_defs.kinds.erasure.flows import Flow, Origin, Path, exclusive, inline
from remediation_defs.kinds.erasure.identifier_map import IdentifierColumn, Role, Table
from remediation_defs.kinds.erasure.queries import column, parse_condition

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
            where.append(self._sql(inline(tree, {c: column(n) for c, n in names.items()})))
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
                where = (*holder.where, self._sql(column(name).eq(own)))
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
                yield self._sql(inline(condition.tree, values))

    def _sql(self, tree: exp.Expr) -> str:
        return tree.sql(self.dialect, identify=True, comments=False)


def weakest(holders: Iterable[IdentifierColumn]) -> list[IdentifierColumn]:
    """Where the same rows are matched in several roles, the one that does least."""
    found: dict[object, IdentifierColumn] = {}
    for holder in sorted(holders, key=lambda each: list(Role).index(each.role)):
        found[_meaning(holder)] = holder
    return list(found.values())


def _meaning(holder: IdentifierColumn) -> tuple[object, ...]:
    return holder.identity, holder.columns, holder.where
