"""Checking each playbook against the grants. Nothing is sent."""

import os
from collections.abc import Iterable, Iterator
from enum import StrEnum

from remediation_defs.kinds.incident.records import CONTROL, OPEN
from remediation_defs.kinds.incident.targets import (
    ACTION,
    WEBHOOK,
    Exposure,
    Target,
    is_about_columns,
)
from remediation_defs.model.consumer import NEEDS_NO_CONTROL, Consumer, Finding, Verdict
from remediation_defs.model.effect import Receipt
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.incidents import Grant, IncidentSettings
from remediation_defs.model.stages import Impact, Preparation, Verification
from resources.catalog.urns import entity_type, short_name
from resources.controls.urls import shown_url

NO_TARGET = "No job or model was found downstream, so nothing is undone. That is not a recovery."
_BY_HAND = "or undo its action by hand and decide `handled`."


class Reason(StrEnum):
    CONTROL_GRANTED = "control_granted"
    NEEDS_NO_CONTROL = NEEDS_NO_CONTROL
    NO_PLAYBOOK = "no_playbook"
    INVALID_ENDPOINT = "invalid_endpoint"
    NO_GRANT = "no_grant"
    OUTCOME_OPEN = "outcome_open"


def reason_for(target: Target, settings: IncidentSettings) -> Reason:
    if not target.fingerprint:
        return Reason.NO_PLAYBOOK
    if target.fault:
        return Reason.INVALID_ENDPOINT
    return Reason.CONTROL_GRANTED if settings.grant(target.fingerprint) else Reason.NO_GRANT


def candidates(settings: Settings, impact: Impact) -> tuple[Finding, ...]:
    """For each target, its control or why it has none."""
    exposure = Exposure.of(impact)
    consumers = {consumer.id: consumer for consumer in impact.consumers}
    return tuple(_finding(settings, exposure, consumers[t.consumer], t) for t in exposure.targets)


def verify(impact: Impact, preparation: Preparation, receipts: Iterable[Receipt]) -> Verification:
    """A verdict on everything exposed. `receipts` are those of the migration's earlier plans."""
    judged = {finding.consumer.id: finding for finding in preparation.findings}
    findings = [judged.get(consumer.id) or _passive(consumer) for consumer in impact.consumers]
    exposure = Exposure.of(impact)
    urns = {target.urn for target in exposure.targets}
    findings += [
        _left_open(receipt)
        for receipt in receipts
        if receipt.effect == CONTROL and receipt.status in OPEN and receipt.target not in urns
    ]
    note = "Controls undo actions. The tables, and what shows them, may still hold bad data."
    return Verification(
        findings=tuple(findings),
        rebuild=exposure.rebuild,
        runs=exposure.runs,
        notes=(note if urns else NO_TARGET,),
    )


def _finding(settings: Settings, exposure: Exposure, consumer: Consumer, target: Target) -> Finding:
    reason = reason_for(target, settings.incidents)
    if grant := reason is Reason.CONTROL_GRANTED and settings.incidents.grant(target.fingerprint):
        return Finding(
            consumer=consumer,
            verdict=Verdict.REPAIRED,
            promise="granted",
            reason=reason,
            detail=f"A grant allows its control for {target.business_action}. "
            "Only the receipt will show whether the action was undone.",
            notes=tuple(_limits(exposure, consumer, grant)),
        )
    detail, next_step = _hold(settings, target, reason)
    return Finding(
        consumer=consumer, verdict=Verdict.HELD, reason=reason, detail=detail, next_step=next_step
    )


def _limits(exposure: Exposure, consumer: Consumer, grant: Grant) -> Iterator[str]:
    if is_about_columns(exposure) and consumer.evidence != "column":
        yield "It is downstream of the table. No lineage shows that it read the column."
    if grant.token_env and not os.environ.get(grant.token_env, "").strip():
        yield f"{grant.token_env} was not set during planning. The control needs it."


def _hold(settings: Settings, target: Target, reason: Reason) -> tuple[str, str]:
    action, webhook = (f"{settings.namespace}.{name}" for name in (ACTION, WEBHOOK))
    if reason is Reason.NO_PLAYBOOK:
        present = {action: target.business_action, webhook: target.endpoint or target.fault}
        missing = " or ".join(name for name, value in present.items() if not value)
        return (
            f"It has no single, clean value for the structured property {missing}.",
            f"Give it a playbook and a grant and plan again, {_BY_HAND}",
        )
    if reason is Reason.INVALID_ENDPOINT:
        return (
            f"Its {webhook} {target.fault}.",
            f"Use https, or http to loopback, and plan again, {_BY_HAND}",
        )
    return (
        f"No grant matches {target.urn} ({target.entity_type}), {target.business_action}, "
        f"{target.endpoint}.{_near_miss(settings.incidents, target)}",
        f"If that is right, add it to incidents.grants and plan again, {_BY_HAND}",
    )


def _near_miss(settings: IncidentSettings, target: Target) -> str:
    def differences(grant: Grant) -> list[str]:
        pairs = {
            "target_urn": (grant.target_urn, target.urn),
            "entity_type": (grant.entity_type, target.entity_type),
            "business_action": (grant.business_action, target.business_action),
            "endpoint": (shown_url(grant.endpoint), target.endpoint),
        }
        return [name for name, (a, b) in pairs.items() if a != b] or ["the endpoint's query"]

    near = [differences(g) for g in settings.grants if g.target_urn.lower() == target.urn.lower()]
    near.sort(key=len)
    return f" The nearest differs in {' and '.join(near[0])}." if near else ""


def _passive(consumer: Consumer) -> Finding:
    return Finding(
        consumer=consumer,
        verdict=Verdict.UNAFFECTED,
        reason=Reason.NEEDS_NO_CONTROL,
        detail="It may hold or show the bad data. It has no action to undo.",
    )


def _left_open(receipt: Receipt) -> Finding:
    urn = receipt.target
    return Finding(
        consumer=Consumer(id=urn, name=short_name(urn), kind=entity_type(urn), urns=(urn,)),
        verdict=Verdict.HELD,
        reason=Reason.OUTCOME_OPEN,
        detail="It is no longer downstream, but an earlier plan's control has no final receipt.",
        next_step="Ask the receiver what happened, then decide `handled` or `not_affected`.",
    )
