"""Copies relations from the warehouse into the files of one clone."""

from collections.abc import Collection, Mapping
from pathlib import Path

from remediation_defs.model.relation import Relation, quote
from resources.engines.duckdb.connection import OWN_PREFIX, Connection, inside
from resources.engines.sql_text import literal

_COPY = f"{OWN_PREFIX}_copy"
_STAGE = f"{OWN_PREFIX}_stage"
_RELATIONS = """
    SELECT 'VIEW', schema_name, view_name FROM duckdb_views()
    WHERE database_name = $1 AND NOT internal
    UNION ALL
    SELECT 'TABLE', schema_name, table_name FROM duckdb_tables() WHERE database_name = $1
"""
_DEFINITIONS = """
    SELECT 1 FROM duckdb_types() WHERE database_name = $1 AND NOT internal
    UNION ALL SELECT 1 FROM duckdb_sequences() WHERE database_name = $1
    UNION ALL SELECT 1 FROM duckdb_functions() WHERE database_name = $1 AND NOT internal
    LIMIT 1
"""


class Loader:
    """Fills the copy of one database, during a visit. Methods give notes on what they left out."""

    def __init__(self, visit: Connection, database: str, copy: Path) -> None:
        self._visit, self._database = visit, database
        visit.run(f"ATTACH {literal(copy)} AS {_COPY}")
        visit.attempt(f"USE {quote(database)}")
        self._present = self._relations(_COPY)
        self.stamped = True  # until it copies from a file, or from a view that may read one

    def definitions(self) -> list[str]:
        """Schemas, macros, types and sequences."""
        visit = self._visit
        listing = "SELECT schema_name FROM duckdb_schemas() WHERE database_name = $1"
        notes = self._copy_definitions() if visit.run(_DEFINITIONS, [self._database]) else []
        for (schema,) in visit.run(listing, [self._database]):
            visit.attempt(f"CREATE SCHEMA IF NOT EXISTS {_COPY}.{quote(schema)}")
        return notes

    def relations(self, wanted: Collection[Relation], folder: Path) -> list[str]:
        known = self._relations(self._database)
        notes = []
        keys = {(r.schema.lower(), r.name.lower()) for r in wanted}
        for key in sorted(keys & known.keys()):
            relation = Relation(self._database, *known[key][1:])
            self.stamped &= known[key][0] == "TABLE"
            notes += self._copy(relation, relation.sql, folder)
        self._copy_defaults(keys)
        return notes

    def files(self, files: Mapping[Relation, str], folder: Path) -> list[str]:
        self.stamped &= not files
        return [note for item in files.items() for note in self._copy(*item, folder)]

    def close(self) -> None:
        self._visit.run(f"USE {OWN_PREFIX}; DETACH {_COPY}")

    def _copy(self, relation: Relation, source: str, folder: Path) -> list[str]:
        copy = Relation(_COPY, relation.schema, relation.name)
        present = self._present.get((relation.schema.lower(), relation.name.lower()))
        script = f"CREATE SCHEMA IF NOT EXISTS {_COPY}.{quote(relation.schema)};"
        script += f"DROP VIEW IF EXISTS {copy.sql};" if present and present[0] == "VIEW" else ""
        with inside(folder):
            error = self._visit.attempt(
                f"BEGIN; {script} CREATE OR REPLACE TABLE {copy.sql} AS SELECT * FROM {source}\n;"
                "COMMIT"
            )
        self.stamped &= not error
        return [f"{relation} could not be read, so it was not copied: {error}"] if error else []

    def _copy_defaults(self, wanted: Collection[tuple[str, str]]) -> None:
        rows = self._visit.run(
            "SELECT schema_name, table_name, column_name, column_default FROM duckdb_tables()"
            " JOIN duckdb_columns() USING (database_name, schema_name, table_name)"
            " WHERE database_name = $1 AND column_default IS NOT NULL",
            [self._database],
        )
        for schema, table, column, default in rows:
            if (schema.lower(), table.lower()) in wanted:
                # A generated column's expression is refused, and rightly: its values were copied.
                self._visit.attempt(
                    f"USE {_COPY}; ALTER TABLE {Relation(_COPY, schema, table).sql}"
                    f" ALTER {quote(column)} SET DEFAULT {default}"
                )
        self._visit.attempt(f"USE {quote(self._database)}")

    def _copy_definitions(self) -> list[str]:
        """Only COPY FROM DATABASE keeps a macro's defaults. It brings empty tables, so stage it."""
        visit = self._visit
        visit.run(f"ATTACH ':memory:' AS {_STAGE}")
        error = visit.attempt(f"COPY FROM DATABASE {quote(self._database)} TO {_STAGE} (SCHEMA)")
        drops = [
            f"DROP {kind} {Relation(_STAGE, schema, name).sql}"
            for kind, schema, name in self._relations(_STAGE).values()
        ]
        visit.attempt_all(drops)
        error = error or visit.attempt(f"COPY FROM DATABASE {_STAGE} TO {_COPY} (SCHEMA)")
        visit.run(f"DETACH {_STAGE}")
        return [f"The macros and types of {self._database} were not copied: {error}"] * bool(error)

    def _relations(self, database: str) -> dict[tuple[str, str], tuple[str, str, str]]:
        rows = self._visit.run(_RELATIONS, [database])
        return {(schema.lower(), name.lower()): (kind, schema, name) for kind, schema, name in rows}
