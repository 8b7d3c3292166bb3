"""The definitions of the views and functions that a warehouse holds."""

from sqlglot import Dialect
from sqlglot.tokenizer_core import TokenType

from remediation_defs.model.relation import Relation
from resources.engines.interface import Warehouse

CALLED = "()"  # ends the name of a function, where one stands among tables
_LISTINGS = {
    "duckdb": f"""
        select database_name, schema_name, view_name, sql from duckdb_views
        union all
        select database_name, schema_name, function_name || '{CALLED}',
            string_agg(macro_definition, '; ' order by macro_definition)
        from duckdb_functions() where not internal and macro_definition is not null group by all
    """,
    "postgres": f"""
        select current_database(), schemaname, viewname::text, definition from pg_views
        where schemaname not in ('pg_catalog', 'information_schema')
        union all
        select current_database(), nspname, proname || '{CALLED}',
            string_agg(pg_get_functiondef(p.oid), '; ' order by p.oid)
        from pg_proc p join pg_namespace n on n.oid = pronamespace
            join pg_language l on l.oid = prolang
        where nspname not in ('pg_catalog', 'information_schema')
            and prokind <> 'a' and lanname not in ('c', 'internal')
        group by nspname, proname
    """,
}


def stored_code(warehouse: Warehouse, dialect: str) -> dict[Relation, str]:
    """Every view's and function's definition. A function's name ends in `CALLED`."""
    return {Relation(*names): sql for *names, sql in warehouse.query(_LISTINGS[dialect])}


def is_function(key: Relation) -> bool:
    return key.name.endswith(CALLED)


def query_of(key: Relation, definition: str, dialect: str) -> str:
    """DuckDB gives the whole `create view ... as` statement."""
    if is_function(key):
        return definition
    tokens = Dialect.get_or_raise(dialect).tokenize(definition)
    if tokens[0].token_type != TokenType.CREATE:
        return definition
    return definition[next(t.end + 1 for t in tokens if t.token_type == TokenType.ALIAS) :]
