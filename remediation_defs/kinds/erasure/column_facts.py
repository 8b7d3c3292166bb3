"""Questions about whole columns, each asked of the warehouse once."""

from collections.abc import Callable

from sqlglot import exp

from remediation_defs.kinds.erasure.identifier_map import IdentifierMap, Table
from remediation_defs.kinds.erasure.queries import Builder, Data, as_text, is_set
from resources.engines.interface import SqlError, TimeLimit


class ColumnFacts:
    def __init__(self, data: Data, id_map: IdentifierMap) -> None:
        self._data, self._id_map = data, id_map
        self._known: dict[tuple[str, ...], bool] = {}

    def is_unique(self, table: Table, name: str) -> bool:
        build = Builder(self._id_map, table)
        rows = exp.Count(this=exp.Star())
        return self._ask(
            ("unique", table.key, name), lambda: self._one_each(build, build.text(name), rows)
        )

    def tells_apart(self, table: Table, tree: exp.Expr, source: str) -> bool:
        """Whether no value of the expression goes with two values of the source column."""
        build = Builder(self._id_map, table)
        sources = exp.Count(this=exp.Distinct(expressions=[build.text(source)]))
        key = ("apart", table.key, tree.sql(), source)
        return self._ask(key, lambda: self._one_each(build, as_text(tree.copy()), sources))

    def are_copies(self, table: Table, one: str, other: str) -> bool:
        """Whether two columns agree in every row, as they do halfway through a rename."""
        build = Builder(self._id_map, table)

        def agree() -> bool:
            tests: dict[str, exp.Expr] = {
                "equal": build.text(one).eq(build.text(other)),
                "different": exp.NullSafeNEQ(this=build.text(one), expression=build.text(other)),
            }
            return build.counts(self._data, tests, {}).keys() == {"equal"}

        return self._ask(("copies", table.key, one, other), agree)

    def _one_each(self, build: Builder, value: exp.Expr, count: exp.Count) -> bool:
        repeated = build.select(exp.Literal.number(1)).where(is_set(value.copy()))
        return not build.run(self._data, repeated.group_by(value).having(count > 1).limit(1), {})

    def _ask(self, key: tuple[str, ...], question: Callable[[], bool]) -> bool:
        if key not in self._known:
            try:
                self._known[key] = question()
            except TimeLimit:
                raise
            except SqlError:
                self._known[key] = False
        return self._known[key]
