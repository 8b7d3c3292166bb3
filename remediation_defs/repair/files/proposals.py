"""The edits that one consumer needs, or what stands in their way. Nothing here is proved yet."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from remediation_defs.model.edit import Edit
from remediation_defs.model.relation import Relation
from remediation_defs.repair.draft import Repair
from remediation_defs.repair.files.placing import place
from remediation_defs.repair.files.scan import FileConsumer, Query, RepoFiles, Scan
from remediation_defs.repair.files.statements import is_cte, name_parts, without_comments
from remediation_defs.repair.files.traced import HOLE, Mode, Traced
from remediation_defs.repair.files.unbound import unbound_mentions
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.repair.search import SqlRepair, sql_repairs
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import Binding
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.schemas import Schemas

_TABLE = re.compile(rf"(?i)\b(?:from|join|into|update)\s+([\w.\"`{HOLE}-]+)")
_Ways = Iterator[tuple[Reason, tuple[Edit, ...] | None]]  # rewrites of a query, with their reason


class Method(NamedTuple):
    name: str
    cast: bool = False  # retyped columns are cast back to today's type
    aliased: bool = False  # the names in whole queries stay, and their tables get aliases


METHODS = (
    Method("plain"),
    Method("aliased", aliased=True),
    Method("cast", cast=True),
    Method("cast and aliased", cast=True, aliased=True),
)


@dataclass
class Proposal:
    cast: bool = False
    reads: set[Relation] = field(default_factory=set)
    edits: set[Edit] = field(default_factory=set)
    holds: list[Hold] = field(default_factory=list)
    reasons: set[Reason] = field(default_factory=set)  # of its edits
    relevant: set[int] = field(default_factory=set)  # the queries that read a watched relation
    retyped: set[int] = field(default_factory=set)  # and those that only rows can clear
    edited: set[int] = field(default_factory=set)  # those that have edits of their own
    migrated: set[int] = field(default_factory=set)  # those that already use the new names
    skipped: set[int] = field(default_factory=set)  # unreadable, but renamed through other fields


def propose(
    consumer: FileConsumer, scan: Scan, repo: RepoFiles, method: Method, fixed: Collection[int]
) -> Proposal:
    """`fixed` are statements that are known to be written for the change."""
    proposal = Proposal(method.cast, set(consumer.reads), holds=list(consumer.holds))
    for number, query in enumerate(consumer.queries):
        text, code = query.sql.text, without_comments(query.sql.text)
        if not (repo.table_words.search(code) or HOLE in code):
            continue
        repairs = sql_repairs(text, repo.schemas, cast=method.cast, nameless=query.nameless)
        repair = next(repairs)
        if repair.reason is Reason.UNREADABLE_SQL and _only_borrows(query, code, repo):
            proposal.skipped.add(number)
            continue
        if HOLE in code or repair.reason is Reason.UNREADABLE_SQL:
            proposal.reads |= repo.mentioned(code)
            proposal.holds += _unbound(query, code, consumer, repo)
            continue
        if migrated := _migrated(text, repo.schemas) or (
            repair.reads & repo.watched if number in fixed else None
        ):
            proposal.reads |= migrated
            proposal.migrated.add(number)
            continue
        proposal.holds += _lookalikes(query, code, repo)
        if reads := repair.reads & repo.watched:
            proposal.reads |= reads
            proposal.relevant.add(number)
            proposal.retyped |= {number} if repair.retyped else set()
            ways = _ways(query, repair, repairs, aliased=method.aliased)
            placed = _placed(query.sql, repair, ways, scan, repo)
            proposal.holds += [placed.hold] if placed.hold else _drifted(placed.edits, scan, repo)
            if placed.edits:
                proposal.edits.update(placed.edits)
                proposal.reasons.add(placed.reason)
                proposal.edited.add(number)
    for query in consumer.queries:
        proposal.holds += unbound_mentions(query, consumer, repo)
    return proposal


def _migrated(text: str, schemas: Schemas) -> set[Relation]:
    """The changed tables that it reads, if it knows them by their new names alone."""
    moves = (diff.moved_to for diff in schemas.diffs.values() if diff.moved_to)
    if not word_pattern([*schemas.new_names, *moves]).search(text):
        return set()
    today, after = bind(text, schemas), bind(text, schemas, after=True)
    # A name that means something today would be captured, not migrated.
    bound = {use.token for use in today.uses if use.token}
    new = {use.token for use in after.uses if use.field.name in schemas.new_names}
    return set() if _renamed(today, schemas) or bound & new else _renamed(after, schemas)


def _renamed(binding: Binding, schemas: Schemas) -> set[Relation]:
    reads, origins = {read.key for read in binding.reads}, binding.origins
    return {
        key
        for key, diff in schemas.diffs.items()
        if (diff.moved_to and key in reads) or any((key, old) in origins for old in diff.renamed)
    }


def _only_borrows(query: Query, code: str, repo: RepoFiles) -> bool:
    """Whether it meets the change only through fields that keep their names and types."""
    origins = [query.sql.origins[match.start()] for match in repo.old_words.finditer(code)]
    retypes = any(diff.retyped for diff in repo.schemas.diffs.values())
    borrowed = all(origin and origin.mode is Mode.BORROWED for origin in origins)
    return query.fragment and borrowed and HOLE not in code and not (retypes and origins)


def _placed(sql: Traced, best: SqlRepair, ways: _Ways, scan: Scan, repo: RepoFiles) -> Repair:
    """The first way to repair a query whose edits all have a place in the files, or a hold."""
    mention = repo.old_words.search(without_comments(sql.text))

    def held(reason: Reason, detail: str) -> Repair:
        spot = sql.spot(best.offset or (mention.start() if mention else 0))
        return Repair(reason, repo.hold(reason, detail, spot))

    if best.rewrites is None:
        dropped = best.reason is Reason.USED_IN_LOGIC
        detail = "It uses a column that goes." if dropped else "No edit keeps its meaning."
        return held(best.reason, detail)
    returned = re.search(r"(?is)\breturning\b(.*)", sql.text)
    if returned and best.rewrites and ("*" in returned[1] or repo.old_words.search(returned[1])):
        return held(Reason.EXPORTED_NAME, "RETURNING would give a new name.")
    for reason, rewrites in ways:
        if (edits := place(sql, rewrites or (), scan, repo)) is not None:
            return Repair(reason, edits=tuple(sorted(edits)))
    path = (sql.spot() or ("", 0))[0]
    has_liquid = path.endswith("lkml") and "{%" in repo.texts.get(path, "")
    hidden = has_liquid and mention and sql.origins[mention.start()] is None
    detail = "The name is put together, or has another use for which it must stay."
    return held(Reason.LIQUID_REFERENCE if hidden else Reason.NO_SAFE_EDIT, detail)


def _drifted(edits: Iterable[Edit], scan: Scan, repo: RepoFiles) -> list[Hold]:
    copies = (scan.drifted_mirrors.get((edit.path, edit.start)) for edit in edits)
    detail = "This copy of an edited list or mapping differs from it."
    return [repo.hold(Reason.TWIN_DIFFERS, detail, spot) for spot in copies if spot]


def _ways(query: Query, best: SqlRepair, others: Iterator[SqlRepair], *, aliased: bool) -> _Ways:
    """Where a name cannot be edited in place, the table can be made to look as it did."""
    if not (aliased and best.rewrites):
        yield best.reason, best.rewrites
    # The last alias only wraps the table's name, so it is the likeliest to have a place.
    aliases = [] if query.fragment else [each for each in (best, *others) if each.aliased]
    if aliases:
        yield Reason.READ_ALIASED, aliases[-1].rewrites
    yield best.reason, best.rewrites


def _unbound(query: Query, code: str, consumer: FileConsumer, repo: RepoFiles) -> Iterator[Hold]:
    """SQL that is incomplete or does not parse is held if it could touch the change."""
    tables = repo.mentioned(code) & repo.changed
    column = repo.old_words.search(code)
    if HOLE in code:
        hidden = any(HOLE in name.rpartition(".")[2] for name in _TABLE.findall(code))
        hidden = hidden or not _TABLE.search(code)
        if tables or (hidden and (column or consumer.reads & repo.changed)):
            reason = Reason.LIQUID_REFERENCE if consumer.kind == "lookml" else Reason.DYNAMIC_CODE
            detail = "Part of its SQL is only known when it runs."
            yield repo.hold(reason, detail, query.sql.spot(code.index(HOLE)))
    elif tables and (column or not query.fragment):
        problem = bind(query.sql.text, repo.schemas).problem
        spot = query.sql.spot(column.start() if column else 0)
        yield repo.hold(Reason.UNREADABLE_SQL, f"Its SQL does not parse: {problem}", spot)


def _lookalikes(query: Query, code: str, repo: RepoFiles) -> Iterator[Hold]:
    """A table that the warehouse lacks, but that may be the changed one on its connection."""
    for match in _TABLE.finditer(code):
        parts = name_parts(re.sub(r"[`-]", "", match[1]))
        if not parts or is_cte(match[1], code) or repo.find(parts):
            continue
        for key in sorted(repo.changed):
            same = [key.schema.lower(), key.name.lower()][-len(parts) :] == parts[-2:]
            star = re.search(r"(?i)(?:select|distinct|,|\.)\s*\*", code)
            moved = repo.schemas.diffs[key].moved_to
            if same and (star or moved or repo.old_words.search(code)):
                detail = f"{match[1]} may be {key}, depending on the connection."
                yield repo.hold(Reason.UNKNOWN_TABLE, detail, query.sql.spot(match.start(1)))
