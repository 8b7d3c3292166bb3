"""Consumers that are reserved for their owners, and who may decide for a consumer."""

from collections.abc import Mapping

from remediation_defs.delivery.ties import tied_groups
from remediation_defs.model.consumer import Decision, Finding
from remediation_defs.model.errors import Refused
from remediation_defs.model.settings.approvals import ApprovalSettings
from remediation_defs.model.stages import Verification

RESERVED = "reserved_for_owner"
TIED = "waits_for_owner"  # its patch is right only together with a reserved one


def reserved_with(verification: Verification) -> dict[str, tuple[str, ...]]:
    """For each reserved or tied consumer, the reserved ones whose `apply` its patch needs."""
    reasons = {
        f.consumer.id: f.reason for f in verification.findings if f.reason in (RESERVED, TIED)
    }
    needs: dict[str, tuple[str, ...]] = {}
    for group in tied_groups(verification.findings, verification.patches, reasons):
        needs |= dict.fromkeys(group, tuple(name for name in group if reasons[name] == RESERVED))
    return needs


def with_ties(verification: Verification, given: Mapping[str, Decision]) -> dict[str, Decision]:
    """The decisions that count: tied patches are released all at once, by all of their owners."""
    decisions = dict(given)
    for name, reserved in reserved_with(verification).items() if given else ():
        if all(given.get(each) is Decision.APPLY for each in reserved):
            decisions.setdefault(name, Decision.APPLY)
        elif given.get(name) is Decision.APPLY:
            del decisions[name]
    return decisions


def ensure_may_decide(settings: ApprovalSettings, approver: str, finding: Finding) -> None:
    """Anyone may, unless the consumer is reserved or the configuration says who is who."""
    consumer = finding.consumer
    strict = bool(settings.identities) or finding.reason == RESERVED
    if consumer.owners:
        if strict and not any(_acts_for(settings, approver, owner) for owner in consumer.owners):
            raise Refused(
                "not_the_owner",
                f"{approver} may not decide for {consumer.name}, which belongs to "
                f"{', '.join(consumer.owners)}.",
                "approvals.identities in remediation.yml says who acts for a user or a group.",
            )
    elif (strict or settings.unowned) and not any(_same(approver, n) for n in settings.unowned):
        raise Refused(
            "not_the_owner",
            f"{consumer.name} has no owner, and {approver} may not decide for such a consumer.",
            f"Ask {' or '.join(settings.unowned)}."
            if settings.unowned
            else "Name someone under approvals.unowned in remediation.yml.",
        )


def _acts_for(settings: ApprovalSettings, approver: str, owner: str) -> bool:
    mapped = [urns for name, urns in settings.identities.items() if _same(name, approver)]
    if mapped:
        return any(_same(owner, urn) for urns in mapped for urn in urns)
    taken = any(_same(owner, urn) for urns in settings.identities.values() for urn in urns)
    return not taken and _same(approver, owner.split(":", 3)[-1])


def _same(first: str, second: str) -> bool:
    return first.casefold() == second.casefold()
