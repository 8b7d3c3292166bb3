"""Conditions and queries as sqlglot trees. A value only ever enters as a parameter."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Protocol, TypeVar

import sqlglot
from sqlglot import exp

from remediation_defs.kinds.erasure import subject
from remediation_defs.kinds.erasure.identifier_map import (
    NEARBY_ADDRESSES,
    IdentifierColumn,
    IdentifierMap,
    Identifiers,
    Table,
    is_fractional,
)
from remediation_defs.kinds.erasure.naming import is_phone_column
from resources.engines.interface import Row

_Key = TypeVar("_Key")
IN_TEXT = "the identifiers within text"  # the name of a parameter, as identities are
AS_WORD = "the subject as a word"
NEAR = "the identifiers next to punctuation"
RESPELLED = "a value in any spelling"
ANYWHERE = "the identifiers, whatever is next to them"
PATTERN = "a pattern"
LISTED = "a list of values"
SEPARATOR = 31  # ASCII's unit separator, between the parts of a compound key
FROM_PROJECT = "from_project"
_COMPARING = frozenset(
    {exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Neg, exp.Paren}
    | {exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.GT, exp.GTE, exp.LT, exp.LTE}
    | {exp.In, exp.Is, exp.Between, exp.Like, exp.ILike, exp.Not, exp.And, exp.Or}
    | {exp.Lower, exp.Upper, exp.Trim, exp.Coalesce, exp.Cast, exp.DataType, exp.DataTypeParam}
)


class Data(Protocol):
    """The warehouse, or the sandbox's copy of it."""

    def query(
        self, sql: str, parameters: Sequence[object] = (), *, database: str = ""
    ) -> list[Row]: ...


class Builder:
    """Builds the parts of one statement on one table, and numbers its parameters."""

    def __init__(
        self, id_map: IdentifierMap, table: Table, parameters: list[str] | None = None
    ) -> None:
        self.id_map, self.table = id_map, table
        self.parameters = [] if parameters is None else parameters

    def source(self) -> exp.Table:
        if self.table.source:
            query = parse_condition(f"SELECT * FROM {self.table.source}", self.id_map.dialect)
            found: exp.Table = query.args["from_"].this
            return found
        relation = self.table.relation
        return exp.table_(relation.name, relation.schema, relation.database, quoted=True)

    def select(self, *outputs: exp.Expr) -> exp.Select:
        return exp.select(*outputs).from_(self.source())

    def parameter(self, name: str) -> exp.Parameter:
        if name not in self.parameters:
            self.parameters.append(name)
        return exp.Parameter(this=exp.Literal.number(self.parameters.index(name) + 1))

    def text(self, name: str) -> exp.Expr:
        """A column as text. A key that a loader stored as 7.0 reads as 7."""
        text = as_text(column(name))
        if is_fractional(self.table.columns[name]):
            return call(
                "REGEXP_REPLACE", text, exp.Literal.string(r"\.0*$"), exp.Literal.string("")
            )
        return text

    def key(self, names: Sequence[str], sql: str = "") -> exp.Expr:
        """A key as one text, NULL if any part is. `sql` computes the first part."""
        tree = parse_condition(sql, self.id_map.dialect) if sql else column(names[0])
        key = self.text(tree.name) if isinstance(tree, exp.Column) else as_text(tree)
        for name in names[1:]:
            separated = exp.DPipe(this=key, expression=call("CHR", exp.Literal.number(SEPARATOR)))
            key = exp.DPipe(this=separated, expression=self.text(name))
        return exp.paren(key) if len(names) > 1 else key

    def among(self, value: exp.Expr, name: str) -> exp.Expr:
        listed = exp.Any(this=exp.paren(exp.cast(self.parameter(name), "TEXT[]")))
        return exp.EQ(this=value, expression=listed)

    def holds(self, name: str, identity: str) -> exp.Expr:
        if identity == self.id_map.subject and self.id_map.address:
            return self.contains(name, identity)
        return self.among(self.text(name), identity)

    def lists(self, name: str, identity: str) -> exp.Expr:
        """Whether a list has one of the identity's values."""
        apart = exp.Literal.string("""[^A-Za-z0-9_@.+-]+""")
        items = call("REGEXP_SPLIT_TO_ARRAY", self.text(name), apart)
        known = exp.cast(self.parameter(identity), "TEXT[]")
        return exp.ArrayOverlaps(this=items, expression=known)

    def matches(self, holder: IdentifierColumn) -> exp.Expr:
        if holder.also:
            test = self.among(self.key(holder.columns), holder.identity)
        else:
            test = self.holds(holder.column, holder.identity)
        return exp.and_(test, self.meets(holder.where)) if holder.where else test

    def meets(self, conditions: Sequence[str]) -> exp.Expr:
        """Conditions that a link carries from the project's SQL."""
        trees = [exp.paren(parse_condition(sql, self.id_map.dialect)) for sql in conditions]
        return exp.and_(*map(from_project, trees)) if trees else exp.true()

    def contains(self, name: str, pattern: str = IN_TEXT) -> exp.Expr:
        return exp.RegexpLike(this=self.text(name), expression=self.parameter(pattern))

    def masked(self, name: str) -> exp.Expr:
        value = self.text(name)
        # Twice, since a match takes the character after it, which the next may need before it.
        for _ in range(2):
            constants = map(exp.Literal.string, (subject.REPLACEMENT, "g"))
            value = call("REGEXP_REPLACE", value, self.parameter(IN_TEXT), *constants)
        return value

    def any_of(self, holders: Iterable[IdentifierColumn]) -> exp.Expr:
        return either(map(self.matches, holders))

    def given(self) -> exp.Expr:
        """The subject's rows, by the columns that lead here rather than by the table's own keys."""
        return self.any_of(self.table.leading)

    def is_spared(self, name: str = "") -> exp.Expr:
        """The rows that the script does not delete, and in which it does not clear this column."""
        table = self.table
        return unless(self.any_of(table.claims if name in table.cleared else table.deleted_by))

    def sql(self, tree: exp.Expr) -> str:
        return to_sql(tree, self.id_map.dialect)

    def run(self, data: Data, tree: exp.Expr, values: Identifiers) -> list[Row]:
        bound = bind(self.id_map, self.parameters, values)
        return data.query(self.sql(tree), bound, database=self.table.relation.database)

    def counts(
        self, data: Data, conditions: Mapping[_Key, exp.Expr], values: Identifiers
    ) -> dict[_Key, int]:
        """The conditions that any row meets, and how many do, in one pass over the table."""
        if not conditions:
            return {}
        one = exp.Literal.number(1)
        outputs = [exp.Count(this=exp.case().when(each, one)) for each in conditions.values()]
        (row,) = self.run(data, self.select(*outputs), values)
        return {key: count for key, count in zip(conditions, row, strict=True) if count}

    def any_row(self, data: Data, condition: exp.Expr, values: Identifiers) -> bool:
        return bool(self.counts(data, {"": condition}, values))


def bind(
    id_map: IdentifierMap, parameters: Sequence[str], values: Identifiers
) -> list[str | list[str]]:
    def value_of(name: str) -> str | list[str]:
        if name in (IN_TEXT, NEAR, ANYWHERE):
            phones = (each for each in id_map.personal if _is_phone_identity(each))
            weak = (v for each in (NEARBY_ADDRESSES, *phones) for v in values.get(each, ()))
            found = tuple(needles(id_map, values))
            return _pattern(name, found, tuple(weak), id_map.version, id_map.tagged)
        if name == AS_WORD:
            return subject.near(filter(subject.is_common_word, values[id_map.subject]))
        if name == RESPELLED:
            return subject.whole(values[RESPELLED], national=True)
        if name == PATTERN:
            return values[PATTERN][0]
        known = values.get(name, [])
        if name == id_map.subject and id_map.address:
            return _whole(tuple(known), id_map.version)
        return known

    return list(map(value_of, parameters))


def needles(id_map: IdentifierMap, values: Identifiers) -> list[str]:
    """What is searched for in every text column. The rest counts only where its identity is."""
    known = (value for name in id_map.personal for value in values.get(name, ()))
    return sorted({v for v in known if subject.is_distinctive(v) and chr(SEPARATOR) not in v})


@lru_cache(maxsize=8)
def _pattern(
    name: str, found: tuple[str, ...], weak: tuple[str, ...], version: int, tagged: bool
) -> str:
    """Every table is searched with the same few patterns, which are slow to spell out."""
    forms = subject.Forms(copies=version > 1, tagged=tagged)
    if name == IN_TEXT:
        return subject.within(found, forms)
    return (subject.near if name == NEAR else subject.anywhere)(found, forms, weak)


@lru_cache(maxsize=8)
def _whole(known: tuple[str, ...], version: int) -> str:
    return subject.whole(known, national=version > 1)


def _is_phone_identity(identity: str) -> bool:
    return is_phone_column(identity.rpartition(".")[2])


def parse_condition(sql: str, dialect: str) -> exp.Expr:
    """For SQL that we wrote from a tree ourselves."""
    return sqlglot.parse_one(sql, dialect=dialect)


def to_sql(tree: exp.Expr, dialect: str) -> str:
    return tree.sql(dialect, identify=True, comments=False)


def columns_in(conditions: Iterable[str], dialect: str) -> set[str]:
    trees = (parse_condition(sql, dialect) for sql in conditions)
    return {each.name for tree in trees for each in tree.find_all(exp.Column)}


def from_project(tree: exp.Expr) -> exp.Expr:
    """Marks a part of a statement whose constants are the project's own, and not ours."""
    tree.meta[FROM_PROJECT] = True
    return tree


def is_carriable(tree: exp.Expr) -> bool:
    """Whether it only compares a row's columns with constants, so that a statement may hold it."""
    return all(type(node) in _COMPARING for node in tree.walk())


def is_set(value: exp.Expr) -> exp.Expr:
    return exp.Not(this=exp.Is(this=value, expression=exp.null()))


def column(name: str) -> exp.Column:
    return exp.column(name, quoted=True)


def as_text(tree: exp.Expr) -> exp.Cast:
    return exp.Cast(this=tree, to=exp.DataType.build("TEXT"))


def call(name: str, *arguments: exp.Expr) -> exp.Anonymous:
    return exp.Anonymous(this=name, expressions=list(arguments))


def either(conditions: Iterable[exp.Expr]) -> exp.Expr:
    listed = list(conditions)
    return exp.or_(*listed) if listed else exp.false()


def unless(condition: exp.Expr) -> exp.Expr:
    """True where the condition is false or NULL."""
    return exp.Not(this=exp.Coalesce(this=condition, expressions=[exp.false()]))
