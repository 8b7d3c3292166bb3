"""The one interface of Airflow, LookML and plain SQL: `read(estate, reading)` adds readers."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from remediation_defs.model.consumer import Consumer
from remediation_defs.model.relation import Relation
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.model.stages import Impact
from remediation_defs.repair.context import RepairContext
from remediation_defs.repair.files.traced import Spot, Traced
from remediation_defs.repair.reasons import Reason
from remediation_defs.sql.names import word_pattern
from resources.catalog.urns import name_matches


@dataclass(frozen=True)
class Hold:
    reason: str
    detail: str
    spot: Spot | None = None


@dataclass(frozen=True)
class Query:
    """One statement that a reader runs, or one that stands for its use of a column."""

    sql: Traced
    fragment: bool = False  # made around an expression, and only run if the change touches it
    inlined: tuple[tuple[str, str], ...] = ()  # stand-in table names, and the SQL to run for them
    nameless: bool = False  # nothing reads the names that the engine makes up for its outputs


@dataclass
class FileConsumer:
    """One consumer, repaired as a whole or not at all."""

    kind: str
    path: str
    name: str
    queries: list[Query] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    needs: list[str] = field(default_factory=list)  # keys of the readers that it is built on
    reads: set[Relation] = field(default_factory=set)  # besides those that its queries name
    files: set[str] = field(default_factory=set)  # besides those that its queries are written in
    known_as: list[Consumer] = field(default_factory=list)  # the catalog's copies
    number: int = 1  # among the readers of this name in this file

    @property
    def key(self) -> str:
        return f"{self.path}#{self.name}" + (f"#{self.number}" if self.number > 1 else "")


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
    drifted_mirrors: dict[Spot, Spot] = field(
        default_factory=dict
    )  # names whose twin has drifted, and it
    slots: dict[str, Slot] = field(default_factory=dict)  # by the path that their origins carry
    claimed: set[str] = field(default_factory=set)  # files that are part of some reader
    blind_spots: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RepoFiles:
    """One repository's files, and what is known of the change.

    Names are recognised in their old and new form, so a patched file reads like its original.
    """

    repository: RepositorySettings
    texts: Mapping[str, str]
    context: RepairContext
    impact: Impact

    def paths(self, folders: Sequence[str], *endings: str) -> list[str]:
        paths = (path for path in sorted(self.texts) if path.lower().endswith(endings))
        return [path for path in paths if any(inside(path, folder) for folder in folders)]

    @cached_property
    def watched(self) -> frozenset[Relation]:
        return frozenset({*self.context.reached, *self.context.held, *self.changed})

    @cached_property
    def changed(self) -> frozenset[Relation]:
        return frozenset(key for key, diff in self.context.schemas.diffs.items() if diff)

    @cached_property
    def table_words(self) -> re.Pattern[str]:
        moved = (diff.moved_to for diff in self.context.schemas.diffs.values() if diff.moved_to)
        return word_pattern([*(key.name for key in self.watched), *moved])

    @cached_property
    def old_words(self) -> re.Pattern[str]:
        return word_pattern(self.context.schemas.old_names)

    @cached_property
    def column_words(self) -> re.Pattern[str]:
        return word_pattern(self.context.schemas.old_names | self.context.schemas.new_names)

    def mentioned(self, text: str) -> set[Relation]:
        """The watched relations whose name is in this text, unless under another schema's."""
        found = set()
        for match in self.table_words.finditer(text):
            before = re.search(r'(?<![\w\ue000])(\w+)["`]?\.["`]?$', text[: match.start()][-200:])
            for key in self.watched:
                owners = (key.schema.lower(), key.database.lower())
                if key.name.lower() == match[0].lower() and (
                    not before or before[1].lower() in owners
                ):
                    found.add(key)
        return found

    def find(self, parts: Sequence[str]) -> Relation | None:
        schemas = self.context.schemas
        return schemas.find(parts) or schemas.find(parts, after=True)

    def column_names(self, key: Relation) -> set[str]:
        diff = self.context.schemas.diffs.get(key)
        columns = (*diff.columns, *diff.columns_after) if diff else ()
        return {column.name.lower() for column in columns}

    def lineage(self, consumer: Consumer) -> set[Relation]:
        """The watched relations that the catalog says this consumer reads."""
        reached = self.context.reached
        urns = [u for c in self.impact.consumers if c.id in consumer.upstreams for u in c.urns]
        direct = consumer.hops <= 1 or not consumer.upstreams
        urns += [*consumer.upstreams, *(self.impact.roots if direct else ())]
        return {
            key
            for key in self.watched
            if reached.get(key) in consumer.upstreams
            or any(name_matches(urn, f"{key.schema}.{key.name}") for urn in urns)
        }

    def unreadable(self, kind: str, path: str, problem: str, offset: int = 0) -> list[FileConsumer]:
        """A held reader for a file that does not parse, if it mentions the table or column."""
        text = self.texts[path]
        reads = self.mentioned(text)
        if not (reads or self.old_words.search(text)):
            return []
        hold = Hold(Reason.UNREADABLE_FILE, f"It cannot be read: {problem}", (path, offset))
        return [FileConsumer(kind, path, stem(path), holds=[hold], reads=reads)]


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
