"""Turning the repairs of a repository's consumers into findings and patches."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from remediation_defs.model.consumer import Consumer, Finding
from remediation_defs.model.stages import Verification
from remediation_defs.model.values import digest_of
from remediation_defs.repair.draft import Draft, Repair
from remediation_defs.repair.evidence import limit_of_cast_back
from remediation_defs.repair.files.candidates import Candidates
from remediation_defs.repair.files.expanded import must_ship_with_contract
from remediation_defs.repair.files.loading import Files
from remediation_defs.repair.files.proof import DIFFERENCES
from remediation_defs.repair.files.proposals import Proposal
from remediation_defs.repair.files.reference import code_digest
from remediation_defs.repair.files.writers import set_off_by
from remediation_defs.repair.reasons import Reason
from remediation_defs.repair.report import file_patches, finding_of

# Begins the key of a repository's consumers whose patches are wrong between expand and contract.
WITH_CONTRACT = "with_contract:"
_DETAILS = {
    Reason.CAST_ADDED: "The column is cast back to today's type.",
    Reason.EXPRESSION_ADDED: "It computes the column from what replaces it.",
    Reason.READ_ALIASED: "It reads the table under today's column names.",
    Reason.COLUMN_REMOVED: "A column that it never used was taken out.",
    Reason.EDITED: "It uses the new name, and gives the same names as before.",
    Reason.ALREADY_MIGRATED: "It is already written for the change.",
    Reason.VALUES_UNCHANGED: "It gives the same rows with the new type.",
    Reason.NOT_USED: "It reads the table, but nothing in it depends on the change.",
    Reason.OTHER_DATABASE: "Its connection is to another database, which has a table of that name.",
    Reason.INPUTS_UNCHANGED: "What it reads keeps its names and values.",
    Reason.FIELD_NAMES_KEPT: "The fields that it uses keep their names and values.",
}


def verification_of(
    found: Candidates, draft: Draft, files: Files, earlier: Sequence[Finding]
) -> Verification:
    """Only the consumers that the change reaches are listed."""
    name = found.repo.repository.name
    listed: dict[str, Proposal] = {}
    for key, repair in draft.repairs.items():
        proposal = found.current(key, draft.rejected)
        judged = repair.hold or repair.edits or repair.compared or repair.difference
        if (
            judged
            or proposal.reads
            or found.consumers[key].elsewhere
            or listed.keys() & found.needs(key)
        ):
            listed[key] = proposal
    consumers = [
        _consumer(found, key, proposal, listed, earlier) for key, proposal in listed.items()
    ]
    edits = {key: draft.repairs[key].edits for key in listed}
    patches = tuple(file_patches(name, edits, files.texts.get))
    paths = {patch.path for patch in patches}.union(*(found.consumers[k].paths for k in listed))
    hashes = {path: digest_of(files.data[path]) for path in sorted(paths & set(files.data))}
    empty = (f"{name} has no file to read in {f}." for f in files.empty_folders)
    edited = (key for key in listed if edits[key])
    late = [key for key in edited if must_ship_with_contract(found.consumers[key], found.repo)]
    return Verification(
        data={f"{WITH_CONTRACT}{name}": [*late]} if late else {},
        findings=tuple(_finding(each, draft.repairs[each.id], found) for each in consumers),
        patches=patches,
        files_read={name: hashes} if hashes else {},
        blind_spots=(*empty, *found.scan.blind_spots, *_limits_of_casts(found, draft, listed)),
    )


def _limits_of_casts(
    found: Candidates, draft: Draft, listed: Mapping[str, Proposal]
) -> Iterator[str]:
    cast = (own for key, own in listed.items() if draft.repairs[key].reason is Reason.CAST_ADDED)
    for table in sorted({key for own in cast for key in own.reads & found.repo.changed}):
        diff = found.repo.schemas.diffs[table]
        for name, new in diff.retyped.items():
            yield from limit_of_cast_back(name, diff.type_of(name), new)


def _finding(consumer: Consumer, repair: Repair, found: Candidates) -> Finding:
    code = found.consumers[consumer.id]
    # A decision on an edit that we could run is bound to that edit.
    if repair.reason in (*DIFFERENCES, Reason.BUILD_FAILS) and found.reference.is_edited(code):
        repair = replace(repair, code_digest=code_digest(code))
    fields: dict[str, object] = {}
    if not repair.hold:
        repair = repair.with_evidence(notes=tuple(dict.fromkeys(code.notes)))
        fields["detail"] = _DETAILS[repair.reason]
        if repair.reason is Reason.ALREADY_MIGRATED and not repair.compared:
            fields["detail"] = f"{fields['detail']} It was not compared with an earlier version."
    if first := min(repair.edits, default=None):
        fields["file"], fields["line"] = found.repo.locate((first.path, first.start))
    return finding_of(consumer, repair, **fields)


def _consumer(
    found: Candidates,
    key: str,
    proposal: Proposal,
    listed: Collection[str],
    earlier: Sequence[Finding],
) -> Consumer:
    consumer, builders = found.consumers[key], found.repo.upstream.builders
    upstreams = {builders[table] for table in proposal.reads if table in builders}
    upstreams |= {need for need in found.needs(key) if need in listed}
    known = consumer.known_as
    return Consumer(
        id=key,
        name=consumer.name,
        kind=consumer.kind,
        urns=tuple(sorted({urn for each in known for urn in each.urns or (each.id,)})),
        hops=min((each.hops for each in known), default=2 if upstreams else 1),
        evidence="column" if proposal.edits or proposal.retyped else "table",
        owners=tuple(sorted({owner for each in known for owner in each.owners})),
        labels=tuple(sorted({label for each in known for label in each.labels})),
        upstreams=tuple(sorted(upstreams | set_off_by(consumer, found.repo, earlier))),
        repository=found.repo.repository.name,
        path=consumer.path,
    )
