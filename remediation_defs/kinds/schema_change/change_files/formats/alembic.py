"""An Alembic revision: what its `upgrade` function does."""

from dataclasses import replace
from functools import partial

from remediation_defs.kinds.schema_change.change_files.formats import alter_sql
from remediation_defs.kinds.schema_change.change_files.formats.python_calls import read_call
from remediation_defs.kinds.schema_change.change_files.formats.python_code import PythonCode
from remediation_defs.kinds.schema_change.change_files.formats.python_values import (
    Call,
    Function,
    Symbol,
    call_of,
)
from remediation_defs.kinds.schema_change.change_files.script import Script

_OP = "alembic.op"
_BATCH = f"{_OP}.batch_alter_table()"
_PLUMBING = ("f", "get_bind", "get_context", "inline_literal", "batch_alter_table")
_HARMLESS = (
    *("create_index", "drop_index", "drop_constraint", "create_primary_key", "create_foreign_key"),
    *("create_unique_constraint", "create_check_constraint", "create_exclude_constraint"),
    *("create_table_comment", "drop_table_comment", "bulk_insert"),
)


def read_revision(code: PythonCode, upgrade: Function, script: Script) -> None:
    code.follow(upgrade, (), partial(_on_call, script))


def _on_call(script: Script, call: Call, is_statement: bool) -> None:
    owner = call.path.rpartition(".")[0]
    if owner not in (_OP, _BATCH) or call.name == "execute":
        read_call(script, call, is_statement)
        return
    shown = f"op.{call.name}(...)"
    if call.name in _HARMLESS:
        script.pass_over(call.line, shown)
    elif call.name not in _PLUMBING:
        if owner == _BATCH and (batch := call.after):
            args = (batch.get(0, "table_name"), *call.args)
            keywords = {**batch.keywords, "schema": batch.get(1, "schema"), **call.keywords}
            call = replace(call, args=args, keywords=keywords)
        statements = _statements(call) if call.is_complete or call.name == "create_table" else None
        if statements is None:
            script.block(call.line, shown)
        elif not statements:
            script.pass_over(call.line, shown)
        for sql in statements or ():
            script.run(call.line, sql)


def _statements(call: Call) -> list[str] | None:
    """None for an operation that is not Alembic's own."""
    name = call.get(0, "old_table_name" if call.name == "rename_table" else "table_name")
    schema = call.keywords.get("schema")
    if call.name in ("add_column", "drop_column", "rename_table"):
        schema = call.get(2, "schema")
    table = alter_sql.name_sql(*([] if schema is None else [schema]), name)
    match call.name:
        case "create_table":
            unless = "IF NOT EXISTS " if call.keywords.get("if_not_exists") else ""
            return [f"CREATE TABLE {unless}{table}"]
        case "drop_table":
            return [f"DROP TABLE {table}"]
        case "rename_table":
            return [alter_sql.rename_table(table, call.get(1, "new_table_name"))]
        case "add_column":
            column = call_of(call.get(1, "column"))
            return [alter_sql.add_column(table, column and column.get(0, "name"))]
        case "drop_column":
            return [alter_sql.drop_column(table, call.get(1, "column_name"))]
        case "alter_column" if len(call.args) <= 2:
            return _alter_column(table, call)
    return None


def _alter_column(table: str, call: Call) -> list[str]:
    column, options, statements = call.get(1, "column_name"), call.keywords, []
    if options.get("type_") is not None:
        new, using = _type_sql(options["type_"]), options.get("postgresql_using")
        if using or not new or new != _type_sql(options.get("existing_type")):
            statements.append(alter_sql.retype_column(table, column, new, using))
    if (to := options.get("new_column_name", options.get("name"))) is not None:
        statements.append(alter_sql.rename_column(table, column, to))
    return statements


def _type_sql(value: object) -> str:
    """As SQLAlchemy spells the type for PostgreSQL. Empty for one that it does not define."""
    from sqlalchemy.dialects import postgresql
    from sqlalchemy.exc import SQLAlchemyError

    try:
        built = _built(value)
        compile_type = getattr(built, "compile", None)
        return str(compile_type(postgresql.dialect())) if compile_type else ""  # type: ignore[no-untyped-call]
    except (SQLAlchemyError, TypeError, ValueError, AttributeError, AssertionError):
        return ""


def _built(value: object) -> object:
    """Only SQLAlchemy's own type classes are ever called, and only with constants and types."""
    from sqlalchemy import types
    from sqlalchemy.dialects import postgresql

    if not isinstance(value, Symbol):
        return value
    call = call_of(value) or Call(value.path)
    homes = (postgresql, types) if ".dialects.postgresql." in call.path else (types,)
    found = next(filter(None, (getattr(home, call.name, None) for home in homes)), None)
    is_type = isinstance(found, type) and issubclass(found, types.TypeEngine)
    if not (found and is_type and call.path.startswith("sqlalchemy.") and call.is_complete):
        raise ValueError(call.path)
    return found(*map(_built, call.args), **{k: _built(v) for k, v in call.keywords.items()})
