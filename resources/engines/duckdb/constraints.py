"""DuckDB cannot add a constraint to a table, so the table is made again with all of them."""

from remediation_defs.model.relation import Relation, quote
from resources.engines.clone import Clone
from resources.engines.structure import FOREIGN_KEY, Structure

_DEEPEST = 200  # chains of references within one table


def constraints_script(clone: Clone, structure: Structure, table: Relation) -> str:
    rows = clone.locate(Relation(table.database, table.schema, "__rows"))
    return (
        f"USE {quote(table.database)}; ALTER TABLE {clone.locate(table)} RENAME TO __rows;"
        f"{structure.definitions[table]} {_refill(clone, structure, table, rows)}"
        f" DROP TABLE {rows}"
    )


def _refill(clone: Clone, structure: Structure, table: Relation, rows: str) -> str:
    """DuckDB accepts a reference within a table only after the row that it refers to."""
    keys = structure.of(table, FOREIGN_KEY)
    name, own = clone.locate(table), [key for key in keys if key.parent == table]
    if not own:
        return f"INSERT INTO {name} SELECT * FROM {rows};"
    tests = (
        " AND ".join(
            f"c.{quote(a)} = p.{quote(b)}"
            for a, b in zip(key.columns, key.parent_columns, strict=True)
        )
        for key in own
    )
    refers = " OR ".join(f"({test})" for test in tests)
    depths = (
        "WITH RECURSIVE d AS (SELECT rowid AS r, 0 AS n FROM {0} UNION SELECT c.rowid, n + 1"
        " FROM d JOIN {0} p ON p.rowid = r JOIN {0} c ON ({1}) AND c.rowid <> r WHERE n < {2})"
        " SELECT r, max(n) AS n FROM d GROUP BY r"
    )
    measured = depths.format(name, refers, _DEEPEST)
    ((deepest,),) = clone.execute(f"SELECT max(n) FROM ({measured})")
    return f"CREATE TEMP TABLE __depths AS {depths.format(rows, refers, _DEEPEST)};" + "".join(
        f"INSERT INTO {name} SELECT * FROM {rows}"
        f" WHERE rowid IN (SELECT r FROM __depths WHERE n = {depth});"
        for depth in range((deepest or 0) + 1)
    )
