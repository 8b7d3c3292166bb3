"""Signs of the subject that are too weak to act on, and too strong to pass over."""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.blockers import blocker
from remediation_defs.kinds.erasure.erasure_plan import Blocker
from remediation_defs.kinds.erasure.identifier_map import (
    ColumnRef,
    IdentifierMap,
    Identifiers,
    Role,
    Table,
    is_text,
)
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.kinds.erasure.queries import (
    AS_WORD,
    PATTERN,
    Builder,
    call,
    column,
    either,
    is_set,
    unless,
)
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.kinds.erasure.subject import ERASED, is_common_word, near

_NESTED = r"^\s*\[*\s*\{.*[:=]"
_MOST_PAYLOADS = 1000


@dataclass(frozen=True)
class WeakMatches:
    searcher: Searcher
    id_map: IdentifierMap
    values: Identifiers
    masked: Collection[ColumnRef]  # by erasure.mask, which says that the rows are other people's
    linked: Collection[ColumnRef]  # columns that are known to refer to some table

    def about(self, table: Table, labels: Labels) -> Iterator[Blocker]:
        if table.stores_rows:
            yield from self._of_rows(table, labels)
        if names := ", ".join(self.searcher.lookalikes(self.id_map, table, self.values)):
            yield blocker(
                "possible_match",
                f"Text in {names} resembles an identifier, or has one joined to more text. It may "
                "be someone else's, so the script leaves it.",
            )

    def _of_rows(self, table: Table, labels: Labels) -> Iterator[Blocker]:
        if names := self._shared(table, labels):
            yield blocker(
                "shared_rows",
                f"Rows that name the subject in {names} may be someone else's too, so only that "
                "is cleared.",
            )
        if names := self._payloads(table):
            cause = f"The subject is masked in {names}, but the rest of the payload may be theirs."
            yield blocker("shared_rows", cause)
        if names := self._kept_details(table):
            cause = f"The subject's rows stay, and {names} repeats their name or another detail."
            yield blocker("kept_personal_data", cause)
        free = [name for name in table.columns if not table.holder(name)]
        build = Builder(self.id_map, table)
        alike = {
            name: either(tests)
            for name in table.columns
            if (tests := list(self._as_key(build, name)))
        }
        if names := self._met(build, alike):
            cause = f"Nothing links {names}, but its name and a value fit a key of the subject's."
            yield blocker("possible_link", cause)
        if names := self._keys_in_json(table):
            yield blocker(
                "possible_link",
                f"JSON in {names} has the name and the value of a key of the subject's.",
            )
        build = Builder(self.id_map, table)
        texts = [name for name in free if self._is_common and is_text(table.columns[name])]
        if names := self._met(build, {name: build.contains(name, AS_WORD) for name in texts}):
            cause = f"The subject is a word in {names}, but too common a one to act on."
            yield blocker("possible_match", cause)

    def _as_key(self, build: Builder, name: str) -> Iterator[exp.Expr]:
        """The ways in which a column may hold a key of the subject's, with no link to say so."""
        table = build.table
        for identity in () if table.holder(name) else self._identities(table, name):
            is_list = table.columns[name].endswith("]") and identity != self.id_map.subject
            yield build.lists(name, identity) if is_list else build.holds(name, identity)
        followed = {holder.via for holder in table.holders if holder.column == name}
        for source, identity in self._own_keys:
            noun = "".join(naming.words(source.relation.name)[-1:])
            if source.key in (table.key, *followed) or not noun.isalnum():
                continue
            for kind in naming.type_columns(name, table, source):
                pattern = exp.Literal.string(f"(?i)(^|[^a-z]){noun}s?$")
                is_of_type = exp.RegexpLike(this=build.text(kind), expression=pattern)
                yield exp.and_(build.holds(name, identity), is_of_type)

    def _shared(self, table: Table, labels: Labels) -> str:
        """Masking is not enough where the row may be the subject's, or says more of them."""
        anchor, build = self.id_map.anchor_table, Builder(self.id_map, table)
        rest = [name for name in table.columns if name not in table.masked]
        labelled = any(name in rest for name in labels.personal_columns)
        tests = {}
        for name in sorted(table.masked - set(table.cleared)):
            holders = [holder for holder in table.mentions if holder.column == name]
            is_role = naming.is_role(name, anchor) or (table.key, name) in self.masked
            # `contact_name` beside `contact_email` is about the same person.
            beside = any(naming.words(n)[:1] == naming.words(name)[:1] for n in rest)
            if any(holder.role is Role.JOINED for holder in holders) or (is_role and beside):
                is_doubtful: exp.Expr = exp.true()
            elif (is_role and not labelled) or not (rest or len(table.masked) > 1):
                continue
            else:  # unless the row names a person of its own
                owners = (h for h in table.leading if h.column != name)
                is_doubtful = unless(either(is_set(column(h.column)) for h in owners))
            found = [build.any_of(holders)]
            if name in table.texts:  # as all that the column holds
                found.append(call("TRIM", build.masked(name)).eq(exp.Literal.string(ERASED)))
                found[-1] = exp.and_(build.contains(name), found[-1])
            tests[name] = exp.and_(either(found), is_doubtful)
        return self._met(build, tests)

    def _kept_details(self, table: Table) -> str:
        """A column's name need not show that it is personal, as `buyer` and `engraving` do not."""
        if table.deletes or not (table.claims and self._details):
            return ""
        build, known = Builder(self.id_map, table), naming.personal_columns(table.columns)
        tests = {
            name: exp.and_(build.given(), build.contains(name, PATTERN))
            for name, kind in table.columns.items()
            if is_text(kind) and name not in (*table.cleared, *known)
        }
        return self._met(build, tests, near(self._details))

    @cached_property
    def _details(self) -> list[str]:
        """The subject's names, street and the like, as the anchor has them."""
        anchor = self.id_map.anchor_table
        build, personal = Builder(self.id_map, anchor), naming.personal_columns(anchor.columns)
        names = [name for name in anchor.columns if name in personal or naming.is_given_name(name)]
        if not names:
            return []
        query = build.select(*map(build.text, names)).distinct().where(build.given())
        found = {text for row in build.run(self.searcher.data, query, self.values) for text in row}
        details = sorted(text for text in found if text and is_common_word(text))
        self.searcher.censor.hide(details)
        return details

    def _payloads(self, table: Table) -> str:
        found = []
        for name in table.texts:
            build = Builder(self.id_map, table)
            is_nested = exp.RegexpLike(this=build.text(name), expression=build.parameter(PATTERN))
            query = build.select(build.masked(name)).distinct().limit(_MOST_PAYLOADS)
            query = query.where(build.contains(name), is_nested, build.is_spared(name))
            rows = build.run(self.searcher.data, query, self.values | {PATTERN: [_NESTED]})
            if len(rows) == _MOST_PAYLOADS or any(_says_more(text, self._keys) for (text,) in rows):
                found.append(name)
        return ", ".join(found)

    def _keys_in_json(self, table: Table) -> str:
        pattern, tables = self._json_keys
        if table.key not in tables:
            return ""
        build = Builder(self.id_map, table)
        texts = (name for name, kind in table.columns.items() if is_text(kind))
        return self._met(build, {name: build.contains(name, PATTERN) for name in texts}, pattern)

    @cached_property
    def _json_keys(self) -> tuple[str, set[str]]:
        """A pattern for a numeric key under its name, and the tables in which it may be."""
        values = [value for value in self._keys if value.isalnum()]
        stems = sorted(
            s for s, ids in self._names.items() if s.isalnum() and ids & self._anchor_ids
        )
        if not (values and stems):
            return "", set()
        field, value = "|".join(stems), "|".join(values)
        nested = r"""["'] *: *\{[^{}]*["']"""  # as in "user": {"id": 7}
        pattern = rf"""(?i)["'](?:{field})(?:[_ -]?|{nested})id["'] *: *["']?(?:{value})["',\s}}]"""
        stored = (table for table in self.id_map.tables.values() if table.stores_rows)
        return pattern, self.searcher.matching(self.id_map, stored, pattern)

    @cached_property
    def _anchor_ids(self) -> set[str]:
        """The identities of the anchor's own keys."""
        anchor = self.id_map.anchor_table
        keys = (h for h in anchor.owners if naming.is_own_key(h.column, anchor) and not h.also)
        return {holder.identity for holder in keys}

    @cached_property
    def _keys(self) -> list[str]:
        return sorted(value for each in self._anchor_ids for value in self.values.get(each, ()))

    def _met(self, build: Builder, tests: Mapping[str, exp.Expr], pattern: str = "") -> str:
        """The columns whose test some row meets, other than the rows that go anyway."""
        spared = {name: exp.and_(test, build.is_spared(name)) for name, test in tests.items()}
        values = self.values | {PATTERN: [pattern]}
        return ", ".join(build.counts(self.searcher.data, spared, values))

    def _identities(self, table: Table, name: str) -> list[str]:
        """Those that a column could hold, by its name."""
        if (table.key, name) in self.linked:
            return []
        if naming.is_own_key(name, table):
            return [each for source, each in self._own_keys if naming.is_copy_of(table, source)]
        found = set(self._names.get(naming.stem(name), ()))
        if naming.may_refer_to_person(name, self.id_map.anchor_table, self.id_map.tables.values()):
            found |= self._anchor_ids
        if naming.is_key_like(name) or len(naming.words(name)) == 1:
            for source, identity in self._own_keys:
                if source.key != table.key and naming.names_table(name, source):
                    found.add(identity)
        return sorted(found)

    @cached_property
    def _own_keys(self) -> list[tuple[Table, str]]:
        return [
            (table, holder.identity)
            for table in self.id_map.tables.values()
            for holder in table.owners
            if holder.resolved and naming.is_own_key(holder.column, table) and not holder.also
        ]

    @cached_property
    def _names(self) -> dict[str, set[str]]:
        """Identities by the names that their columns go by, without `id` and the like."""
        names: dict[str, set[str]] = {}
        for table in self.id_map.tables.values():
            for holder in (each for each in table.owners if not each.where):
                name = naming.stem(holder.column)
                if not name and holder.resolved:
                    name = "".join(naming.words(table.relation.name)[-1:])
                if name:
                    names.setdefault(name, set()).add(holder.identity)
        return names

    @cached_property
    def _is_common(self) -> bool:
        return any(map(is_common_word, self.values[self.id_map.subject]))


def _says_more(masked: str, keys: Collection[str]) -> bool:
    """Whether a payload has text, a personal field or the subject's key, beside what is masked."""
    try:
        fields = list(_fields(json.loads(masked), ""))
    except (ValueError, RecursionError):
        return True  # a struct, or JSON that is cut short
    own = {key for key, value in fields if isinstance(value, str) and ERASED in value}
    return any(
        (value not in (None, "") and (isinstance(value, str) or naming.is_personal(key)))
        or (naming.is_key_like(key) and str(value) in keys)
        for key, value in fields
        if key not in own
    )


def _fields(value: object, key: str) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _fields(inner, f"{key}.{name}")
    elif isinstance(value, list):
        for inner in value:
            yield from _fields(inner, key)
    else:
        yield key, value
