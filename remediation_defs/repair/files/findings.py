"""Turning what was proposed and proved for a reader into its finding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from remediation_defs.model.consumer import Consumer, Finding, Proof, Verdict
from remediation_defs.model.edit import Edit
from remediation_defs.repair.files.codes import next_step
from remediation_defs.repair.files.proof import Evidence
from remediation_defs.repair.files.proposals import Proposal
from remediation_defs.repair.files.scan import (
    FileConsumer,
    Hold,
    RepoFiles,
    Scan,
    line_starts,
)
from remediation_defs.repair.files.traced import Mode, Spot
from remediation_defs.repair.reasons import Reason

_DETAILS: dict[str, str] = {
    Reason.CAST_ADDED: "The column is cast back to today's type.",
    Reason.READ_ALIASED: "It reads the table under today's column names.",
    Reason.COLUMN_REMOVED: "A column that it never used was taken out.",
    Reason.EDITED: "It uses the new name, and gives the same names as before.",
    Reason.ALREADY_MIGRATED: "It already uses the new name.",
    Reason.VALUES_UNCHANGED: "It gives the same rows with the new type.",
    Reason.NOT_USED: "It reads the table, but nothing in it depends on the change.",
    Reason.INPUTS_UNCHANGED: "What it reads keeps its names and values.",
    Reason.FIELD_NAMES_KEPT: "The fields that it uses keep their names and values.",
}


@dataclass
class Case:
    consumer: FileConsumer
    proposal: Proposal
    evidence: Evidence = field(default_factory=Evidence)
    hold: Hold | None = None

    @property
    def edits(self) -> set[Edit]:
        return set() if self.hold else self.proposal.edits

    @cached_property
    def own_text(self) -> set[Spot]:
        origins = (o for query in self.consumer.queries for o in query.sql.origins if o)
        return {(o.path, o.start) for o in origins if o.mode is not Mode.BORROWED}

    @property
    def paths(self) -> set[str]:
        written = {o.path for query in self.consumer.queries for o in query.sql.origins if o}
        return {self.consumer.path, *self.consumer.files, *written}


def reported(cases: Mapping[str, Case]) -> list[Case]:
    """The readers that the change reaches, each after those that it is built on."""
    ordered: dict[str, Case] = {}
    seen: set[str] = set()

    def visit(key: str) -> None:
        if key in cases and key not in seen:
            seen.add(key)
            case = cases[key]
            for need in case.consumer.needs:
                visit(need)
            if case.hold or case.proposal.reads or any(n in ordered for n in case.consumer.needs):
                ordered[key] = case

    for key in sorted(cases):
        visit(key)
    return list(ordered.values())


def finding_of(case: Case, cases: Sequence[Case], repo: RepoFiles, scan: Scan) -> Finding:
    consumer = _consumer(case, {each.consumer.key for each in cases}, repo)
    if hold := case.hold:
        file, line = locate(hold.spot, case.consumer, repo, scan)
        return Finding(
            consumer=consumer,
            verdict=Verdict.HELD,
            reason=str(hold.reason),
            detail=hold.detail,
            next_step=next_step(hold.reason),
            file=file,
            line=line,
        )
    first = min(case.edits, default=None)
    file, line = locate((first.path, first.start) if first else None, case.consumer, repo, scan)
    reason = _reason(case, repo)
    return Finding(
        consumer=consumer,
        verdict=Verdict.REPAIRED if case.edits else Verdict.UNAFFECTED,
        reason=str(reason),
        detail=_DETAILS[reason],
        proofs=tuple(proof for proof in Proof if proof in case.evidence.proofs),
        file=file,
        line=line,
        notes=tuple(dict.fromkeys(case.evidence.notes)),
    )


def locate(
    spot: Spot | None, consumer: FileConsumer, repo: RepoFiles, scan: Scan
) -> tuple[str, int | None]:
    if spot is None:
        return consumer.path, None
    path, offset = scan.slots[spot[0]].spot if spot[0] in scan.slots else spot
    return path, len(line_starts(repo.texts[path][:offset]))


def _reason(case: Case, repo: RepoFiles) -> str:
    if case.edits:
        return next(reason for reason in _DETAILS if reason in case.proposal.reasons)
    if case.proposal.migrated:
        return Reason.ALREADY_MIGRATED
    if case.consumer.needs:
        return Reason.FIELD_NAMES_KEPT
    if case.proposal.retyped:
        return Reason.VALUES_UNCHANGED
    return Reason.NOT_USED if case.proposal.reads & repo.changed else Reason.INPUTS_UNCHANGED


def _consumer(case: Case, shown: set[str], repo: RepoFiles) -> Consumer:
    consumer, name, reached = case.consumer, repo.repository.name, repo.context.reached
    upstreams = {reached[key] for key in case.proposal.reads if key in reached}
    upstreams |= {f"{name}:{need}" for need in consumer.needs if need in shown}
    known = consumer.known_as
    return Consumer(
        id=f"{name}:{consumer.key}",
        name=consumer.name,
        kind=consumer.kind,
        urns=tuple(sorted({urn for each in known for urn in each.urns or (each.id,)})),
        hops=min((each.hops for each in known), default=2 if upstreams else 1),
        evidence="column" if case.proposal.edits or case.proposal.retyped else "table",
        owners=tuple(sorted({owner for each in known for owner in each.owners})),
        labels=tuple(sorted({label for each in known for label in each.labels})),
        upstreams=tuple(sorted(upstreams)),
        repository=name,
        path=consumer.path,
    )
