"""What the warehouse itself declares: keys, constraints and views."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from remediation_defs.kinds.erasure.queries import Data
from remediation_defs.model.relation import Relation

# Both give: schema, table, type, columns, parent's schema, parent, its columns, set null, SQL.
_CONSTRAINTS = {
    "duckdb": """
        SELECT schema_name, table_name, lower(constraint_type[1]), constraint_column_names,
            schema_name, referenced_table, referenced_column_names, false, ''
        FROM duckdb_constraints() WHERE database_name = $1
    """,
    "postgres": """
        SELECT n.nspname::text, c.relname::text, k.contype::text,
            ARRAY(SELECT attname::text FROM unnest(k.conkey) WITH ORDINALITY u (number, place)
                JOIN pg_attribute ON attrelid = k.conrelid AND attnum = number ORDER BY place),
            pn.nspname::text, p.relname::text,
            ARRAY(SELECT attname::text FROM unnest(k.confkey) WITH ORDINALITY u (number, place)
                JOIN pg_attribute ON attrelid = k.confrelid AND attnum = number ORDER BY place),
            k.confdeltype IN ('n', 'd'), pg_get_constraintdef(k.oid)
        FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid
        JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN pg_class p ON p.oid = k.confrelid
        LEFT JOIN pg_namespace pn ON pn.oid = p.relnamespace
        WHERE current_database() = $1 AND n.nspname !~ '^pg_' AND k.conparentid = 0
            AND k.contype IN ('p', 'u', 'f', 'c')
        UNION ALL
        SELECT n.nspname::text, c.relname::text, 'n', ARRAY[a.attname::text], NULL, NULL, NULL,
            false, ''
        FROM pg_attribute a JOIN pg_class c ON c.oid = a.attrelid
        JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE a.attnum > 0 AND a.attnotnull AND NOT a.attisdropped AND n.nspname !~ '^pg_'
    """,
}
# Both give: schema, name, kind, SQL.
_DEFINITIONS = {
    "duckdb": """
        SELECT schema_name, view_name, 'v', sql FROM duckdb_views()
        WHERE database_name = $1 AND NOT internal
        UNION ALL
        SELECT schema_name, table_name, 'r', sql FROM duckdb_tables() WHERE database_name = $1
    """,
    "postgres": """
        SELECT n.nspname::text, c.relname::text,
            CASE WHEN c.relispartition THEN 'partition'
                WHEN row_security_active(c.oid) THEN 'filtered' ELSE c.relkind::text END,
            CASE WHEN c.relkind IN ('v', 'm') THEN format(
                'CREATE VIEW %I.%I AS %s', n.nspname, c.relname, pg_get_viewdef(c.oid)) END
        FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
        WHERE current_database() = $1 AND c.relkind IN ('r', 'p', 'v', 'm', 'f')
            AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'
    """,
}
VIEW, MATERIALIZED, FOREIGN, PARTITION, FILTERED = "v", "m", "f", "partition", "filtered"
PRIMARY_KEY, UNIQUE, FOREIGN_KEY, NOT_NULL = "p", "u", "f", "n"


@dataclass(frozen=True)
class Constraint:
    table: Relation
    kind: str
    columns: tuple[str, ...]
    parent: Relation | None
    parent_columns: tuple[str, ...]
    clears: bool  # deleting the parent keeps the child
    sql: str  # PostgreSQL's only: DuckDB's are part of the table's definition


@dataclass(frozen=True)
class Structure:
    constraints: dict[Relation, list[Constraint]] = field(default_factory=dict)
    kinds: dict[Relation, str] = field(default_factory=dict)
    definitions: dict[Relation, str] = field(default_factory=dict)  # CREATE statements

    def of(self, relation: Relation, *kinds: str) -> list[Constraint]:
        return [each for each in self.constraints.get(relation, ()) if each.kind in kinds]


def read_structure(data: Data, dialect: str, databases: Iterable[str]) -> Structure:
    found = Structure()
    for database in sorted(set(databases)):
        spelled = {}
        for schema, name, kind, sql in data.query(
            _DEFINITIONS[dialect], [database], database=database
        ):
            relation = Relation(database, schema, name)
            found.kinds[relation], found.definitions[relation] = kind, sql or ""
            spelled[relation.folded] = relation
        for row in data.query(_CONSTRAINTS[dialect], [database], database=database):
            schema, name, kind, columns, parent_schema, parent_name, targets, clears, sql = row
            table = Relation(database, schema, name)
            parent = Relation(database, parent_schema, parent_name) if parent_name else None
            if parent and parent not in found.kinds:  # DuckDB keeps the name as it was typed
                parent = spelled.get(parent.folded)
            found.constraints.setdefault(table, []).append(
                Constraint(table, kind, tuple(columns), parent, tuple(targets or ()), clears, sql)
            )
    return found
