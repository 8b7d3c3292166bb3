"""Gives a table in the sandbox the shape that its readers will meet."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone, as_clone
from resources.engines.ddl.casts import converting, new_value
from resources.engines.ddl.script import copies_of, renames
from resources.engines.interface import Sandbox, SqlError, TimeLimit


def apply_diff(clone: Clone | Sandbox, diff: TableDiff) -> None:
    """Put the live world's table into its final form. Values that do not convert become NULL."""
    sandbox = as_clone(clone).connect()
    present = _names(sandbox, diff.relation)
    # On an expanded table the old column takes the new one's name, and keeps its own place.
    gone = diff.dropped | set(copies_of(diff, present, sandbox.dialect).values())
    _rebuild(sandbox, diff, [(name, name, True) for name in present if name not in gone])
    if statements := renames(diff.relation.sql, diff.renamed, diff.moved_to):
        sandbox.execute(";".join(statements))


def expand(clone: Clone | Sandbox, diff: TableDiff) -> None:
    """Add each renamed column's new name beside the old, and a view under a table's new name."""
    sandbox = as_clone(clone).connect()
    present = _names(sandbox, diff.relation)
    there = copies_of(diff, present, sandbox.dialect)
    columns = [(name, name, False) for name in present]
    columns += [
        (old, new, True)
        for old, new in diff.renamed.items()
        if old not in there and new not in present
    ]
    _rebuild(sandbox, replace(diff, dropped=frozenset()), columns)
    if diff.moved_to and diff.relation_after not in sandbox.tables():
        sandbox.execute(
            f"CREATE VIEW {diff.relation_after.sql} AS SELECT * FROM {diff.relation.sql}"
        )


def same_values(clone: Clone | Sandbox, relation: Relation, a: str, b: str) -> bool:
    """Whether two columns agree in every row, as the row comparison judges values."""
    sandbox = as_clone(clone).connect()
    pairs = sandbox.capture(
        f"SELECT row_number() OVER (), {quote(a)}, {quote(b)} FROM {relation.sql}"
    )
    return sandbox.compare(pairs, pairs, [(0, 0), (1, 2)]).same


def _names(sandbox: Sandbox, relation: Relation) -> list[str]:
    return [column.name for column in sandbox.describe(f"SELECT * FROM {relation.sql}")]


def _rebuild(sandbox: Sandbox, diff: TableDiff, columns: Sequence[tuple[str, str, bool]]) -> None:
    """Each column is its source, its name, and whether a retype applies to it."""
    relation = diff.relation
    rebuilt = replace(relation, name="remediation_rebuilt")
    with converting(sandbox, relation.sql, relation.name) as converter:
        items = []
        for source, name, converted in columns:
            value = quote(source)
            if converted and source in diff.retyped:
                kind = diff.retyped[source]
                value = converter.attempt(new_value(diff, source), kind, value).value
            items.append(f"{value} AS {quote(name)}")
        sandbox.execute(
            f"CREATE TABLE {rebuilt.sql} AS SELECT {', '.join(items)} FROM {converter.source}"
        )
    with _views_kept(sandbox, diff):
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
def _views_kept(sandbox: Sandbox, diff: TableDiff) -> Iterator[None]:
    """DuckDB's views find their table by name. PostgreSQL's go when it goes."""
    if sandbox.dialect != "postgres":
        yield
        return
    from resources.engines.postgres.ddl.views import views_kept

    with views_kept(sandbox, diff):
        yield
