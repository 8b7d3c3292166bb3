"""Owner policy: a verified repair that waits until the consumer's owner decides to apply it."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from remediation_defs.delivery.owners import RESERVED, WAITS_FOR_OWNER
from remediation_defs.delivery.patch_groups import patch_groups
from remediation_defs.impact.gaps import listed
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.patch import FilePatch
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.approvals import Reservation


def reserve(
    settings: Settings, findings: Sequence[Finding], patches: Sequence[FilePatch] = ()
) -> tuple[Finding, ...]:
    """Hold the repairs that policy reserves, and those right only together with a held patch.

    Their proofs and splices stay. Call it last, with the catalog's labels and owners merged in.
    """
    edited: dict[str, set[tuple[str, str]]] = {}
    for patch in patches:
        for name in {name for splice in patch.splices for name in splice.consumers}:
            edited.setdefault(name, set()).add((patch.repository, patch.path))
    repaired = {f.consumer.id: f for f in findings if f.verdict is Verdict.REPAIRED}
    held: dict[str, Finding] = {}
    # Accepting a difference releases the consumer's patch, so policy covers that patch too.
    differing = {
        f.consumer.id: f for f in findings if f.shows_difference and f.consumer.id in edited
    }
    for name, finding in (repaired | differing).items():
        for rule in settings.approvals.reserved:
            if cause := _match(rule, finding.consumer, edited.get(name, ())):
                held[name] = _reserved(finding, rule, cause)
                break
    # The catalog, too, can hold a consumer that has a verified patch.
    waiting = {
        f.consumer.id: f.consumer.name
        for f in findings
        if f.consumer.id in held or (f.verdict is Verdict.HELD and f.consumer.id in edited)
    }
    for group in patch_groups(findings, patches, {*repaired, *waiting}) if waiting else ():
        if awaited := [waiting[name] for name in group if name in waiting]:
            held |= {
                name: _waiting(repaired[name], awaited) for name in group if name not in waiting
            }
    return tuple(held.get(finding.consumer.id, finding) for finding in findings)


def _match(rule: Reservation, consumer: Consumer, edited: Iterable[tuple[str, str]]) -> str:
    """What the consumer has that the rule names, or nothing."""
    labels = {label.lower() for label in consumer.labels}
    for noun, name, prefixes in (
        # DataHub's dbt ingestion puts `dbt:` before a dbt tag.
        ("tag", rule.tag, ("urn:li:tag:", "urn:li:tag:dbt:")),
        ("glossary term", rule.term, ("urn:li:glossaryTerm:",)),
        ("domain", rule.domain, ("urn:li:domain:",)),
    ):
        if name and any(f"{prefix}{name}".lower() in labels for prefix in ("", *prefixes)):
            return f"the {noun} {name}"
    files = sorted({(consumer.repository, consumer.path), *edited})
    if rule.path and any(path and _covers(rule.path, place, path) for place, path in files):
        return f"the path {rule.path}"
    return ""


def _covers(pattern: str, repository: str, path: str) -> bool:
    """A pattern is `path` or `repository:path`, and a folder covers all that is in it."""
    place, _, glob = pattern.rpartition(":")
    glob = glob.removeprefix("./").strip("/")
    # `*` crosses folders here, so `**/` only has to be allowed to match none.
    globs = (glob, glob.replace("**/", ""))
    return place in ("", repository) and any(
        fnmatchcase(path, each) or fnmatchcase(path, f"{each or '*'}/*") or not each
        for each in globs
    )


def _reserved(finding: Finding, rule: Reservation, cause: str) -> Finding:
    consumer = finding.consumer.model_copy(
        update={"owners": rule.owners or finding.consumer.owners}
    )
    why = f"Policy reserves {cause} for its owner. {rule.reason}".strip()
    step = "Ask its owner to review the verified patch, then decide `apply`."
    return _held(finding.model_copy(update={"consumer": consumer}), RESERVED, why, step)


def _waiting(finding: Finding, awaited: Sequence[str]) -> Finding:
    why = f"Its patch is right only together with that of {listed(awaited)}."
    step = f"Deciding `apply` for {listed(awaited)} releases it. Or mend that, and plan again."
    return _held(finding, WAITS_FOR_OWNER, why, step)


def _held(finding: Finding, reason: str, why: str, next_step: str) -> Finding:
    return finding.held(reason, f"{why} {finding.detail}".strip(), next_step)
