"""Conditions and queries as sqlglot trees. A value only ever enters as a parameter."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import sqlglot
from sqlglot import exp

from remediation_defs.kinds.erasure import subject
from remediation_defs.kinds.erasure.atlas import Atlas, Holder, Identifiers, Table, is_fractional
from resources.sandbox.interface import Row

IN_TEXT = "the identifiers within text"  # the name of a parameter, as identities are
AS_WORD = "the subject as a word"
NEAR = "the identifiers next to punctuation"
RESPELLED = "a value in any spelling"


class Data(Protocol):
    """The warehouse, or the sandbox's copy of it."""

    def query(
        self, sql: str, parameters: Sequence[object] = (), *, database: str = ""
    ) -> list[Row]: ...


class Builder:
    """Builds the parts of one statement on one table, and numbers its parameters."""

    def __init__(self, atlas: Atlas, table: Table, parameters: list[str] | None = None) -> None:
        self.atlas, self.table = atlas, table
        self.parameters = [] if parameters is None else parameters

    def source(self) -> exp.Table:
        if self.table.source:
            query = sqlglot.parse_one(f"FROM {self.table.source}", dialect=self.atlas.dialect)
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

    def holds(self, name: str, identity: str) -> exp.Expr:
        parameter = self.parameter(identity)
        if identity == self.atlas.subject and self.atlas.address:
            return exp.RegexpLike(this=self.text(name), expression=parameter)
        among = exp.Any(this=exp.paren(exp.cast(parameter, "TEXT[]")))
        return exp.EQ(this=self.text(name), expression=among)

    def contains(self, name: str, pattern: str = IN_TEXT) -> exp.Expr:
        return exp.RegexpLike(this=self.text(name), expression=self.parameter(pattern))

    def masked(self, name: str) -> exp.Expr:
        value = self.text(name)
        # Twice, since a match takes the character after it, which the next may need before it.
        for _ in range(2):
            constants = map(exp.Literal.string, (subject.REPLACEMENT, "g"))
            value = call("REGEXP_REPLACE", value, self.parameter(IN_TEXT), *constants)
        return value

    def any_of(self, holders: Iterable[Holder]) -> exp.Expr:
        return either(self.holds(holder.column, holder.identity) for holder in holders)

    def given(self) -> exp.Expr:
        """The subject's rows, by the columns that lead here rather than by the table's own keys."""
        return self.any_of(holder for holder in self.table.owners if not holder.resolved)

    def sql(self, tree: exp.Expr) -> str:
        return tree.sql(self.atlas.dialect, identify=True, comments=False)

    def run(self, data: Data, tree: exp.Expr, values: Identifiers) -> list[Row]:
        bound = bind(self.atlas, self.parameters, values)
        return data.query(self.sql(tree), bound, database=self.table.relation.database)

    def counts(self, data: Data, conditions: Sequence[exp.Expr], values: Identifiers) -> list[int]:
        """How many rows meet each condition, in one pass over the table."""
        if not conditions:
            return []
        one = exp.Literal.number(1)
        outputs = [exp.Count(this=exp.case().when(each, one)) for each in conditions]
        return list(self.run(data, self.select(*outputs), values)[0])


def bind(atlas: Atlas, parameters: Sequence[str], values: Identifiers) -> list[str | list[str]]:
    def value_of(name: str) -> str | list[str]:
        if name == IN_TEXT:
            return subject.within(needles(atlas, values))
        if name == AS_WORD:
            return subject.near(values[atlas.subject])
        if name == NEAR:
            return subject.near(needles(atlas, values))
        if name == RESPELLED:
            return subject.whole(values[RESPELLED])
        known = values.get(name, [])
        return subject.whole(known) if name == atlas.subject and atlas.address else known

    return list(map(value_of, parameters))


def needles(atlas: Atlas, values: Identifiers) -> list[str]:
    """What is searched for in every text column. The rest counts only where its identity is."""
    known = (value for name in atlas.personal for value in values.get(name, ()))
    return sorted(set(filter(subject.is_distinctive, known)))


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
