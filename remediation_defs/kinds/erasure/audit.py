"""A second opinion on the rehearsal, which uses none of the script's conditions.

Before the script runs, this walks from the subject's rows of the anchor along the links, row by
row, and notes which rows other people have a part in. Afterwards it takes the rows that really
went from the difference between two copies of each table.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress, permutations

from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.identifier_map import (
    Form,
    IdentifierColumn,
    IdentifierMap,
    Identifiers,
    Link,
    Table,
)
from remediation_defs.kinds.erasure.queries import SEPARATOR, Builder
from remediation_defs.kinds.erasure.sandbox_copy import SandboxCopy
from remediation_defs.kinds.erasure.search import rows
from remediation_defs.kinds.erasure.subject import is_address, is_loose, is_phone, is_same
from remediation_defs.model.values import digest_of

_TAIL = 7  # the digits that every spelling of a phone number ends with
_Key = tuple[str, ...]
_Values = tuple[str | None, ...]  # a whole row, as text
_Reason = tuple[tuple[str, _Values], str]  # a table's row, and why it is not the subject's alone


@dataclass(frozen=True)
class _Row:
    """Every column as text, and what the links compute from them."""

    values: _Values
    named: Mapping[str, str | None]  # by column, or by the SQL of a computed key
    meets: Collection[tuple[str, ...]]  # the filters that it passes

    def key(self, names: Iterable[str], sql: str = "") -> _Key | None:
        first, *rest = names
        parts = [self.named[name] for name in (sql or first, *rest)]
        return None if None in parts else tuple(_plain(part or "") for part in parts)

    def as_child(self, link: Link) -> _Key | None:
        return self.key(link.child_columns) if link.child_filter in self.meets else None

    def as_parent(self, link: Link) -> _Key | None:
        passes = link.parent_filter in self.meets
        return self.key(link.parent_columns, link.parent_sql) if passes else None


class Audit:
    def __init__(self, copy: SandboxCopy, id_map: IdentifierMap, values: Identifiers) -> None:
        """The script has not yet run on `copy`."""
        self._copy, self._id_map, self._values = copy, id_map, values
        self._tables, self._anchor = id_map.tables, id_map.anchor[0]
        self._links = [link for link in id_map.links if self._is_to_a_key(link)]
        self._own: dict[str, dict[_Values, _Row]] = defaultdict(dict)
        self._walk()
        self._shared = dict(self._with_other_people())
        # Whoever approved a plan of version 1 has already judged what only a name suggests.
        if id_map.version > 1:
            self._shared = dict(self._possibly_other_peoples()) | self._shared

    def accept_named_rows(self) -> None:
        """For plans of version 1, whose approver agreed to delete the rows that the search found.

        A row that names the subject in a role, such as its referrer, is still someone else's.
        """
        for table in self._tables.values():
            for holder in (each for each in table.mentions if not each.via):
                is_role = naming.is_role(holder.column, self._tables[self._anchor])
                if table.stores_rows and not is_role:
                    self._add(table.key, self._holding(table, holder))

    def keep_copies(self, tables: Iterable[Table]) -> None:
        for table in tables:
            kept, current = self._names(table)
            sql = f"CREATE TABLE {kept} AS SELECT * FROM {current}"
            self._copy.query(sql, database=table.relation.database)

    def objection(self, table: Table) -> str:
        """Why the rows that went, or were anonymised, were not all the subject's alone."""
        own, gone = self._own[table.key], list(self._gone(table))
        if untraced := [row for row in gone if row not in own]:
            return (
                f"The script would take {rows(len(untraced))} that cannot be traced to the subject."
            )
        reasons = [why for row in gone if (why := self._shared.get((table.key, row)))]
        return f"The script would take {rows(len(reasons))} that {min(reasons)}." if reasons else ""

    def _names(self, table: Table) -> tuple[str, str]:
        """Of the table's rows as they were before the script, and of the table itself."""
        kept = replace(table.relation, name=f"before_{digest_of(table.key)[:16]}")
        return self._copy.locate(kept), self._copy.locate(table.relation)

    def _gone(self, table: Table) -> Iterator[_Values]:
        """The rows that were there before and are not now, but for those that were only masked."""
        build, database = Builder(self._id_map, table), table.relation.database
        texts = ", ".join(build.sql(build.text(name)) for name in table.columns)
        kept, current = self._names(table)
        before, after = f"SELECT {texts} FROM {kept}", f"SELECT {texts} FROM {current}"
        lost = self._copy.query(f"{before} EXCEPT ALL {after}", database=database)
        gained = self._copy.query(f"{after} EXCEPT ALL {before}", database=database)
        self._copy.query(f"DROP TABLE {kept}", database=database)
        steady = [name not in table.masked - set(table.cleared) for name in table.columns]
        masked = Counter(tuple(compress(row, steady)) for row in gained)
        own = self._own[table.key]
        for row in sorted(map(tuple, lost), key=lambda each: each in own):
            masked[rest := tuple(compress(row, steady))] -= 1
            if masked[rest] < 0:
                yield row

    def _is_to_a_key(self, link: Link) -> bool:
        child, parent = self._tables[link.child], self._tables[link.parent]
        is_key = link.parent_sql or any(h.column == link.parent_key for h in parent.claims)
        return child.is_stored and parent.is_stored and bool(is_key) and not link.child_sql

    def _gives_ownership(self, link: Link) -> bool:
        claims = self._tables[link.child].leading
        is_claim = any(holder.column == link.child_key for holder in claims)
        return is_claim and not link.doubt and link.child != self._anchor

    def _walk(self) -> None:
        links = list(filter(self._gives_ownership, self._links))
        for table in (each for each in self._tables.values() if each.stores_rows or each.source):
            linked = {link.child_key for link in links if link.child == table.key}
            for holder in table.leading:
                is_subject = holder.identity == self._id_map.subject and not holder.where
                # Without SQL to follow, a stored copy has only the value itself to go by.
                if is_subject or (table.form is Form.HISTORY and holder.column not in linked):
                    self._add(table.key, self._holding(table, holder))
        seen: dict[Link, int] = {}
        while due := [k for k in links if seen.get(k) != len(self._own[k.parent])]:
            for link in due:
                seen[link] = len(self._own[link.parent])
                self._add(link.child, self._children(link, self._keys_of_subject(link)))

    def _own_keys(self, link: Link) -> set[_Key]:
        return {key for row in self._own[link.parent].values() if (key := row.as_parent(link))}

    def _keys_of_subject(self, link: Link) -> set[_Key]:
        """Those that no other row of the parent has. A row that has gone leaves its key behind."""
        keys = self._own_keys(link)
        for holder in self._tables[link.child].leading:
            if holder.columns == link.child_columns:
                keys |= self._remembered(holder)
        return keys - self._keys_of_others(link, keys)

    def _keys_of_others(self, link: Link, keys: Collection[_Key]) -> set[_Key]:
        parent, own = self._tables[link.parent], self._own[link.parent]
        found = self._fetch(parent, link.parent_key, keys, link.parent_sql)
        return {key for row in found if row.values not in own and (key := row.as_parent(link))}

    def _children(self, link: Link, keys: Collection[_Key]) -> list[_Row]:
        found = self._fetch(self._tables[link.child], link.child_key, keys)
        return [row for row in found if row.as_child(link) in keys]

    def _with_other_people(self) -> Iterator[_Reason]:
        for table, traced in list(self._own.items()):
            for row in self._of_other_people(table, list(traced.values())):
                yield (table, row.values), "someone else's key is in too"
        for link in self._links:
            parent, child = self._tables[link.parent], self._tables[link.child]
            is_own_key = any(h.resolved and h.column == link.parent_key for h in parent.claims)
            if link.parent == self._anchor or not is_own_key:
                continue
            children = self._children(link, self._own_keys(link))
            if link.child == self._anchor:
                others = [r for r in children if r.values not in self._own[self._anchor]]
            elif self._gives_ownership(link):
                others = self._of_other_people(link.child, children)
            else:
                continue
            used = {row.as_child(link) for row in others}
            for row in (r for r in self._own[link.parent].values() if r.as_parent(link) in used):
                yield (link.parent, row.values), f"someone else refers to, in {child.name}"

    def _possibly_other_peoples(self) -> Iterator[_Reason]:
        for key, traced in list(self._own.items()):
            table, found = self._tables[key], list(traced.values())
            if key == self._anchor:
                doubts = list(self._sharing_the_subject(table, found))
            elif table.form is not Form.HISTORY:
                doubts = [*self._in_a_role(table, found), *self._naming_others(table, found)]
            else:
                continue
            yield from (((key, row.values), why) for row, why in doubts)

    def _sharing_the_subject(self, anchor: Table, found: list[_Row]) -> Iterator[tuple[_Row, str]]:
        """A family may share one address. Two accounts under one name are one person's."""
        keys = [name for name in anchor.columns if naming.is_own_key(name, anchor)]
        subject = [self._id_map.anchor[1]]
        for name in filter(naming.is_given_name, anchor.columns):
            for one, other in permutations(found, 2):
                if (
                    one.key(subject) == other.key(subject)
                    and (not keys or one.key(keys) != other.key(keys))
                    and _are_different_names(one.named[name], other.named[name])
                ):
                    yield one, f"may be different people's, since their {name} differs"

    def _in_a_role(self, table: Table, found: list[_Row]) -> Iterator[tuple[_Row, str]]:
        anchor = self._tables[self._anchor]
        for link in self._to_owner(table.key):
            is_settled = link.type_column or link.evidence == "erasure.links"
            if not is_settled and naming.may_be_role(link.child_key, table, anchor):
                why = f"may only name the subject in a role, as {link.child_key}"
                yield from ((row, why) for row in found if row.as_child(link))

    def _naming_others(self, table: Table, found: list[_Row]) -> Iterator[tuple[_Row, str]]:
        """A reply under the subject's post is its author's, though no link may say so."""
        anchor = self._tables[self._anchor]
        if any(holder.via in ("", self._anchor) for holder in table.leading):
            return
        keys = [name for name in anchor.columns if naming.is_own_key(name, anchor)]
        linked = {n for k in self._id_map.links if k.child == table.key for n in k.child_columns}
        for name in (each for each in table.columns if each not in linked):
            if naming.is_role(name, anchor) or naming.records_own_address(name, table):
                continue
            is_person = naming.may_refer_to_person(name, anchor, self._tables.values())
            values = {
                key for row in found if (key := row.key([name])) and (is_person or is_loose(key[0]))
            }
            for target in (self._id_map.anchor[1], *(keys if is_person else ())):
                own = {row.key([target]) for row in self._own[self._anchor].values()}
                theirs = {row.key([target]) for row in self._fetch(anchor, target, values)} - own
                why = f"may be someone else's, whom {name} names"
                yield from ((row, why) for row in found if row.key([name]) in theirs)

    def _of_other_people(self, key: str, found: list[_Row]) -> list[_Row]:
        """The rows that a link gives to another person in the anchor."""
        others = []
        for link in () if self._tables[key].form is Form.HISTORY else self._to_owner(key):
            theirs = self._keys_of_others(link, {k for r in found if (k := r.as_child(link))})
            theirs -= self._own_keys(link)
            others += [row for row in found if row.as_child(link) in theirs]
        return others

    def _to_owner(self, key: str) -> Iterator[Link]:
        """The links that give a table's rows straight to a person in the anchor."""
        direct = (k for k in self._links if (k.child, k.parent) == (key, self._anchor))
        return filter(self._gives_ownership, direct)

    def _remembered(self, holder: IdentifierColumn) -> set[_Key]:
        known = self._values.get(holder.identity, ())
        return {tuple(map(_plain, value.split(chr(SEPARATOR)))) for value in known}

    def _holding(self, table: Table, holder: IdentifierColumn) -> list[_Row]:
        keys = self._remembered(holder)
        found = [r for r in self._fetch(table, holder.column, keys) if holder.where in r.meets]
        phones = [key[0] for key in keys if is_phone(key[0]) and not holder.also]
        return [
            row
            for row in found
            if row.key(holder.columns) in keys
            or any(is_same(row.named[holder.column] or "", phone) for phone in phones)
        ]

    def _add(self, key: str, found: Iterable[_Row]) -> None:
        self._own[key].update((row.values, row) for row in found)

    def _fetch(self, table: Table, name: str, keys: Collection[_Key], sql: str = "") -> list[_Row]:
        """Every row whose value is anything like one of these. The caller compares them."""
        if not keys:
            return []
        build = Builder(self._id_map, table)
        below = [link for link in self._links if link.child == table.key]
        above = [link for link in self._links if link.parent == table.key]
        computed = sorted({link.parent_sql for link in above} - {""})
        filters = sorted(
            {link.child_filter for link in below}
            | {link.parent_filter for link in above}
            | {(), *(holder.where for holder in table.holders)}
        )
        outputs = [*map(build.text, table.columns), *(build.key([""], each) for each in computed)]
        selected = ", ".join(map(build.sql, (*outputs, *map(build.meets, filters))))
        bare = f"REGEXP_REPLACE(LOWER({build.sql(build.key([name], sql))}), '[^a-z0-9]', '', 'g')"
        wanted = {form for key in keys for form in _bare(key[0])}
        tails = {key[0][-_TAIL:] for key in keys if is_phone(key[0])}
        source = self._copy.locate(table.relation)
        query = f"SELECT {selected} FROM {source} WHERE {bare} = ANY(CAST($1 AS TEXT[]))"
        query += f" OR RIGHT({bare}, {_TAIL}) = ANY(CAST($1 AS TEXT[]))" if tails else ""
        found = self._copy.query(query, [sorted(wanted | tails)], database=table.relation.database)
        return [
            _Row(
                values=tuple(row[: len(table.columns)]),
                named=dict(zip((*table.columns, *computed), row, strict=False)),
                meets={f for f, passes in zip(filters, row[len(outputs) :], strict=True) if passes},
            )
            for row in found
        ]


def _are_different_names(one: str | None, other: str | None) -> bool:
    """`A. Quill`, `ann` and `Annie Quill` may be one person."""
    first = (re.findall(r"\w+", (name or "").casefold())[:1] for name in (one, other))
    shorter, longer = sorted(("".join(each) for each in first), key=len)
    return not longer.startswith(shorter)


def _plain(value: str) -> str:
    if is_phone(value):
        return "+" + "".join(filter(str.isdigit, value))
    if is_address(value):
        return "".join(unicodedata.normalize("NFC", value).lower().split())
    return value


def _bare(value: str) -> set[str]:
    forms = unicodedata.normalize("NFC", value), unicodedata.normalize("NFD", value)
    return {re.sub("[^a-z0-9]", "", each.lower()) for each in forms}
