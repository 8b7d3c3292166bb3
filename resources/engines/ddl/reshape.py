"""Gives a table in the sandbox the shape that its readers will meet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import Shift
from resources.engines.ddl.casts import converting, new_value
from resources.engines.ddl.script import copies_of, renames
from resources.engines.interface import Sandbox, SqlError, TimeLimit


def apply_shift(sandbox: Sandbox, shift: Shift) -> None:
    """Put the live world's table into its final form. Values that do not convert become NULL."""
    present = _names(sandbox, shift.relation)
    # On an expanded table the old column takes the new one's name, and keeps its own place.
    gone = shift.dropped | set(copies_of(shift, present, sandbox.dialect).values())
    _rebuild(sandbox, shift, [(name, name, True) for name in present if name not in gone])
    if statements := renames(shift.relation.sql, shift.renamed, shift.moved_to):
        sandbox.execute(";".join(statements))


def expand(sandbox: Sandbox, shift: Shift) -> None:
    """Add each renamed column's new name beside the old, and a view under a table's new name."""
    present = _names(sandbox, shift.relation)
    there = copies_of(shift, present, sandbox.dialect)
    columns = [(name, name, False) for name in present]
    columns += [
        (old, new, True)
        for old, new in shift.renamed.items()
        if old not in there and new not in present
    ]
    _rebuild(sandbox, replace(shift, dropped=frozenset()), columns)
    if shift.moved_to and shift.relation_after not in sandbox.tables():
        sandbox.execute(
            f"CREATE VIEW {shift.relation_after.sql} AS SELECT * FROM {shift.relation.sql}"
        )


def same_values(sandbox: Sandbox, relation: Relation, a: str, b: str) -> bool:
    """Whether two columns agree in every row, as the row comparison judges values."""
    pairs = sandbox.capture(
        f"SELECT row_number() OVER (), {quote(a)}, {quote(b)} FROM {relation.sql}"
    )
    return sandbox.compare(pairs, pairs, [(0, 0), (1, 2)]).same


def _names(sandbox: Sandbox, relation: Relation) -> list[str]:
    return [column.name for column in sandbox.describe(f"SELECT * FROM {relation.sql}")]


def _rebuild(sandbox: Sandbox, shift: Shift, columns: Sequence[tuple[str, str, bool]]) -> None:
    """Each column is its source, its name, and whether a retype applies to it."""
    relation = shift.relation
    rebuilt = replace(relation, name="remediation_rebuilt")
    with converting(sandbox, relation.sql, relation.name) as converter:
        items = []
        for source, name, converted in columns:
            value = quote(source)
            if converted and source in shift.retyped:
                kind = shift.retyped[source]
                value = converter.attempt(new_value(shift, source), kind, value).value
            items.append(f"{value} AS {quote(name)}")
        sandbox.execute(
            f"CREATE TABLE {rebuilt.sql} AS SELECT {', '.join(items)} FROM {converter.source}"
        )
    with _views_kept(sandbox, shift):
        drop_relation(sandbox, relation)
        sandbox.execute(f"ALTER TABLE {rebuilt.sql} RENAME TO {quote(relation.name)}")


def drop_relation(sandbox: Sandbox, relation: Relation) -> None:
    """In the sandbox only, whatever kind of relation it is."""
    errors = []
    for kind in ("TABLE", "VIEW", "MATERIALIZED VIEW"):
        try:
            sandbox.execute(f"DROP {kind} IF EXISTS {relation.sql} CASCADE")
        except TimeLimit:
            raise
        except SqlError as error:
            errors.append(error)
        else:
            return
    raise errors[0]


@contextmanager
def _views_kept(sandbox: Sandbox, shift: Shift) -> Iterator[None]:
    """DuckDB's views find their table by name. PostgreSQL's go when it goes."""
    if sandbox.dialect != "postgres":
        yield
        return
    from resources.engines.postgres.ddl.views import views_kept

    with views_kept(sandbox, shift):
        yield
