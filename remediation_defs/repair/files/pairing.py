"""Which statement in a consumer's later version stands for which in its first."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations

from remediation_defs.repair.files.scan import Query, RepoFiles
from remediation_defs.repair.files.script_text import without_comments
from remediation_defs.repair.files.traced import HOLE
from remediation_defs.repair.files.trial import Write, full_text, sets_up, write_in
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import Binding
from remediation_defs.sql.names import word_pattern


class Version:
    """One version of a consumer's statements. They are known by their numbers."""

    def __init__(self, queries: Sequence[Query], repo: RepoFiles, *, after: bool) -> None:
        """`after` says whether it is read as written for the changed tables."""
        self.queries, self._repo = queries, repo
        self.bindings = [bind(query.sql.text, repo.schemas, after=after) for query in queries]
        self.writes = [write_in(query, repo.schemas, after=after) for query in queries]
        self._code = [without_comments(full_text(query)) for query in queries]

    def runs(self, number: int) -> bool:
        return self.bindings[number].form is not None and HOLE not in self._code[number]

    def meaning(self, number: int) -> Hashable:
        binding = self.bindings[number]
        return binding.form or binding.text, output_names(binding)

    def is_scratch(self, number: int) -> bool:
        """Whether it fills a temporary table that a later statement reads."""
        write = self.writes[number]
        if not (write and any(w and w.temporary and w.table == write.table for w in self.writes)):
            return False
        name = word_pattern([write.table[-1]])
        later = zip(self._code[number + 1 :], self.writes[number + 1 :], strict=True)
        return any(name.search(code) and not (w and w.table == write.table) for code, w in later)

    def sees(self, number: int, other: int) -> bool:
        """Whether a statement names the table that the other one writes."""
        write = self.writes[other]
        return bool(write and word_pattern([write.table[-1]]).search(self._code[number]))

    @cached_property
    def reached(self) -> set[int]:
        """Those that name a watched table, or a table that one of them writes."""
        found = {n for n, code in enumerate(self._code) if self._names_watched(n, code)}
        while tables := [write.table[-1] for n in found if (write := self.writes[n])]:
            names = word_pattern(tables)
            readers = {n for n, code in enumerate(self._code) if names.search(code)}
            if readers <= found:
                break
            found |= readers
        return found

    def script(self, numbers: set[int]) -> dict[int, Query]:
        """These statements, in order, with those that prepare for them."""
        return {
            number: query
            for number, query in enumerate(self.queries)
            if number in numbers
            or (self.runs(number) and (sets_up(query) or self.writes[number] is not None))
        }

    def _names_watched(self, number: int, code: str) -> bool:
        reads = {read.key for read in self.bindings[number].reads}
        unbound = self.queries[number].inlined or not self.runs(number)
        return bool(reads & self._repo.watched or (unbound and self._repo.mentioned(code)))


@dataclass
class Pairing:
    """Only the statements that the change reaches, in either version."""

    pairs: list[tuple[int, int]] = field(default_factory=list)
    gone: list[int] = field(default_factory=list)  # of the first version, with no successor
    added: list[int] = field(default_factory=list)  # of the later one, with nothing to compare


def pair_up(first: Version, later: Version, *, by_position: bool) -> Pairing:
    """`by_position` is for a swap, after which one statement may read just as another did."""
    pairing = Pairing()
    groups = defaultdict[Hashable, tuple[list[int], list[int]]](lambda: ([], []))
    for side, version in enumerate((first, later)):
        for number, (query, write) in enumerate(zip(version.queries, version.writes, strict=True)):
            if not version.is_scratch(number):
                groups[query.label, query.fragment, write and write.table][side].append(number)
    for old, new in groups.values():
        sample, number = (first, old[0]) if old else (later, new[0])
        writes = sample.writes[number] is not None
        if len(old) == len(new) and (by_position or writes or sample.queries[number].fragment):
            pairing.pairs += zip(old, new, strict=True)
        elif writes and old and new:
            # Written in other steps, a table has to hold the same rows once it is complete.
            ends = _completing(old, first.writes), _completing(new, later.writes)
            alike = len(ends[0]) == len(ends[1])
            pairing.pairs += zip(*ends, strict=True) if alike else [(old[-1], new[-1])]
        else:
            pairing.pairs += _take_matches(old, new, first, later)
            pairing.gone += [number for number in old if number in first.reached]
            pairing.added += [number for number in new if number in later.reached]
    pairing.pairs = [(a, b) for a, b in pairing.pairs if a in first.reached or b in later.reached]
    return pairing


def is_reordered(first: Version, pairing: Pairing) -> bool:
    """Today's rows may not show it, as when the write happens to alter nothing."""
    return any(
        first.sees(one, other) or first.sees(other, one)
        for (one, one_now), (other, other_now) in combinations(pairing.pairs, 2)
        if (one < other) != (one_now < other_now)
    )


def output_names(binding: Binding) -> tuple[str, ...]:
    return tuple(output.name for output in binding.outputs)


def _completing(numbers: list[int], writes: Sequence[Write | None]) -> list[int]:
    """The last write, and each after which the table is started afresh."""
    afresh = [bool((write := writes[number]) and write.clears) for number in numbers]
    following = zip(numbers, afresh, afresh[1:], strict=False)
    return [*(number for number, own, later in following if later and not own), numbers[-1]]


def _take_matches(
    old: list[int], new: list[int], first: Version, later: Version
) -> list[tuple[int, int]]:
    """Removes the pairs that it finds from both lists, the surest ones first."""
    likenesses: tuple[Callable[[Version, int], Hashable], ...] = (
        Version.meaning,
        lambda version, number: version.queries[number].content,
        lambda version, number: (output_names(version.bindings[number]), number in version.reached),
        lambda version, number: output_names(version.bindings[number]),
        lambda version, number: number in version.reached,
    )
    pairs = []
    for likeness in likenesses:
        for was in list(old):
            wanted = likeness(first, was)
            if (now := next((n for n in new if likeness(later, n) == wanted), None)) is not None:
                pairs.append((was, now))
                old.remove(was)
                new.remove(now)
    return pairs
