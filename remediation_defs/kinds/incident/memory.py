"""The catalog document of an incident: every receipt of every activation."""

import json

from remediation_defs.delivery.catalog.documents import Document
from remediation_defs.delivery.record import load_delivery
from remediation_defs.kinds.incident.effects import incident_document
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.kinds.incident.progress import overall, standings, summary
from remediation_defs.kinds.incident.records import Record, history, migrations_of
from remediation_defs.kinds.incident.targets import Exposure
from remediation_defs.model.migration import State
from remediation_defs.model.plan import Delivery
from remediation_defs.report.escape import markdown
from remediation_defs.report.markdown import bullets, table
from remediation_defs.report.standing import blind_spots
from resources.services import Services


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
    return Document(
        urn=incident_document(services.settings.namespace, incident),
        title=newest.migration.request.title,
        text="\n\n".join(
            [
                f"What was done about {markdown(incident)}. The data itself may still be wrong.",
                *(_section(*each) for each in reversed(told)),
            ]
        ),
        facts={
            "incident": incident,
            "migration_id": newest.migration.id,
            "overall": overall(newest),
            "receipt_ids": json.dumps(list(dict.fromkeys(ids)), ensure_ascii=False),
        },
        assets=tuple(urn for each, _ in told for urn in _assets(each)),
    )


def _assets(delivery: Delivery) -> tuple[str, ...]:
    impact = delivery.plan.impact
    return (*impact.roots, *(target.urn for target in Exposure.of(impact).targets))


def _distinct(records: list[Record]) -> list[Record]:
    """Without the repeats that got the same answer."""
    timeless = (each.model_copy(update={"attempts": 0, "attempted_at": 0}) for each in records)
    return list(dict.fromkeys(timeless))


def _section(delivery: Delivery, records: list[Record]) -> str:
    migration = delivery.migration
    approvers = ", ".join(dict.fromkeys(each.approver for each in delivery.approvals))
    facts = [
        summary(delivery),
        f"Incident ID sent to receivers: {Activation.of(migration).incident_id}",
        f"Plan {delivery.plan.digest}, approved by {approvers or 'nobody yet'}.",
        *(["The migration was aborted."] if migration.state is State.ABORTED else []),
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
    parts = {
        "Targets": table(("Target", "Plan", "Outcome", "Decision", "Owners"), targets),
        "Receipts": _receipts(records),
        "Not covered": bullets(blind_spots(delivery.plan)),
    }
    blocks = [f"### {title}\n\n{body}" for title, body in parts.items() if body]
    return "\n\n".join([f"## {migration.id}", bullets(facts), *blocks])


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
