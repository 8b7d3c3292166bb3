"""Repairing one repository: propose edits, patch, read the patched files again, and prove."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

from remediation_defs.model.edit import Edit, apply_edits
from remediation_defs.model.patch import FilePatch, Splice
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.model.stages import Impact
from remediation_defs.model.values import digest_of
from remediation_defs.repair.context import RepairContext
from remediation_defs.repair.files import FileRepairs
from remediation_defs.repair.files.findings import Case, finding_of, reported
from remediation_defs.repair.files.loading import load_files, scan_repository
from remediation_defs.repair.files.proof import Evidence, prove
from remediation_defs.repair.files.proposals import propose
from remediation_defs.repair.files.scan import FileConsumer, Hold, Query, RepoFiles
from remediation_defs.repair.reasons import Reason
from resources.git.checkout import pin
from resources.services import Services


def repair_repository(
    services: Services, repository: RepositorySettings, impact: Impact, context: RepairContext
) -> FileRepairs:
    name = repository.name
    services.progress(f"Reading the DAGs, LookML and SQL files of {name}")
    commit = impact.commits.get(name) or pin(services.home, repository).commit
    files = load_files(services, repository, commit)
    repo = RepoFiles(repository, files.texts, context, impact)
    work = _Repair(repo, files.foreign)
    while work.round():
        pass
    cases = reported(work.cases)
    owners: dict[Edit, list[str]] = {}
    for case in cases:
        for edit in case.edits:
            owners.setdefault(edit, []).append(f"{name}:{case.consumer.key}")
    paths = {edit.path for edit in owners} | {path for case in cases for path in case.paths}
    hashes = {path: digest_of(files.data[path]) for path in sorted(paths & set(files.data))}
    empty = (f"{name} has no DAG, LookML or SQL file in {f}." for f in files.empty_folders)
    return FileRepairs(
        tuple(finding_of(case, cases, repo, work.scan) for case in cases),
        tuple(_patches(repo, owners)),
        {name: hashes} if hashes else {},
        (*empty, *work.scan.blind_spots),
    )


def _patches(repo: RepoFiles, owners: dict[Edit, list[str]]) -> Iterator[FilePatch]:
    for path in sorted({edit.path for edit in owners}):
        splices = tuple(
            Splice(start=edit.start, end=edit.end, text=edit.text, consumers=tuple(ids))
            for edit, ids in sorted(owners.items())
            if edit.path == path
        )
        name, before = repo.repository.name, repo.texts[path]
        yield FilePatch(repository=name, path=path, before=before, splices=splices)


class _Repair:
    """Each round holds a reader or gives it casts or aliases. None is undone, so rounds end."""

    def __init__(self, repo: RepoFiles, foreign: frozenset[str]) -> None:
        self._repo, self._foreign = repo, foreign
        self.scan = scan_repository(repo)
        self.cases = {
            consumer.key: Case(consumer, propose(consumer, self.scan, repo))
            for consumer in self.scan.consumers
        }
        self._proved: dict[object, Evidence] = {}

    def round(self) -> bool:
        """Whether anything changed, so that another round is needed."""
        if self._hold_on_sight():
            return True
        edits = {edit for case in self.cases.values() for edit in case.edits}
        texts = dict(self._repo.texts)
        for path in {edit.path for edit in edits}:
            texts[path] = apply_edits(texts[path], (edit for edit in edits if edit.path == path))
        scan = scan_repository(replace(self._repo, texts=texts)) if edits else self.scan
        patched = {consumer.key: consumer for consumer in scan.consumers}
        failed = []
        for key, case in self.cases.items():
            if not case.hold:
                case.evidence = self._evidence(case, patched.get(key))
                failed += [case] if case.evidence.hold else []
        # A reader may fail only because one that it is built on does.
        keys = {case.consumer.key for case in failed}
        for case in [case for case in failed if not keys & set(case.consumer.needs)] or failed:
            self._retry_or_hold(case)
        return bool(failed)

    def _evidence(self, case: Case, patched: FileConsumer | None) -> Evidence:
        old = case.consumer.queries
        new = patched.queries if patched else []
        if len(new) != len(old):
            concerned = case.proposal.reads or self._touching(case)
            hold = Hold(Reason.NO_SAFE_EDIT, "The edited file does not read like the original.")
            return Evidence(hold if concerned else None)
        key = (
            case.consumer.key,
            case.proposal.cast,
            case.proposal.aliased,
            tuple(map(_content, new)),
        )
        if key not in self._proved:
            self._proved[key] = prove(old, new, case.proposal, self._repo.context)
        return self._proved[key]

    def _retry_or_hold(self, case: Case) -> None:
        if case.proposal.retyped and not case.proposal.cast:
            casting = propose(
                case.consumer, self.scan, self._repo, cast=True, aliased=case.proposal.aliased
            )
            if not casting.holds:
                case.proposal = casting
                return
        culprits = self._touching(case)
        for other in culprits:
            self._give_way(other, _shared(case))
        if not culprits:
            self._give_way(case, case.evidence.hold)

    def _give_way(self, case: Case, hold: Hold | None) -> None:
        """A name that cannot change where it is written may still be given back by an alias."""
        if case.edits and not case.proposal.aliased:
            cast = case.proposal.cast
            other = propose(case.consumer, self.scan, self._repo, cast=cast, aliased=True)
            if not other.holds and other.edits != case.edits:
                case.proposal = other
                return
        case.hold = hold

    def _hold_on_sight(self) -> bool:
        """Holds that need nothing to be run."""
        waiting = [case for case in self.cases.values() if not case.hold]
        for case in waiting:
            case.hold = next(self._obstacles(case), None)
        if any(case.hold for case in waiting):
            return True
        for case in self.cases.values():
            if case.hold and (culprits := self._touching(case)):
                self._give_way(culprits[0], _shared(case))
                return True
        editing = [case for case in self.cases.values() if case.edits]
        for first, second in combinations(editing, 2):
            if any(a.overlaps(b) for a in first.edits for b in second.edits):
                self._give_way(first, _shared(second))
                self._give_way(second, _shared(first))
                return True
        return False

    def _obstacles(self, case: Case) -> Iterator[Hold]:
        for key in sorted(case.proposal.reads & self._repo.context.held):
            yield Hold(Reason.UPSTREAM_HELD, f"It reads {key}, which is held.")
        yield from case.proposal.holds
        for need in case.consumer.needs:
            if need in self.cases and self.cases[need].hold:
                name = self.cases[need].consumer.name
                yield Hold(Reason.UPSTREAM_HELD, f"It is built on {name}, which is held.")
        for edit in sorted(case.edits):
            spot = (edit.path, edit.start)
            if edit.path in self._foreign:
                yield Hold(Reason.UNREADABLE_FILE, "It needs an edit, but is not UTF-8.", spot)
            if any(edit.overlaps(other) for other in case.edits):
                yield Hold(Reason.SHARED_DEFINITION, "Its uses need different edits here.", spot)

    def _touching(self, case: Case) -> list[Case]:
        """The readers whose edits change this one's own text in a way it did not ask for."""
        slots = self.scan.slots
        spots = case.own_text | {slots[path].spot for path, _ in case.own_text if path in slots}
        return [
            other
            for other in self.cases.values()
            if any((e.path, e.start) in spots for e in other.edits - case.proposal.edits)
        ]


def _shared(other: Case) -> Hold:
    detail = f"The text to edit is shared with {other.consumer.key}, which the edit does not suit."
    return Hold(Reason.SHARED_DEFINITION, detail)


def _content(query: Query) -> object:
    return (query.sql.text, query.inlined)
