"""Reading data: the subject's identifiers, and every place that holds one."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby

from sqlglot import exp

from remediation_defs.kinds.erasure.identifier_map import (
    SPELLINGS,
    IdentifierMap,
    Identifiers,
    Lookup,
    Role,
    Table,
    is_number,
    is_plain_text,
    is_text,
)
from remediation_defs.kinds.erasure.naming import may_hold_phone
from remediation_defs.kinds.erasure.queries import (
    ANYWHERE,
    NEAR,
    PATTERN,
    RESPELLED,
    Builder,
    Data,
    as_text,
    bind,
    call,
    column,
    either,
    is_set,
    needles,
    parse_condition,
    unless,
)
from remediation_defs.kinds.erasure.secrecy import Censor
from remediation_defs.kinds.erasure.subject import is_loose, tagged
from remediation_defs.model.relation import quote
from resources.engines.interface import Row, SqlError, TimeLimit

_FILTERED = "Row-level security may hide rows of it"
_ADDRESS = r"^ *[^@ ,;:<>/]+@[^@ ,;:<>/]+\.[A-Za-z]+ *$"
_TABLES_AT_ONCE = 50
_MOST_ARGUMENTS = 90  # PostgreSQL takes 100
_ONE_VALUE = "^ *[^@ ]*@?[^@ ]* *$"


@dataclass(frozen=True)
class SearchResult:
    hits: dict[str, dict[str, int]] = field(default_factory=dict)  # table -> column -> rows
    unreadable: dict[str, str] = field(default_factory=dict)  # table -> why
    searched: int = 0

    def residue(self, id_map: IdentifierMap, excused: Collection[str]) -> list[str]:
        return [
            f"{id_map.tables[key].name}.{name} still holds the subject in {rows(count)}."
            for key, columns in self.hits.items()
            if key not in excused
            for name, count in columns.items()
        ] + [
            f"{id_map.tables[key].name} could not be searched: {why}"
            for key, why in self.unreadable.items()
            if key not in excused
        ]


@dataclass(frozen=True)
class Searcher:
    data: Data
    censor: Censor
    _scanned: dict[tuple[str, str], bool] = field(default_factory=dict)  # by pattern and table

    def resolve(self, id_map: IdentifierMap, known: Identifiers) -> Identifiers:
        """Add to what is known, until no lookup finds more. Nothing known is ever dropped."""
        values = {name: list(found) for name, found in known.items()}
        asked: dict[Lookup, list[list[str] | None]] = {}
        while due := [
            each for each in id_map.lookups if asked.get(each) != _inputs(id_map, each, values)
        ]:
            for lookup in due:
                asked[lookup] = _inputs(id_map, lookup, values)
                found = self._look_up(id_map, lookup, values)
                self.censor.hide(found)
                values[lookup.identity] = sorted({*values.get(lookup.identity, ()), *found})
        return values

    def search(
        self, id_map: IdentifierMap, values: Identifiers, keys: Iterable[str] | None = None
    ) -> SearchResult:
        """Search every text column for the identifiers, and every holder for its identity."""
        tables = [id_map.tables[key] for key in (id_map.tables if keys is None else keys)]
        hits, unreadable = {}, {table.key: _FILTERED for table in tables if table.filtered}
        self.matching(id_map, tables, _anywhere(id_map, values))
        for table in tables:
            try:
                if found := self._search(id_map, table, values):
                    hits[table.key] = found
            except TimeLimit:
                raise
            except SqlError as error:
                unreadable[table.key] = self.censor.theirs(error.message)
        return SearchResult(hits, unreadable, len(tables) - len(unreadable))

    def matching(self, id_map: IdentifierMap, tables: Iterable[Table], pattern: str) -> set[str]:
        """The tables in which any text may match. The others need no query of their own."""
        listed = [table for table in tables if _text_columns(table)]
        new = [table for table in listed if (pattern, table.key) not in self._scanned]
        for database, group in groupby(new, lambda table: table.relation.database):
            waiting = list(group)
            for start in range(0, len(waiting), _TABLES_AT_ONCE):
                batch = waiting[start : start + _TABLES_AT_ONCE]
                try:
                    found = self.data.query(_scan(id_map, batch), [pattern], database=database)
                except SqlError:  # their own queries will say which of them it was
                    found = [(place,) for place in range(len(batch))]
                for place, table in enumerate(batch):
                    self._scanned[pattern, table.key] = (place,) in found
        return {table.key for table in listed if self._scanned[pattern, table.key]}

    def lookalikes(self, id_map: IdentifierMap, table: Table, values: Identifiers) -> list[str]:
        """Stored columns with text that may be an identifier, or part of someone else's."""
        if not (table.is_stored and self._is_promising(id_map, table, values)):
            return []
        build, conditions = Builder(id_map, table), {}
        for name in _text_columns(table):
            tests = [
                build.contains(name, NEAR),
                build.is_spared(name),
                unless(build.any_of(h for h in table.mentions if h.column == name)),
            ]
            if is_text(table.columns[name]):
                tests.append(
                    exp.RegexpLike(this=build.masked(name), expression=build.parameter(NEAR))
                )
            # A single other value in the anchor, or in a column linked to it, is another person's.
            if (holder := table.holder(name)) and (holder.via or table.key == id_map.anchor[0]):
                single = exp.Literal.string(_ONE_VALUE)
                tests.append(unless(exp.RegexpLike(this=build.text(name), expression=single)))
            conditions[name] = exp.and_(*tests)
        return list(build.counts(self.data, conditions, values))

    def owns_tags(self, id_map: IdentifierMap, values: Identifiers) -> bool:
        """Whether nobody else in the anchor has one of these addresses with another +tag."""
        return not self._others_match(id_map, PATTERN, tagged(needles(id_map, values)), values)

    def unreadable(self, id_map: IdentifierMap) -> dict[str, str]:
        """The tables that cannot be read at all, and why."""
        found = {}
        for key, table in id_map.tables.items():
            build = Builder(id_map, table)
            try:
                build.run(self.data, build.select(exp.Star()).limit(0), {})
            except TimeLimit:
                raise
            except SqlError as error:
                found[key] = self.censor.theirs(error.message)
        return found

    def reassigned(self, id_map: IdentifierMap, values: Identifiers) -> list[str]:
        """Columns in which a key of the subject's is now on a row that names someone else."""
        found = []
        for table in id_map.tables.values():
            keys = [holder for holder in table.owners if holder.resolved]
            if keys and table.stores_rows:
                build = Builder(id_map, table)
                named = either(is_set(column(holder.column)) for holder in table.leading)
                others = exp.and_(unless(build.given()), named)
                tests = {key: exp.and_(build.matches(key), others) for key in keys}
                taken = build.counts(self.data, tests, values)
                found += [f"{table.name}.{key.column}" for key in taken]
        return found

    def _others_match(
        self, id_map: IdentifierMap, parameter: str, text: str, values: Identifiers
    ) -> bool:
        """Whether anyone else in the anchor has text that the parameter, set to `text`, finds."""
        build = Builder(id_map, id_map.anchor_table)
        names = (name for name, kind in build.table.columns.items() if is_plain_text(kind))
        test = exp.and_(either(build.contains(n, parameter) for n in names), unless(build.given()))
        return build.any_row(self.data, test, values | {parameter: [text]})

    def _is_promising(self, id_map: IdentifierMap, table: Table, values: Identifiers) -> bool:
        return bool(self.matching(id_map, [table], _anywhere(id_map, values)))

    def _search(self, id_map: IdentifierMap, table: Table, values: Identifiers) -> dict[str, int]:
        build, conditions = Builder(id_map, table), {}
        anywhere = self._is_promising(id_map, table, values)
        for name, kind in table.columns.items():
            tests = [build.contains(name)] if anywhere and is_text(kind) else []
            holders = (h for h in table.holders if h.column == name and h.role is not Role.KEPT)
            if tests := [*tests, *map(build.matches, holders)]:
                conditions[name] = either(tests)
        return build.counts(self.data, conditions, values)

    def _look_up(self, id_map: IdentifierMap, lookup: Lookup, values: Identifiers) -> list[str]:
        build = Builder(id_map, id_map.tables[lookup.table])
        tree = parse_condition(lookup.expression, id_map.dialect)
        value = build.key(("", *lookup.also), lookup.expression)
        own = build.select(value).where(build.given()).where(build.meets(lookup.where))
        if lookup.identity == SPELLINGS:
            return [text for (text,) in build.run(self.data, own.distinct(), values) if text]
        if lookup.identity == id_map.subject and id_map.address:
            return self._former_addresses(build, own, values)
        if lookup.addresses:
            return self._other_addresses(build, lookup, own, values)
        others = _others(build, lookup, value)
        found = build.run(self.data, own.except_(others), values)
        found = [row for row in found if not self._is_shared(id_map, lookup, value, row[0], values)]
        found += [] if lookup.also or lookup.where else self._derived(build, tree, values)
        return [text for (text,) in found if text and text.strip()]

    def _is_shared(
        self,
        id_map: IdentifierMap,
        lookup: Lookup,
        value: exp.Expr,
        text: str | None,
        values: Identifiers,
    ) -> bool:
        """Whether others have this address or phone number too, in another spelling."""
        if lookup.also or not (text and is_loose(text)):
            return False
        build = Builder(id_map, id_map.tables[lookup.table])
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
        if holder.also or holder.where or not is_plain_text(table.columns[holder.column]):
            return []
        known = f"SELECT UNNEST(CAST($1 AS TEXT[])) AS {quote(holder.column)}"
        sql = f"SELECT {build.sql(as_text(tree))} FROM ({known}) AS known"
        given = [values.get(holder.identity, [])]
        return self.data.query(sql, given, database=table.relation.database)

    def _other_addresses(
        self, build: Builder, lookup: Lookup, own: exp.Select, values: Identifiers
    ) -> list[str]:
        """Addresses in the subject's rows that nobody else has, here or in the anchor."""
        id_map, value = build.id_map, own.selects[0]
        own = own.where(exp.RegexpLike(this=value.copy(), expression=build.parameter(PATTERN)))
        query = own.except_(_others(build, lookup, value))
        found = [text for (text,) in build.run(self.data, query, values | {PATTERN: [_ADDRESS]})]
        self.censor.hide(found)
        return [text for text in found if not self._others_match(id_map, RESPELLED, text, values)]

    def _former_addresses(self, build: Builder, own: exp.Select, values: Identifiers) -> list[str]:
        """Without any that another row of the anchor has today, however it is spelled there."""
        subject, anchor = build.id_map.subject, Builder(build.id_map, build.id_map.anchor_table)
        taken = anchor.holds(build.id_map.anchor[1], subject)
        return [
            text
            for (text,) in build.run(self.data, own.distinct(), values)
            if is_loose(text or "") and not anchor.any_row(self.data, taken, {subject: [text]})
        ]


def rows(count: int) -> str:
    return f"{count:,} row{'' if count == 1 else 's'}"


def _text_columns(table: Table) -> list[str]:
    """With numbers that are named as phones. They cannot be masked, but they can be reported."""
    columns = table.columns.items()
    return [n for n, kind in columns if is_text(kind) or (is_number(kind) and may_hold_phone(n))]


def _anywhere(id_map: IdentifierMap, values: Identifiers) -> str:
    return str(bind(id_map, [ANYWHERE], values)[0])


def _scan(id_map: IdentifierMap, tables: list[Table]) -> str:
    """The pattern is applied outside the union, so that the engine compiles it only once."""
    selects = []
    for place, table in enumerate(tables):
        build = Builder(id_map, table)
        text = _in_one_text([build.text(name) for name in _text_columns(table)])
        selects.append(build.sql(build.select(exp.Literal.number(place), text)))
    test = build.sql(exp.RegexpLike(this=column("line"), expression=build.parameter(PATTERN)))
    union = " UNION ALL ".join(selects)
    return f"SELECT place FROM ({union}) AS t (place, line) GROUP BY place HAVING BOOL_OR({test})"


def _in_one_text(texts: list[exp.Expr]) -> exp.Expr:
    if len(texts) > _MOST_ARGUMENTS:
        texts = [_in_one_text(texts[: len(texts) // 2]), _in_one_text(texts[len(texts) // 2 :])]
    return call("CONCAT_WS", exp.Literal.string(" | "), *texts)


def _others(build: Builder, lookup: Lookup, value: exp.Expr) -> exp.Select:
    """The values that other people have."""
    if not lookup.anchored:
        return build.select(value.copy()).where(unless(build.given()), build.meets(lookup.where))
    id_map = build.id_map
    anchor = Builder(id_map, id_map.anchor_table, build.parameters)
    mine = anchor.holds(id_map.anchor[1], id_map.subject)
    return anchor.select(anchor.text(lookup.anchored)).where(unless(mine))


def _inputs(id_map: IdentifierMap, lookup: Lookup, values: Identifiers) -> list[list[str] | None]:
    return [values.get(holder.identity) for holder in id_map.tables[lookup.table].leading]
