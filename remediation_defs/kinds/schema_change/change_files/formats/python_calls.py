"""The calls that are not a tool's own operations: SQL on a connection, and unseen code."""

import builtins
import re
import sys

from remediation_defs.kinds.schema_change.change_files.formats.python_values import (
    Call,
    Symbol,
    call_of,
)
from remediation_defs.kinds.schema_change.change_files.script import Script
from remediation_defs.kinds.schema_change.change_files.steps import CHANGES_ROWS

_RUNS_SQL = ("execute", "executemany", "executescript", "exec_driver_sql")
_ALTERS = re.compile(
    r"(drop|alter|rename|remove|delete)_(column|table|db_table|field|model|all)|drop|callproc"
    r"|exec|eval|system|call_command"
)
_LIBRARIES = {"sqlalchemy", "alembic", "django", "schema_editor", "apps", "?"}
_CONNECTION = re.compile(
    r"alembic\.op|schema_editor|.*\.(get_bind\(\)|cursor\(\)|connection|batch_alter_table\(\))"
)
_QUERY = re.compile(r"\.(select|insert|update|delete)\(\)")
_ROWS_OR_LOGS = re.compile(r"\.(session|objects|query|log|logger)\b|\(\)\.(save|delete)$")


def read_call(script: Script, call: Call, is_statement: bool) -> None:
    shown, root = f"{call.name}(...)", re.split(r"[.(]", call.path)[0]
    if call.name in _RUNS_SQL:
        run_sql(script, call.line, (*call.args, *call.keywords.values(), None)[0])
    elif _ALTERS.fullmatch(call.name) and not re.search(r"\.enum\(\)\.drop$", call.path.lower()):
        script.block(call.line, shown)
    elif root == "subprocess":
        script.block(call.line, shown, "it runs another program")
    elif call.path == "?" or (root == "builtins" and call.path.endswith("()")):
        script.block(call.line, "this call", "what it calls is only known when it runs")
    elif not _is_library(call, root):
        given = (each for each in (*call.args, *call.keywords.values()) if isinstance(each, Symbol))
        has_connection = any(_CONNECTION.fullmatch(each.path) for each in given)
        if has_connection or (is_statement and not _ROWS_OR_LOGS.search(call.path)):
            script.block(call.line, shown, "it runs code that is not in this file")


def _is_library(call: Call, root: str) -> bool:
    if root == "builtins":  # as is any name that `import *` brought
        return hasattr(builtins, re.split(r"[.(]", call.path)[1])
    return root in _LIBRARIES or root in sys.stdlib_module_names


def run_sql(script: Script, line: int, statement: object) -> None:
    """`statement` is text, text in SQLAlchemy's wrappers, or a query built with SQLAlchemy."""
    call = call_of(statement)
    while call and call.name in ("bindparams", "execution_options", "columns"):
        call = call.after
    if call and call.name in ("text", "DDL"):
        statement = call.get(0, "text")
    if isinstance(statement, str):
        script.run(line, statement)
    elif isinstance(statement, Symbol) and _QUERY.search(statement.path):
        script.pass_over(line, "execute(...)", CHANGES_ROWS)
    else:
        script.block(line, "execute(...)", "its SQL is only known when it runs")
