"""Brings two columns to one form, in which equal values are equal and no others are.

DuckDB's `hash` confuses some nested, 128-bit and mixed-type values, so those become text.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from duckdb.sqltypes import DuckDBPyType

from remediation_defs.model.relation import quote
from resources.sandbox.sql_text import literal

EXACT_NUMBER, TEXT, MOMENT = "exact number", "text", "moment"
_FLOAT, _LIST = "float", "list"

_SMALL_INTEGERS = {"tinyint", "smallint", "integer", "bigint", "utinyint", "usmallint", "uinteger"}
_INTEGERS = _SMALL_INTEGERS | {"ubigint", "hugeint", "uhugeint", "bignum"}
_MOMENTS = {"date", "timestamp", "timestamp_s", "timestamp_ms", "timestamp_ns"}
_HASHED_AS_IS = _SMALL_INTEGERS | _MOMENTS | {"boolean", "time", "timestamp with time zone"}
_FAMILIES = {
    **dict.fromkeys([*_INTEGERS, "decimal"], EXACT_NUMBER),
    **dict.fromkeys(["float", "double"], _FLOAT),
    **dict.fromkeys(["varchar", "enum"], TEXT),
    **dict.fromkeys(_MOMENTS, MOMENT),
    **dict.fromkeys(["list", "array"], _LIST),
}


@dataclass(frozen=True)
class Stored:
    """A column of the evidence store."""

    type: DuckDBPyType
    declared: str = ""  # its family, where another engine's value is stored as text

    @property
    def family(self) -> str:
        return self.declared or _FAMILIES.get(self.type.id, self.type.id)

    @property
    def children(self) -> list[tuple[str, Any]]:
        return list(self.type.children)


class Form(Enum):
    PLAIN = auto()  # a value of fixed width
    TEXT = auto()
    NUMBER = auto()  # exact, of fixed width
    NUMBER_TEXT = auto()
    FLOAT = auto()  # a DOUBLE, not yet rounded


@dataclass(frozen=True)
class Key:
    sides: tuple[str, str]  # an expression over each capture
    form: Form

    @property
    def numeric(self) -> bool:
        return self.form in (Form.NUMBER, Form.NUMBER_TEXT, Form.FLOAT)


def key_for(a: str, first: Stored, b: str, second: Stored) -> Key:
    families, ids = {first.family, second.family}, {first.type.id, second.type.id}
    same = str(first.type) == str(second.type)

    def both(template: str, form: Form) -> Key:
        return Key((template.replace("@", a), template.replace("@", b)), form)

    if families == {EXACT_NUMBER}:
        if same and (ids <= _SMALL_INTEGERS or _narrow_decimal(first)):
            return both("@", Form.NUMBER)
        if ids <= _SMALL_INTEGERS:
            return both("@::BIGINT", Form.NUMBER)
        return both("@::VARCHAR" if same and not first.declared else _digits("@"), Form.NUMBER_TEXT)
    if families <= {EXACT_NUMBER, _FLOAT}:
        if ids & _INTEGERS:
            return both(_whole("@"), Form.NUMBER_TEXT)
        return both("@::DOUBLE", Form.FLOAT)
    if same and ids <= _HASHED_AS_IS:
        return both("@", Form.PLAIN)
    return Key((_text(a, first, second, "<"), _text(b, second, first, ">")), Form.TEXT)


def rounded(value: str) -> str:
    """A DOUBLE to 12 significant digits. Adding zero turns -0 into 0."""
    return f"if(isfinite({value}), printf('%.11e', {value})::DOUBLE + 0, {value})"


def _text(value: str, own: Stored, other: Stored, side: str) -> str:
    """`side` marks values that nothing in the other column can equal."""
    families = {own.family, other.family}
    if families == {EXACT_NUMBER}:
        return _digits(value)
    if families <= {EXACT_NUMBER, _FLOAT}:
        if {own.type.id, other.type.id} & _INTEGERS:
            return _whole(value)
        return f"replace({rounded(f'{value}::DOUBLE')}::VARCHAR, '-nan', 'nan')"
    if len(families) > 1 or (own.family == "struct" and _fields(own) != _fields(other)):
        return f"({literal(side)} || {value}::VARCHAR)"
    if own.family == MOMENT:
        return f"regexp_replace({value}::VARCHAR, ' 00:00:00$', '')"
    if own.family in (_LIST, "map", "struct"):
        return _nested(value, own, other, side)
    if own.family in ("union", "variant"):
        return f"to_json({value})::VARCHAR"
    return f"{value}::VARCHAR"


def _nested(value: str, own: Stored, other: Stored, side: str) -> str:
    def part(expression: str, position: int) -> str:
        mine, theirs = own.children[position][1], other.children[position][1]
        return _text(expression, Stored(mine), Stored(theirs), side)

    item = f"x{len(value)}_{len(str(own.type))}"  # differs from every enclosing lambda's
    if own.family == _LIST:
        parts = f"list_transform({value}, lambda {item}: {part(item, 0)})"
    elif own.family == "map":
        entry = f"[{part(f'{item}.key', 0)}, {part(f'{item}.value', 1)}]"
        parts = f"list_transform(map_entries({value}), lambda {item}: {entry})"
    else:
        reads = [
            f"({value}).{quote(name)}" if name else f"({value})[{position + 1}]"
            for position, name in enumerate(_fields(own))
        ]
        parts = f"[{', '.join(part(read, position) for position, read in enumerate(reads))}]"
    return f"if({value} IS NULL, NULL, to_json({parts})::VARCHAR)"


def _fields(struct: Stored) -> list[str]:
    return [name for name, _ in struct.children]


def _narrow_decimal(column: Stored) -> bool:
    return column.type.id == "decimal" and column.children[0][1] <= 18


def _digits(value: str) -> str:
    """1.50 as 1.5, 2.0 as 2, and .5 as 0.5."""
    trimmed = rf"regexp_replace({value}::VARCHAR, '(\.\d*[1-9])0+$|\.0+$', '\1')"
    return rf"regexp_replace({trimmed}, '^(-?)(\.|$)', '\10\2')"


def _whole(value: str) -> str:
    """An integer against a float. Past 12 digits it is likely an ID, where every digit counts."""
    double = f"{value}::DOUBLE"
    exact = f"coalesce(try_cast({value} AS HUGEINT)::VARCHAR, {value}::VARCHAR)"
    return f"if(abs({double}) < 1e12, {rounded(double)}::VARCHAR, {exact})"
