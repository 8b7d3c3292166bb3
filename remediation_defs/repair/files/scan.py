"""What a tool's scanner is given, and what it adds to a scan: consumers and their SQL."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property

from remediation_defs.model.consumer import Consumer
from remediation_defs.model.relation import Relation
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.repair.context import RepairContext
from remediation_defs.repair.draft import Upstream
from remediation_defs.repair.errors import held_on_error
from remediation_defs.repair.files.traced import HOLE, Mode, Spot, Traced
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.schemas import Schemas
from resources.catalog.urns import name_matches


@dataclass(frozen=True)
class Query:
    """One statement that a consumer runs, or one that stands for its use of a column."""

    sql: Traced
    fragment: bool = False  # made around an expression, and only run if the change touches it
    inlined: tuple[tuple[str, str], ...] = ()  # stand-in table names, and the SQL to run for them
    nameless: bool = False  # nothing reads the names that the engine makes up for its outputs
    label: str = ""  # what it is the SQL of, such as a field, if that is the same in every version

    @property
    def content(self) -> object:
        """What is run, wherever it is written."""
        return (self.sql.text, self.inlined)


@dataclass
class FileConsumer:
    """One consumer, repaired as a whole or not at all."""

    kind: str
    path: str
    name: str
    queries: list[Query] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)  # keys of the consumers that it is built on
    reads: set[Relation] = field(default_factory=set)  # besides those that its queries name
    files: set[str] = field(default_factory=set)  # besides those that its queries are written in
    known_as: list[Consumer] = field(default_factory=list)  # the catalog's copies
    surroundings: str = ""  # a digest of its code outside the SQL, which cannot be compared
    number: int = 1  # among the consumers of this name in this file

    @property
    def key(self) -> str:
        return f"{self.path}#{self.name}" + (f"#{self.number}" if self.number > 1 else "")

    def held_on_error(self) -> AbstractContextManager[None]:
        """For a scanner to read this consumer in."""
        return held_on_error(self.holds.append)

    @cached_property
    def own_text(self) -> set[Spot]:
        origins = (o for query in self.queries for o in query.sql.origins if o)
        return {(o.path, o.start) for o in origins if o.mode is not Mode.BORROWED}

    @property
    def paths(self) -> set[str]:
        written = {path for query in self.queries for path, _ in query.sql.spots}
        return {self.path, *self.files, *written}


@dataclass(frozen=True)
class Slot:
    """Text that is only implied. Edited, it is written out between `opening` and `closing`."""

    spot: Spot
    opening: str
    text: str
    closing: str


@dataclass
class Scan:
    consumers: list[FileConsumer] = field(default_factory=list)
    pinned: set[Spot] = field(default_factory=set)  # text that has another use, and must stay
    mirrors: dict[Spot, list[Traced]] = field(default_factory=dict)  # names to rename with this one
    # Names whose mirrored list has drifted apart from theirs, and where that list is.
    drifted_mirrors: dict[Spot, Spot] = field(default_factory=dict)
    claimed: set[str] = field(default_factory=set)  # files that are part of some consumer
    blind_spots: list[str] = field(default_factory=list)


class Unreadable(Exception):
    """A file does not parse."""

    def __init__(self, problem: str, offset: int = 0) -> None:
        super().__init__(problem)
        self.offset = offset


Scanner = Callable[["RepoFiles", Scan], None]


@dataclass(frozen=True)
class RepoFiles:
    """One repository's files, and what is known of the change.

    Names are recognised in their old and new form, so a patched file reads like its original.
    """

    repository: RepositorySettings
    texts: Mapping[str, str]
    context: RepairContext
    upstream: Upstream
    scanners: Sequence[Scanner]
    # Files that had a consumer when first planned on are read, whatever they mention now.
    first_paths: frozenset[str] = frozenset()
    # A scanner adds these, by the path that their origins carry.
    slots: dict[str, Slot] = field(default_factory=dict)

    def scan(self) -> Scan:
        scan = Scan()
        for scanner in self.scanners:
            scanner(self, scan)
        _number_namesakes(scan.consumers)
        return scan

    def with_texts(self, texts: Mapping[str, str]) -> "RepoFiles":
        return replace(self, texts=texts, slots={})

    def id_of(self, key: str) -> str:
        return f"{self.repository.name}:{key}"

    def locate(self, spot: Spot) -> tuple[str, int]:
        """The file and the line."""
        path, offset = self.slots[spot[0]].spot if spot[0] in self.slots else spot
        return path, len(line_starts(self.texts.get(path, "")[:offset]))

    def hold(self, reason: Reason, detail: str, spot: Spot | None) -> Hold:
        return Hold(reason, detail, *self.locate(spot)) if spot else Hold(reason, detail)

    @cached_property
    def schemas(self) -> Schemas:
        return self.context.warehouse.schemas(self.upstream)

    def paths(self, folders: Sequence[str], *endings: str) -> list[str]:
        paths = (path for path in sorted(self.texts) if path.lower().endswith(endings))
        return [path for path in paths if any(inside(path, folder) for folder in folders)]

    @cached_property
    def watched(self) -> frozenset[Relation]:
        return frozenset({*self.upstream.builders, *self.upstream.held, *self.changed})

    @cached_property
    def changed(self) -> frozenset[Relation]:
        return frozenset(key for key, diff in self.schemas.diffs.items() if diff)

    @cached_property
    def table_words(self) -> re.Pattern[str]:
        moved = (diff.moved_to for diff in self.schemas.diffs.values() if diff.moved_to)
        return word_pattern([*(key.name for key in self.watched), *moved])

    @cached_property
    def old_words(self) -> re.Pattern[str]:
        return word_pattern(self.schemas.old_names)

    @cached_property
    def column_words(self) -> re.Pattern[str]:
        return word_pattern(self.schemas.old_names | self.schemas.new_names)

    def mentioned(self, text: str) -> set[Relation]:
        """The watched relations whose name is in this text, unless under another schema's."""
        found = set()
        for match in self.table_words.finditer(text):
            before = re.search(rf'(?<![\w{HOLE}])(\w+)["`]?\.["`]?$', text[: match.start()][-200:])
            for key in self.watched:
                ours = not before or before[1].lower() in (key.schema.lower(), key.database.lower())
                if ours and key.name.lower() == match[0].lower():
                    found.add(key)
        return found

    def find(self, parts: Sequence[str]) -> Relation | None:
        return self.schemas.find(parts) or self.schemas.find(parts, after=True)

    def column_names(self, key: Relation) -> set[str]:
        diff = self.schemas.diffs.get(key)
        columns = (*diff.columns, *diff.columns_after) if diff else ()
        return {column.name.lower() for column in columns}

    def lineage(self, consumer: Consumer) -> set[Relation]:
        """The watched relations that the catalog says this consumer reads."""
        reached, impact = self.upstream.builders, self.context.impact
        urns = [u for c in impact.consumers if c.id in consumer.upstreams for u in c.urns]
        direct = consumer.hops <= 1 or not consumer.upstreams
        urns += [*consumer.upstreams, *(impact.roots if direct else ())]
        return {
            key
            for key in self.watched
            if reached.get(key) in consumer.upstreams
            or any(name_matches(urn, f"{key.schema}.{key.name}") for urn in urns)
        }

    def unreadable(self, kind: str, path: str, error: Unreadable) -> list[FileConsumer]:
        """A held consumer for a file that does not parse, if it mentions the table or column."""
        text = self.texts[path]
        reads = self.mentioned(text)
        if not (reads or self.old_words.search(text)):
            return []
        hold = self.hold(
            Reason.UNREADABLE_FILE, f"It cannot be read: {error}", (path, error.offset)
        )
        return [FileConsumer(kind, path, stem(path), holds=[hold], reads=reads)]


def _number_namesakes(consumers: list[FileConsumer]) -> None:
    """Makes the keys unique. What is built on a shared name is built on all that bear it."""
    namesakes: dict[str, list[FileConsumer]] = {}
    for consumer in consumers:
        group = namesakes.setdefault(consumer.key, [])
        group.append(consumer)
        consumer.number = len(group)
    for consumer in consumers:
        consumer.needs += [
            each.key for need in consumer.needs for each in namesakes.get(need, [])[1:]
        ]


def inside(path: str, folder: str) -> bool:
    folder = folder.removeprefix("./").strip("/")
    return folder in ("", ".") or f"{path}/".startswith(f"{folder}/")


def stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".")[0] or path


def nearness(first: Sequence[str], second: Sequence[str]) -> int:
    """The length of the start that two paths share."""
    pairs = list(zip(first, second, strict=False))
    return next((number for number, (a, b) in enumerate(pairs) if a != b), len(pairs))


def line_starts(text: str) -> list[int]:
    return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", text))]


def offset_of_line(text: str, line: int) -> int:
    return line_starts(text)[: max(line, 1)][-1]
