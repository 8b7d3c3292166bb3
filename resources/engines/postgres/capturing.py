"""Describes a query, and carries its rows into the capture store."""

from pathlib import Path
from typing import BinaryIO

from remediation_defs.model.relation import Column
from resources.engines.captures.keys import EXACT_NUMBER, MOMENT, TEXT
from resources.engines.captures.store import CaptureStore
from resources.engines.interface import Capture, SqlError, TimeLimit
from resources.engines.postgres.loading import PORTABLE
from resources.engines.postgres.session import Session
from resources.engines.sql_text import is_blank, literal, tokens

_NATIVE = {
    **dict.fromkeys(["int2", "int4", "int8"], "BIGINT"),
    "float4": "FLOAT",
    "float8": "DOUBLE",
    "bool": "BOOLEAN",
}
# Any other type stays text, and equals only values of the same type.
_FAMILIES = {
    "numeric": EXACT_NUMBER,
    **dict.fromkeys(["date", "timestamp"], MOMENT),
    **dict.fromkeys(["text", "varchar", "bpchar", "name", "citext", "enum"], TEXT),
    **dict.fromkeys(["_int2", "_int4", "_int8", "_numeric", "_float4", "_float8"], "numbers"),
    **dict.fromkeys(["_text", "_varchar"], "texts"),
}
_TYPES = """
    SELECT format_type(t.oid, NULL), CASE t.typtype WHEN 'e' THEN 'enum' ELSE t.typname::text END
    FROM unnest($1::oid[]) WITH ORDINALITY AS given(oid, place) JOIN pg_type t USING (oid)
    ORDER BY place
"""


class _Spool:
    """psycopg2 writes a row at a time, and DuckDB has to be told the longest."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.longest = file, 0

    def write(self, row: bytes) -> int:
        self.longest = max(self.longest, len(row))
        return self._file.write(row)


def describe(session: Session, query: str) -> tuple[Column, ...]:
    return _shape(session, _single(query))[0]


def capture(session: Session, query: str, store: CaptureStore, folder: Path) -> Capture:
    query, file = _single(query), folder / "capture.csv"
    columns, types = _shape(session, query)
    try:
        with file.open("wb") as stream, session.cursor() as cursor:
            spool = _Spool(stream)
            cursor.execute(f"BEGIN; {PORTABLE.format('LOCAL')}")
            # The leading 1 keeps a lone NULL from being an empty line.
            copy = f"COPY (SELECT 1, * FROM ({query}\n) q) TO STDOUT (FORMAT csv)"
            cursor.copy_expert(copy, spool)
            cursor.execute("COMMIT")
        layout = ", ".join(f"c{i}: '{_NATIVE.get(t, 'VARCHAR')}'" for i, t in enumerate(types))
        rows = (
            f"SELECT * EXCLUDE (one) FROM read_csv({literal(file)}, auto_detect = false,"
            f" header = false, columns = {{one: 'INTEGER', {layout}}}, allow_quoted_nulls = false,"
            f" delim = ',', quote = '\"', escape = '\"', new_line = '\\n', parallel = false,"
            f" hive_partitioning = false, max_line_size = {spool.longest + 100_000})"
        )
        families = ["" if t in _NATIVE else _FAMILIES.get(t, f"postgres {t}") for t in types]
        return store.keep(store.connection, rows, columns, families)
    finally:
        file.unlink(missing_ok=True)


def _shape(session: Session, query: str) -> tuple[tuple[Column, ...], list[str]]:
    """The columns, and the name of each one's base type."""
    with session.cursor() as cursor:
        cursor.execute(f"SELECT * FROM ({query}\n) q LIMIT 0")
        described = list(cursor.description or ())
    types = session.run(_TYPES, [[column.type_code for column in described]])
    spelled = [kind for kind, _ in types]
    # Only a view tells lengths, precisions and domains. A `record` column cannot be in one.
    try:
        names = ", ".join(f"c{place}" for place in range(len(described)))
        view = session.run(
            f"CREATE TEMP VIEW remediation_shape ({names}) AS {query}\n;"
            "SELECT format_type(atttypid, atttypmod) FROM pg_attribute"
            " WHERE attrelid = 'pg_temp.remediation_shape'::regclass ORDER BY attnum"
        )
        session.run("DROP VIEW pg_temp.remediation_shape")
        spelled = [kind for (kind,) in view]
    except TimeLimit:
        raise
    except SqlError:
        pass
    columns = tuple(Column(c.name, kind) for c, kind in zip(described, spelled, strict=True))
    return columns, [name for _, name in types]


def _single(query: str) -> str:
    """Without its closing semicolon, so that it can stand in brackets."""
    if ";" not in query:
        return query
    pieces = tokens(query)
    while pieces and (pieces[-1] == ";" or is_blank(pieces[-1])):
        pieces.pop()
    if ";" in pieces:
        raise SqlError("sql_error", "Expected one query, but found several statements.")
    return "".join(pieces)
