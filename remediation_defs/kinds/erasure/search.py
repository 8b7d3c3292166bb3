"""Reading data: the subject's identifiers, and every place that holds one."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp

from remediation_defs.kinds.erasure.atlas import (
    Atlas,
    Form,
    Identifiers,
    Lookup,
    Role,
    Table,
    is_plain_text,
    is_text,
)
from remediation_defs.kinds.erasure.queries import (
    NEAR,
    RESPELLED,
    Builder,
    Data,
    as_text,
    column,
    either,
    needles,
    unless,
)
from remediation_defs.kinds.erasure.secrecy import Censor
from remediation_defs.kinds.erasure.subject import is_loose
from remediation_defs.model.relation import quote
from resources.sandbox.interface import Row, SqlError, TimeLimit

_FILTERED = "Row-level security may hide rows of it"
_ONE_VALUE = "^ *[^@ ]*@?[^@ ]* *$"


@dataclass(frozen=True)
class Sweep:
    hits: dict[str, dict[str, int]] = field(default_factory=dict)  # table -> column -> rows
    unreadable: dict[str, str] = field(default_factory=dict)  # table -> why
    searched: int = 0

    def residue(self, atlas: Atlas, excused: Collection[str]) -> list[str]:
        return [
            f"{atlas.tables[key].name}.{name} still holds the subject in {rows(count)}."
            for key, columns in self.hits.items()
            if key not in excused
            for name, count in columns.items()
        ] + [
            f"{atlas.tables[key].name} could not be searched: {why}"
            for key, why in self.unreadable.items()
            if key not in excused
        ]


@dataclass(frozen=True)
class Searcher:
    data: Data
    censor: Censor

    def resolve(self, atlas: Atlas, known: Identifiers) -> Identifiers:
        """Add to what is known, until no lookup finds more. Nothing known is ever dropped."""
        values = {name: list(found) for name, found in known.items()}
        asked: dict[Lookup, list[list[str] | None]] = {}
        while due := [
            each for each in atlas.lookups if asked.get(each) != _inputs(atlas, each, values)
        ]:
            for lookup in due:
                asked[lookup] = _inputs(atlas, lookup, values)
                found = self._look_up(atlas, lookup, values)
                self.censor.hide(found)
                values[lookup.identity] = sorted({*values.get(lookup.identity, ()), *found})
        return values

    def sweep(self, atlas: Atlas, values: Identifiers, keys: Iterable[str] | None = None) -> Sweep:
        """Search every text column for the identifiers, and every holder for its identity."""
        tables = [atlas.tables[key] for key in (atlas.tables if keys is None else keys)]
        hits, unreadable = {}, {table.key: _FILTERED for table in tables if table.filtered}
        for table in tables:
            try:
                if found := self._search(atlas, table, values):
                    hits[table.key] = found
            except TimeLimit:
                raise
            except SqlError as error:
                unreadable[table.key] = self.censor.theirs(error.message)
        return Sweep(hits, unreadable, len(tables) - len(unreadable))

    def lookalikes(self, atlas: Atlas, table: Table, values: Identifiers) -> list[str]:
        """Stored columns with text that may be an identifier, or part of someone else's."""
        if not (needles(atlas, values) and (table.stores_rows or table.form is Form.FILE)):
            return []
        build, conditions = Builder(atlas, table), {}
        for name in (name for name, kind in table.columns.items() if is_text(kind)):
            tests = [
                build.contains(name, NEAR),
                unless(build.any_of(table.owners)),
                exp.RegexpLike(this=build.masked(name), expression=build.parameter(NEAR)),
            ]
            if table.holder(name):  # a single other value of its identity is another person's
                single = exp.Literal.string(_ONE_VALUE)
                tests.append(unless(exp.RegexpLike(this=build.text(name), expression=single)))
            conditions[name] = exp.and_(*tests)
        counts = build.counts(self.data, list(conditions.values()), values)
        return [name for name, count in zip(conditions, counts, strict=True) if count]

    def unreadable(self, atlas: Atlas) -> dict[str, str]:
        """The tables that cannot be read at all, and why."""
        found = {}
        for key, table in atlas.tables.items():
            build = Builder(atlas, table)
            try:
                build.run(self.data, build.select(exp.Star()).limit(0), {})
            except TimeLimit:
                raise
            except SqlError as error:
                found[key] = self.censor.theirs(error.message)
        return found

    def reassigned(self, atlas: Atlas, values: Identifiers) -> list[str]:
        """Columns in which a key of the subject's is now on a row that names someone else."""
        found = []
        for table in atlas.tables.values():
            keys = [holder for holder in table.owners if holder.resolved]
            if keys and table.stores_rows:
                build = Builder(atlas, table)
                named = either(
                    column(h.column).is_(exp.null()).not_() for h in table.owners if not h.resolved
                )
                others = exp.and_(unless(build.given()), named)
                counts = build.counts(
                    self.data, [exp.and_(build.any_of([key]), others) for key in keys], values
                )
                found += [
                    f"{table.name}.{k.column}" for k, n in zip(keys, counts, strict=True) if n
                ]
        return found

    def _search(self, atlas: Atlas, table: Table, values: Identifiers) -> dict[str, int]:
        build, conditions = Builder(atlas, table), {}
        anywhere = bool(needles(atlas, values))
        for name, kind in table.columns.items():
            tests = [build.contains(name)] if anywhere and is_text(kind) else []
            if holder := table.holder(name):
                tests.append(build.any_of([holder]))
            if tests:
                conditions[name] = either(tests)
        counts = build.counts(self.data, list(conditions.values()), values)
        return {name: count for name, count in zip(conditions, counts, strict=True) if count}

    def _look_up(self, atlas: Atlas, lookup: Lookup, values: Identifiers) -> list[str]:
        build = Builder(atlas, atlas.tables[lookup.table])
        tree = sqlglot.parse_one(lookup.expression, dialect=atlas.dialect)
        value = build.text(tree.name) if isinstance(tree, exp.Column) else as_text(tree)
        own = build.select(value).where(build.given())
        if lookup.identity == atlas.subject and atlas.address:
            return self._former_addresses(build, own, values)
        others = _others(build, lookup, value)
        found = build.run(self.data, own.except_(others), values)
        found = [row for row in found if not self._is_shared(atlas, lookup, value, row[0], values)]
        found += self._derived(build, tree, values)
        return [text for (text,) in found if text and text.strip()]

    def _is_shared(
        self, atlas: Atlas, lookup: Lookup, value: exp.Expr, text: str | None, values: Identifiers
    ) -> bool:
        """Whether others have this address or phone number too, in another spelling."""
        if not (text and is_loose(text)):
            return False
        build = Builder(atlas, atlas.tables[lookup.table])
        others = _others(build, lookup, value)
        same = exp.RegexpLike(this=others.selects[0].copy(), expression=build.parameter(RESPELLED))
        self.censor.hide([text])
        return bool(build.run(self.data, others.where(same).limit(1), values | {RESPELLED: [text]}))

    def _derived(self, build: Builder, tree: exp.Expr, values: Identifiers) -> list[Row]:
        """The expression on known values that no row has now, such as a former address's hash."""
        table, inputs = build.table, {each.name for each in tree.find_all(exp.Column)}
        holder = table.holder(min(inputs)) if len(inputs) == 1 else None
        if isinstance(tree, exp.Column) or not holder or holder.role is not Role.OWNS:
            return []
        if not is_plain_text(table.columns[holder.column]):
            return []
        known = f"SELECT UNNEST(CAST($1 AS TEXT[])) AS {quote(holder.column)}"
        sql = f"SELECT {build.sql(as_text(tree))} FROM ({known}) AS known"
        given = [values.get(holder.identity, [])]
        return self.data.query(sql, given, database=table.relation.database)

    def _former_addresses(self, build: Builder, own: exp.Select, values: Identifiers) -> list[str]:
        """Without any that another row of the anchor has today, however it is spelled there."""
        atlas, free = build.atlas, []
        for (text,) in build.run(self.data, own.distinct(), values):
            anchor = Builder(atlas, atlas.tables[atlas.anchor[0]])
            taken = [anchor.holds(atlas.anchor[1], atlas.subject)]
            given = {atlas.subject: [text]}
            if is_loose(text or "") and not any(anchor.counts(self.data, taken, given)):
                free.append(text)
        return free


def rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"


def _others(build: Builder, lookup: Lookup, value: exp.Expr) -> exp.Select:
    """The values that other people have."""
    if not lookup.anchored:
        return build.select(value.copy()).where(unless(build.given()))
    atlas = build.atlas
    anchor = Builder(atlas, atlas.tables[atlas.anchor[0]], build.parameters)
    mine = anchor.holds(atlas.anchor[1], atlas.subject)
    return anchor.select(anchor.text(lookup.anchored)).where(unless(mine))


def _inputs(atlas: Atlas, lookup: Lookup, values: Identifiers) -> list[list[str] | None]:
    return [values.get(holder.identity) for holder in atlas.tables[lookup.table].owners]
