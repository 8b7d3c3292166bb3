"""Types, and conversions between them that give NULL where the engine would give up."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import quote
from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone
from resources.engines.interface import SqlError, TimeLimit
from resources.engines.sql_text import is_blank, tokens

_EXACT = re.compile(r"(u?(tiny|small|big|huge)int|u?integer|(decimal|numeric)(\(.*\))?)", re.I)
_FLOAT = re.compile(r"float|real|double( precision)?", re.I)
_LIMITED_TEXT = re.compile(r"(character|char|varchar|character varying) ?\(\d+\)", re.I)


def is_exact(kind: str) -> bool:
    return bool(_EXACT.fullmatch(kind))


def is_number(kind: str) -> bool:
    return is_exact(kind) or bool(_FLOAT.fullmatch(kind))


def canonical_type(clone: Clone, text: str) -> str:
    """The type as the engine spells it: `numeric(12, 2)` is DuckDB's `DECIMAL(12,2)`."""
    reason = ""
    if _is_self_contained(text):
        try:
            return clone.describe(f"SELECT CAST(NULL AS {text})")[0].type
        except SqlError as error:
            reason = f" {error.first_line}"
    raise BadInput(
        "unknown_type",
        f"{text!r} is not a type that the warehouse knows.{reason}",
        "Give only the type, such as `bigint` or `decimal(12,2)`.",
    )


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


class Converter(ABC):
    """Builds attempts for one table, which the query must read as `source`."""

    def __init__(self, clone: Clone, table: str, name: str) -> None:
        self._clone, self._table, self._alias = clone, table, quote(name)
        self.source = f"{table} AS {self._alias}"
        self.functions: list[str] = []  # those made in the clone, to be dropped afterwards

    @abstractmethod
    def attempt(self, expression: str, kind: str, original: str) -> Attempt:
        """Converts the expression to the type `kind`. `original` is the column that it reads."""


@contextmanager
def converting(clone: Clone, table: str, name: str) -> Iterator[Converter]:
    converter = clone.engine.converter(clone, table, name)
    try:
        yield converter
    except TimeLimit:
        raise
    except SqlError as error:
        raise BadInput(
            "bad_conversion",
            f"The change cannot be made to {name}: {error.first_line}",
            "Check its columns, the new type and any USING clause.",
        ) from error
    finally:
        for function in converter.functions:
            with suppress(SqlError):
                clone.execute(f"DROP FUNCTION {function}")


def _is_self_contained(text: str) -> bool:
    """Whether it stays inside the brackets that we put round it."""
    depth = 0
    for token in tokens(text):
        depth += (token == "(") - (token == ")")
        if depth < 0 or token in (";", "'", '"') or (is_blank(token) and token.strip()):
            return False
    return depth == 0 and bool(text.strip())
