"""Types, and conversions between them that give NULL where the engine would give up."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import quote
from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone, as_clone
from resources.engines.interface import Sandbox, SqlError, TimeLimit
from resources.engines.sql_text import dollar_quoted, is_blank, tokens

_EXACT = re.compile(r"(u?(tiny|small|big|huge)int|u?integer|(decimal|numeric)(\(.*\))?)", re.I)
_FLOAT = re.compile(r"float|real|double( precision)?", re.I)
_LIMITED_TEXT = re.compile(r"(character|char|varchar|character varying) ?\(\d+\)", re.I)
_NUMBER_TEXT = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*"


def is_exact(kind: str) -> bool:
    return bool(_EXACT.fullmatch(kind))


def is_number(kind: str) -> bool:
    return is_exact(kind) or bool(_FLOAT.fullmatch(kind))


def canonical_type(clone: Clone | Sandbox, text: str) -> str:
    """The type as the engine spells it: `numeric(12, 2)` is DuckDB's `DECIMAL(12,2)`."""
    sandbox = as_clone(clone).connect()
    reason = ""
    if _is_self_contained(text):
        try:
            return sandbox.describe(f"SELECT CAST(NULL AS {text})")[0].type
        except SqlError as error:
            reason = f" {first_line(error)}"
    raise BadInput(
        "unknown_type",
        f"{text!r} is not a type that the warehouse knows.{reason}",
        "Give only the type, such as `bigint` or `decimal(12,2)`.",
    )


def first_line(error: SqlError) -> str:
    return error.message.partition("\n")[0].rstrip(".") + "."


def cast(value: str, kind: str) -> str:
    """What a script assigns. An explicit cast to varchar(3) would cut text short in silence."""
    return f"CAST({value} AS {'text' if _LIMITED_TEXT.fullmatch(kind) else kind})"


def new_value(diff: TableDiff, column: str) -> str:
    """A column's value after the change, as an expression over today's columns."""
    if column not in diff.retyped:
        return quote(column)
    if using := diff.using.get(column):
        if not _is_self_contained(using):
            raise BadInput(
                "bad_conversion",
                f"The conversion of {column} is not one expression: {using}",
                "Correct its USING clause, and leave comments out of it.",
            )
        return cast(f"({using})", diff.retyped[column])
    return cast(quote(column), diff.retyped[column])


@dataclass(frozen=True)
class Attempt:
    """Two expressions over a table's rows."""

    value: str  # NULL where the conversion fails
    fault: str  # 'overflow', 'failed' or NULL


class Converter:
    """Builds attempts for one table, which the query must read as `source`."""

    def __init__(self, sandbox: Sandbox, table: str, name: str) -> None:
        self._sandbox, self._table, self._alias = sandbox, table, quote(name)
        self.source = f"{table} AS {self._alias}"
        self.functions: list[str] = []

    def attempt(self, expression: str, kind: str, original: str) -> Attempt:
        if self._sandbox.dialect == "postgres":
            value = self._function(expression, kind, kind, "converted", "NULL")
            fault = "CASE WHEN SQLSTATE IN ('22001', '22003') THEN 'overflow' ELSE 'failed' END"
            fault = self._function(expression, kind, "text", "NULL", fault)
            return Attempt(f"CAST({value} AS {kind})", fault)
        value = f"CAST({expression} AS {kind})"
        # DuckDB reads any number's text as any numeric type, so only its size can be at fault.
        too_large = f"regexp_full_match(CAST({original} AS text), '{_NUMBER_TEXT}')"
        cause = f"if({too_large}, 'overflow', 'failed')" if is_number(kind) else "'failed'"
        return Attempt(f"try({value})", f"if(try({value} IS NULL) IS NULL, {cause}, NULL)")

    def _function(self, expression: str, kind: str, returns: str, good: str, bad: str) -> str:
        name = f"pg_temp.remediation_attempt_{len(self.functions)}"
        body = (
            f"#variable_conflict use_column\nDECLARE converted {kind}; BEGIN"
            f" converted := (SELECT {expression} FROM (SELECT ($1).*) AS {self._alias});"
            f" RETURN {good}; EXCEPTION WHEN data_exception OR integrity_constraint_violation"
            f" OR cannot_coerce THEN RETURN {bad}; END"
        )
        self._sandbox.execute(
            f"CREATE FUNCTION {name}({self._table}) RETURNS {returns} LANGUAGE plpgsql"
            f" AS {dollar_quoted(body)}"
        )
        self.functions.append(f"{name}({self._table})")
        return f"{name}({self._alias}.*)"


@contextmanager
def converting(sandbox: Sandbox, table: str, name: str) -> Iterator[Converter]:
    converter = Converter(sandbox, table, name)
    try:
        yield converter
    except TimeLimit:
        raise
    except SqlError as error:
        raise BadInput(
            "bad_conversion",
            f"The change cannot be made to {name}: {first_line(error)}",
            "Check its columns, the new type and any USING clause.",
        ) from error
    finally:
        for function in converter.functions:
            with suppress(SqlError):
                sandbox.execute(f"DROP FUNCTION {function}")


def _is_self_contained(text: str) -> bool:
    """Whether it stays inside the brackets that we put round it."""
    depth = 0
    for token in tokens(text):
        depth += (token == "(") - (token == ")")
        if depth < 0 or token in (";", "'", '"') or (is_blank(token) and token.strip()):
            return False
    return depth == 0 and bool(text.strip())
