"""Row counts and sums on the copy, to say what an erasure does to the books."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal

from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.identifier_map import Table, is_number
from remediation_defs.kinds.erasure.sandbox_copy import SandboxCopy
from remediation_defs.model.relation import quote
from resources.engines.interface import SqlError, TimeLimit

_DIGITS = 12  # a sum of floats differs beyond this with the order of its rows


@dataclass(frozen=True)
class Totals:
    rows: int
    sums: Mapping[str, Decimal]

    def moved(self, after: "Totals") -> Iterator[tuple[str, str]]:
        """Each column whose total differs, and by how much."""
        for name, was in self.sums.items():
            now = after.sums.get(name, was)
            if was.is_finite() and now.is_finite() and now != was:
                yield name, f"{_shown(now - was, '+')}, from {_shown(was)} to {_shown(now)}"


def read_totals(copy: SandboxCopy, tables: Iterable[Table]) -> dict[str, Totals]:
    """Of a model's SUM columns, and of every measure in a table that stores its rows."""
    found = {}
    for table in tables:
        names = [name for name in table.columns if _is_added_up(table, name)]
        outputs = ", ".join(["COUNT(*)", *(f"SUM({quote(name)})" for name in names)])
        sql = f"SELECT {outputs} FROM {copy.locate(table.relation)}"
        try:
            count, *sums = copy.query(sql, database=table.relation.database)[0]
        except TimeLimit:
            raise
        except SqlError:
            continue  # it did not build, which is reported by itself
        found[table.key] = Totals(count, dict(zip(names, map(_exact, sums), strict=True)))
    return found


def _is_added_up(table: Table, name: str) -> bool:
    if not is_number(table.columns[name]) or table.holder(name) or name in table.cleared:
        return False
    return name in table.sums or (table.stores_rows and not naming.is_key_like(name))


def _exact(total: float | Decimal | None) -> Decimal:
    return Decimal(f"{total:.{_DIGITS}g}") if isinstance(total, float) else Decimal(total or 0)


def _shown(number: Decimal, sign: str = "") -> str:
    return f"{number.normalize():{sign},f}"
