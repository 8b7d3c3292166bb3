"""Queries of DuckDB's catalog. `SandboxEngine` says which columns each gives."""

STORED_CODE = """
    select database_name, schema_name, view_name, sql from duckdb_views
    union all
    select database_name, schema_name, function_name || '()',
        string_agg(macro_definition, '; ' order by macro_definition)
    from duckdb_functions() where not internal and macro_definition is not null group by all
"""
DEFINITIONS = """
    SELECT schema_name, view_name, 'v', sql FROM duckdb_views()
    WHERE database_name = $1 AND NOT internal
    UNION ALL
    SELECT schema_name, table_name, 'r', sql FROM duckdb_tables() WHERE database_name = $1
"""
CONSTRAINTS = """
    SELECT schema_name, table_name, lower(constraint_type[1]), constraint_column_names,
        schema_name, referenced_table, referenced_column_names, false, ''
    FROM duckdb_constraints() WHERE database_name = $1
"""
