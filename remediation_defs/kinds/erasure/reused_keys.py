"""Keys of the subject's that look unique, and that another table gives to a row of its own.

`CUST000007` is searched for in all text. If another region's customers are numbered in the same
way, a hit may be about someone else, so it is no longer masked.
"""

from collections.abc import Collection, Iterator, Mapping

from sqlglot import exp

from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.identifier_map import (
    ColumnRef,
    IdentifierMap,
    Identifiers,
    Table,
    is_text,
)
from remediation_defs.kinds.erasure.queries import PATTERN, Builder, unless
from remediation_defs.kinds.erasure.search import Searcher, SearchResult
from remediation_defs.kinds.erasure.subject import is_distinctive, is_loose, is_random, near
from remediation_defs.kinds.erasure.unfollowed import Unfollowed


def find_reused_keys(
    searcher: Searcher, id_map: IdentifierMap, values: Identifiers, searched: SearchResult
) -> dict[str, str]:
    """By identity, the name of a table in which another row has the subject's value as its key."""
    found: dict[str, str] = {}
    for key, columns in searched.hits.items():
        table = id_map.tables[key]
        if not table.is_source:
            continue
        followed = {holder.column for holder in table.holders if holder.via or holder.resolved}
        for name in (n for n in columns if naming.is_own_key(n, table) and n not in followed):
            build = Builder(id_map, table)
            identities = _keys_that_may_recur(id_map, values, table)
            is_anothers = unless(_names_the_subject(build))
            tests = {each: exp.and_(build.holds(name, each), is_anothers) for each in identities}
            found |= dict.fromkeys(build.counts(searcher.data, tests, values), table.name)
    return found


def tables_with_reused_keys(
    searcher: Searcher,
    id_map: IdentifierMap,
    values: Identifiers,
    reused: Mapping[str, str],
    linked: Collection[ColumnRef],
) -> Iterator[Unfollowed]:
    """The tables that have such a key where no link says whose it is."""
    stored = [table for table in id_map.tables.values() if table.stores_rows]
    for identity, other in sorted(reused.items()):
        pattern = near(filter(is_distinctive, values[identity]))
        for key in sorted(searcher.matching(id_map, stored, pattern)):
            table = id_map.tables[key]
            build = Builder(id_map, table)
            names = [
                name
                for name, kind in table.columns.items()
                if is_text(kind)
                and not (table.holder(name) or (key, name) in linked)
                and not (naming.is_own_key(name, table) and table.name == other)
            ]
            tests = {n: exp.and_(build.contains(n, PATTERN), build.is_spared()) for n in names}
            if build.counts(searcher.data, tests, values | {PATTERN: [pattern]}):
                text = f"It has the subject's {identity}, which is also a key in {other}."
                yield Unfollowed(key, text, True)


def _keys_that_may_recur(id_map: IdentifierMap, values: Identifiers, table: Table) -> Iterator[str]:
    """A UUID recurs only in a copy of the anchor. Elsewhere it keys a row about the subject."""
    is_like_anchor = bool(table.spelled(id_map.anchor[1]))
    for identity in id_map.personal:
        own = values.get(identity, ())
        is_key = own and identity != id_map.subject and not any(map(is_loose, own))
        if is_key and (is_like_anchor or not all(map(is_random, own))):
            yield identity


def _names_the_subject(build: Builder) -> exp.Expr:
    id_map = build.id_map
    name = build.table.spelled(id_map.anchor[1])
    return build.holds(name, id_map.subject) if name else exp.false()
