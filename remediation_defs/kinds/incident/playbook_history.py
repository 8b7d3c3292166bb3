"""The catalog document of an incident: every receipt of every activation."""

import json

from remediation_defs.delivery.catalog.documents import MOST_BYTES, Document, fit_lines
from remediation_defs.delivery.record import load_delivery
from remediation_defs.kinds.incident.effects import incident_document
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.kinds.incident.progress import overall, standings, summary
from remediation_defs.kinds.incident.records import Record, history, migrations_of
from remediation_defs.kinds.incident.targets import Exposure
from remediation_defs.model.effect import Status
from remediation_defs.model.migration import State
from remediation_defs.model.plan import Delivery
from remediation_defs.report.escape import markdown
from remediation_defs.report.markdown import bullets, steps_text, table
from remediation_defs.report.status import RUNS_TITLE, blind_spots, notes, run_lines
from resources.services import Services

_NAMED_IN_STEP = 12
_SHARE_BYTES = MOST_BYTES // 8  # of each list but the receipts, when they do not all fit


def compose(services: Services, delivery: Delivery) -> Document:
    incident = Activation.of(delivery.migration).incident
    deliveries = [
        delivery if migration.id == delivery.migration.id else load_delivery(services, migration)
        for migration in migrations_of(services, incident)
    ]
    told = [
        (each, _distinct(history(services, each.migration)))
        for each in deliveries
        if each and (each.receipts or each is delivery)
    ]
    newest = told[-1][0]
    ids = [r.external_receipt_id for _, records in told for r in records if r.external_receipt_id]
    intro = f"What was done about {markdown(incident)}. The data itself may still be wrong."

    def text(short: bool) -> str:
        sections = (_section(*each, each[0] is newest, short) for each in reversed(told))
        return "\n\n".join([intro, *sections])

    whole = text(short=False)
    return Document(
        urn=incident_document(services.settings.namespace, incident),
        title=newest.migration.request.title,
        text=whole if _fits(whole, MOST_BYTES) else text(short=True),
        rest=f"`remediate report {newest.migration.id}` has every receipt.",
        facts={
            "incident": incident,
            "migration_id": newest.migration.id,
            "overall": overall(newest),
            "receipt_ids": _json_list(list(dict.fromkeys(ids))),
        },
        assets=tuple(urn for each, _ in told for urn in _assets(each)),
    )


def _json_list(ids: list[str]) -> str:
    """As many as fit, since the catalog indexes a property too."""
    fitting = fit_lines([f"{json.dumps(each, ensure_ascii=False)}," for each in ids], MOST_BYTES)
    return json.dumps(ids[: len(fitting)], ensure_ascii=False)


def _assets(delivery: Delivery) -> tuple[str, ...]:
    impact = delivery.plan.impact
    return (*impact.roots, *(target.urn for target in Exposure.of(impact).targets))


def _distinct(records: list[Record]) -> list[Record]:
    """Without the repeats that got the same answer."""
    timeless = (each.model_copy(update={"attempts": 0, "attempted_at": 0}) for each in records)
    return list(dict.fromkeys(timeless))


def _section(delivery: Delivery, records: list[Record], newest: bool, short: bool) -> str:
    """In a `short` one no list crowds out another. The receipts come last, where the cut falls."""
    migration, plan = delivery.migration, delivery.plan
    approvers = ", ".join(dict.fromkeys(each.approver for each in delivery.approvals))
    facts = [
        summary(delivery),
        f"Incident ID sent to receivers: {Activation.of(migration).incident_id}",
        f"Plan {delivery.plan.digest}, approved by {approvers or 'nobody yet'}.",
        *(["The migration was aborted."] if migration.state is State.ABORTED else []),
        *notes(plan),
    ]
    targets = [
        (
            finding.consumer.name,
            finding.reason,
            record.status if record else "not sent",
            delivery.decisions.get(finding.consumer.id, ""),
            ", ".join(finding.consumer.owners),
        )
        for finding, record in standings(delivery)
    ]
    targets.sort(key=lambda row: row[2] == Status.SUCCEEDED or bool(row[3]))  # open ones first
    exposed = [
        (each.consumer.name, each.consumer.kind, each.word, ", ".join(each.consumer.owners))
        for each in plan.verification.findings
        if each.exposed and newest
    ]
    parts = {
        "Targets": table(("Target", "Plan", "Outcome", "Decision", "Owners"), targets),
        RUNS_TITLE: bullets(run_lines(plan.verification)),
        "Exposed": table(("Asset", "Kind", "Status", "Owners"), exposed),
        "Not covered": bullets(blind_spots(plan)),
    }
    if short:
        parts = {title: _shortened(body, migration.id) for title, body in parts.items()}
    parts |= {
        "Rebuild": _rebuild(delivery, short) if newest else "",
        "Receipts": _receipts(records),
    }
    blocks = [f"### {title}\n\n{body}" for title, body in parts.items() if body]
    return "\n\n".join([f"## {migration.id}", bullets(facts), *blocks])


def _rebuild(delivery: Delivery, short: bool) -> str:
    """Half of the commands would leave bad data behind, so it gives all of them or none."""
    verification = delivery.plan.verification
    whole = steps_text(verification, verification.rebuild, _NAMED_IN_STEP)
    if not short or _fits(whole, 2 * _SHARE_BYTES):
        return whole
    bare = [step.model_copy(update={"commands": ()}) for step in verification.rebuild]
    outline = _shortened(steps_text(verification, bare, _NAMED_IN_STEP), delivery.migration.id)
    return f"`remediate show {delivery.migration.id}` prints the commands.\n\n{outline}"


def _shortened(text: str, migration_id: str) -> str:
    if _fits(text, _SHARE_BYTES):
        return text
    kept = "\n".join(fit_lines(text.split("\n"), _SHARE_BYTES))
    return f"{kept}\n\n`remediate show {migration_id} --all` lists the rest."


def _fits(text: str, budget: int) -> bool:
    return bool(fit_lines([text], budget))


def _receipts(records: list[Record]) -> str:
    heads = ("Target", "Type", "Action", "Endpoint", "Status", "HTTP", "Receipt ID", "Error")
    rows = [
        (
            *(each.target_urn, each.entity_type, each.business_action, each.endpoint, each.status),
            *(str(each.http_status or ""), each.external_receipt_id or "", each.error),
        )
        for each in records
    ]
    return table(heads, rows)
