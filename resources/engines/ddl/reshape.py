"""Gives a table in a clone the shape that its readers will meet."""

from collections.abc import Sequence
from dataclasses import replace

from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone
from resources.engines.ddl.casts import converting, new_value
from resources.engines.ddl.script import copies_of, renames


def apply_diff(clone: Clone, diff: TableDiff) -> None:
    """Put the clone's table into its final form. Values that do not convert become NULL."""
    present = [column.name for column in clone.columns(diff.relation)]
    # On an expanded table the old column takes the new one's name, and keeps its own place.
    gone = diff.dropped | set(copies_of(diff, present, clone.dialect).values())
    _rebuild(clone, diff, [(name, name, True) for name in present if name not in gone])
    if statements := renames(clone.locate(diff.relation), diff.renamed, diff.moved_to):
        clone.execute(";".join(statements))


def expand(clone: Clone, diff: TableDiff) -> None:
    """Add each renamed column's new name beside the old, and a view under a table's new name."""
    present = [column.name for column in clone.columns(diff.relation)]
    there = copies_of(diff, present, clone.dialect)
    columns = [(name, name, False) for name in present]
    columns += [
        (old, new, True)
        for old, new in diff.renamed.items()
        if old not in there and new not in present
    ]
    _rebuild(clone, replace(diff, dropped=frozenset()), columns)
    if diff.moved_to and diff.relation_after not in clone.tables():
        view, table = clone.locate(diff.relation_after), clone.locate(diff.relation)
        clone.execute(f"CREATE VIEW {view} AS SELECT * FROM {table}")


def same_values(clone: Clone, relation: Relation, a: str, b: str) -> bool:
    """Whether two columns agree in every row, as the row comparison judges values."""
    pairs = clone.capture(
        f"SELECT row_number() OVER (), {quote(a)}, {quote(b)} FROM {clone.locate(relation)}"
    )
    return clone.compare(pairs, pairs, [(0, 0), (1, 2)]).same


def _rebuild(clone: Clone, diff: TableDiff, columns: Sequence[tuple[str, str, bool]]) -> None:
    """Each column is its source, its name, and whether a retype applies to it."""
    relation = diff.relation
    rebuilt = clone.locate(replace(relation, name="remediation_rebuilt"))
    with converting(clone, clone.locate(relation), relation.name) as converter:
        items = []
        for source, name, converted in columns:
            value = quote(source)
            if converted and source in diff.retyped:
                kind = diff.retyped[source]
                value = converter.attempt(new_value(diff, source), kind, value).value
            items.append(f"{value} AS {quote(name)}")
        clone.execute(
            f"CREATE TABLE {rebuilt} AS SELECT {', '.join(items)} FROM {converter.source}"
        )
    with clone.engine.views_kept(clone, diff):
        clone.drop(relation)
        clone.execute(f"ALTER TABLE {rebuilt} RENAME TO {quote(relation.name)}")
