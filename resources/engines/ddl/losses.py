"""Counts what a retype does to the values that are there."""

from dataclasses import dataclass

from remediation_defs.model.relation import Column, quote
from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone
from resources.engines.ddl.casts import cast, converting, is_exact, is_number, new_value

_PAIRS = "remediation_pairs"


@dataclass(frozen=True)
class Conversion:
    """Each row counts at most once among `changed`, `overflowed` and `failed`."""

    column: str
    old_type: str
    new_type: str
    rows: int
    changed: int  # rounded or otherwise altered, as '007' is by becoming 7
    overflowed: int
    failed: int
    largest: float | None  # the widest gap between an old number and its new one
    sampled: bool = False  # the counts are of a sample, not of the whole table

    @property
    def lossless(self) -> bool:
        return not (self.changed or self.overflowed or self.failed)

    def __str__(self) -> str:
        subject = f"{self.column} from {self.old_type} to {self.new_type}"
        rows = f"{self.rows:,} sampled rows" if self.sampled else f"{self.rows:,} rows"
        if self.lossless:
            return f"{subject}: none of {rows} changes."
        gap = f" (by up to {self.largest:g})" if self.largest else ""
        return (
            f"{subject}: of {rows}, {self.changed:,} round or change{gap},"
            f" {self.overflowed:,} overflow and {self.failed:,} fail to cast."
        )


def conversion(clone: Clone, diff: TableDiff) -> tuple[Conversion, ...]:
    """For each retyped column. The clone must hold the table as it is before the change."""
    columns = clone.columns(diff.relation) if diff.retyped else ()
    return tuple(_measure(clone, diff, c) for c in columns if c.name in diff.retyped)


def _measure(clone: Clone, diff: TableDiff, column: Column) -> Conversion:
    name, kind = quote(column.name), diff.retyped[column.name]
    with converting(clone, clone.locate(diff.relation), diff.relation.name) as converter:
        there = converter.attempt(new_value(diff, column.name), kind, name)
        clone.execute(
            f"CREATE TEMP TABLE {_PAIRS} AS SELECT {name} AS was, {there.value} AS becomes,"
            f" {there.fault} AS fault FROM {converter.source}"
        )
    try:
        with converting(clone, _PAIRS, _PAIRS) as converter:
            back = converter.attempt(cast("becomes", column.type), column.type, "becomes")
            differs, gap = _difference(column.type, kind, column.name in diff.using)
            ((rows, changed, overflowed, failed, largest),) = clone.execute(
                "SELECT count(*), count(*) FILTER (WHERE changed),"
                " count(*) FILTER (WHERE fault = 'overflow'),"
                " count(*) FILTER (WHERE fault = 'failed'),"
                f" max(CASE WHEN changed AND {gap} < 'Infinity' THEN {gap} END)"
                f" FROM (SELECT *, fault IS NULL AND ({differs}) AS changed"
                f" FROM (SELECT *, {back.value} AS back FROM {converter.source} OFFSET 0) a) b"
            )
    finally:
        clone.execute(f"DROP TABLE IF EXISTS {_PAIRS}")
    largest = float(f"{largest:.9g}") if largest else None
    counts, sampled = (rows, changed, overflowed, failed), diff.relation in clone.sampled
    return Conversion(column.name, column.type, kind, *counts, largest, sampled)


def _difference(old: str, new: str, own_expression: bool) -> tuple[str, str]:
    """A test and a gap. A value has changed if it does not come back the same."""
    gap = "CAST(NULL AS float8)"
    lost = "(was IS NULL) <> (becomes IS NULL)"
    if not is_number(old):
        return f"{lost} OR CAST(back AS text) IS DISTINCT FROM CAST(was AS text)", gap
    differs = f"{lost} OR back IS DISTINCT FROM was"
    if not is_number(new):
        return differs, gap
    gap = "abs(CAST(becomes AS float8) - CAST(was AS float8))"
    # Floats count to 12 digits, as they do when rows are compared.
    beyond_noise = f"coalesce({gap} > 5e-13 * abs(CAST(was AS float8)), true)"
    if own_expression:
        return f"{differs} OR (was IS NOT NULL AND {beyond_noise})", gap
    if is_exact(old):
        return differs, f"coalesce(CAST(greatest(back, was) - least(back, was) AS float8), {gap})"
    return f"({differs}) AND {beyond_noise}", gap
