"""How far an incident's controls have come, read from the ledger alone."""

from collections import Counter

from remediation_defs.kinds.incident.records import OPEN, Record, latest_records
from remediation_defs.kinds.incident.targets import Exposure
from remediation_defs.kinds.incident.verdicts import NO_TARGET
from remediation_defs.model.consumer import Finding, Verdict
from remediation_defs.model.effect import Status
from remediation_defs.model.plan import Delivery, Gate
from remediation_defs.model.settings.incidents import IncidentSettings

_DECIDE = "decide `handled` or `not_affected`."


def standings(delivery: Delivery) -> list[tuple[Finding, Record | None]]:
    """Each target, with its control's latest record."""
    targets = Exposure.of(delivery.plan.impact).targets
    urns = {each.consumer: each.urn for each in targets}
    actions = {each.urn: each.business_action for each in targets if each.fingerprint}
    # What an earlier plan got for another action says nothing of this one.
    records = {
        urn: record
        for urn, record in latest_records(delivery.receipts).items()
        if record.business_action in ("", actions.get(urn, record.business_action))
    }
    return [
        (finding, records.get(urns.get(finding.consumer.id, finding.consumer.id)))
        for finding in delivery.plan.verification.findings
        if finding.verdict is not Verdict.UNAFFECTED
    ]


def summary(delivery: Delivery) -> str:
    """Such as `Controls: 2 succeeded, 1 failed.`"""
    counts = Counter(
        f"decided {decision}"
        if (decision := delivery.decisions.get(finding.consumer.id))
        else str(record.status if record else "not sent")
        for finding, record in standings(delivery)
    )
    counted = ", ".join(f"{count} {word}" for word, count in counts.items())
    return f"Controls: {counted}." if counts else NO_TARGET


def overall(delivery: Delivery) -> str:
    records = [record for _, record in standings(delivery)]
    if not records:
        return "no_targets"
    clean = all(record and record.status is Status.SUCCEEDED for record in records)
    return "completed" if clean else "completed_with_issues"


def controls_gate(delivery: Delivery, settings: IncidentSettings) -> Gate:
    """Open once every target has succeeded or been decided."""
    waiting = tuple(
        f"{finding.consumer.name} {wait}"
        for finding, record in standings(delivery)
        if finding.consumer.id not in delivery.decisions
        and (wait := _waits_for(finding, record, settings))
    )
    return Gate(open=not waiting, summary=summary(delivery), waiting=waiting)


def _waits_for(finding: Finding, record: Record | None, settings: IncidentSettings) -> str:
    if finding.verdict is Verdict.HELD:
        return f"is held ({finding.reason}) for its owner."
    if record is None:
        return "waits for a person's approval."
    if record.status is Status.SUCCEEDED:
        return ""
    if record.status not in OPEN:
        step = "Have its owner" if record.stopped else "Approve again to retry, or"
        return f"is {record.status}. {record.error} {step} {_DECIDE}"
    if record.exhausted(settings):
        why = "in a withdrawn incident" if record.stopped else f"after {record.attempts} attempts"
        return (
            f"is still {record.status} {why}, and needs a person. "
            f"Ask the receiver about the key {record.idempotency_key}, then {_DECIDE}"
        )
    return f"is {record.status}. Settling repeats the request once its pause is over."
