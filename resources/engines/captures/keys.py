"""Brings two columns to one form, in which equal values are equal and no others are.

DuckDB's `hash` confuses some nested, 128-bit and mixed-type values, so those become text.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from duckdb.sqltypes import DuckDBPyType

from remediation_defs.model.relation import quote
from resources.engines.sql_text import literal

EXACT_NUMBER, TEXT, MOMENT = "exact number", "text", "moment"
_FLOAT, _LIST = "float", "list"
_NESTED = (_LIST, "map", "struct")
_FLOAT_DIGITS = 12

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
    """A column of the capture store."""

    type: DuckDBPyType
    declared: str = ""  # its family, where another engine's value is stored as text
    places: int | None = None  # to which its decimals count against a float, beyond 12 digits

    @property
    def family(self) -> str:
        return self.declared or _FAMILIES.get(self.type.id, self.type.id)

    @property
    def children(self) -> list[tuple[str, Any]]:
        return list(self.type.children)

    @property
    def is_decimal(self) -> bool:
        return self.family == EXACT_NUMBER and self.type.id not in _INTEGERS

    def leaves(self) -> Iterator["Stored"]:
        if self.family not in _NESTED:
            yield self
            return
        for _, child in self.children:
            if isinstance(child, DuckDBPyType):  # an array also lists its size
                yield from Stored(child).leaves()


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


def became_float(first: Stored, second: Stored) -> bool:
    """Only in this direction can digits be lost: a float had no more than 12 that count."""
    pairs = zip(first.leaves(), second.leaves(), strict=False)
    return any(was.is_decimal and now.family == _FLOAT for was, now in pairs)


def places_query(table: str, column: str) -> str:
    """The decimal places that a column uses. No row if 12 digits cover each of its numbers."""
    numbers = rf"SELECT unnest(regexp_extract_all({column}::VARCHAR, '\d*\.?\d+')) AS n"
    return (
        f"SELECT max(length(split_part(digits, '.', 2))) FROM (SELECT {_digits('n')} AS digits"
        f" FROM ({numbers} FROM {table}))"
        f" HAVING max(length(ltrim(replace(digits, '.', ''), '0'))) > {_FLOAT_DIGITS}"
    )


def keys_for(a: str, first: Stored, b: str, second: Stored) -> list[Key]:
    """Two values are equal if each of these is."""
    keys = [_key(a, first, b, second)]
    if first.is_decimal and first.places is not None:
        keys.append(Key((_exact(a), _to_places(b, first.places)), Form.NUMBER_TEXT))
    return keys


def _key(a: str, first: Stored, b: str, second: Stored) -> Key:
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
        return _float_text(value, own if side == "<" else other, side)
    if len(families) > 1 or (own.family == "struct" and _fields(own) != _fields(other)):
        return f"({literal(side)} || {value}::VARCHAR)"
    if own.family == MOMENT:
        return f"regexp_replace({value}::VARCHAR, ' 00:00:00$', '')"
    if own.family in _NESTED:
        return _nested(value, own, other, side)
    if own.family in ("union", "variant"):
        return f"to_json({value})::VARCHAR"
    return f"{value}::VARCHAR"


def _float_text(value: str, first: Stored, side: str) -> str:
    text = f"replace({rounded(f'{value}::DOUBLE')}::VARCHAR, '-nan', 'nan')"
    if not first.is_decimal or first.places is None:
        return text
    exact = _exact(value) if side == "<" else _to_places(value, first.places)
    return f"({text} || ' ' || coalesce({exact}, ''))"


def _nested(value: str, own: Stored, other: Stored, side: str) -> str:
    def part(expression: str, position: int) -> str:
        mine, theirs = own.children[position][1], other.children[position][1]
        return _text(
            expression, Stored(mine, "", own.places), Stored(theirs, "", other.places), side
        )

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


def _exact(decimal: str) -> str:
    return f"if(isfinite({decimal}::DOUBLE), {_digits(decimal)}, NULL)"  # PostgreSQL has NaN


def _to_places(value: str, places: int) -> str:
    """A float as a decimal would spell it. Noise stays below its last place; a cent does not."""
    digits = _digits(f"printf('%.{places}f', {value}::DOUBLE)")
    return f"if(isfinite({value}), regexp_replace({digits}, '^-0$', '0'), NULL)"


def _whole(value: str) -> str:
    """An integer against a float. Past 12 digits it is likely an ID, where every digit counts."""
    double = f"{value}::DOUBLE"
    exact = f"coalesce(try_cast({value} AS HUGEINT)::VARCHAR, {value}::VARCHAR)"
    return f"if(abs({double}) < 1e12, {rounded(double)}::VARCHAR, {exact})"
