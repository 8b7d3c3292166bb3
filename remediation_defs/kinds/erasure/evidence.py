"""The lasting record of a case. It is made from the plan alone, which holds no identifier."""

import json
from typing import Any

from remediation_defs.kinds.erasure.checking import erasure_plan_of
from remediation_defs.kinds.erasure.script import Script
from remediation_defs.model.plan import Delivery, Gate, Plan
from remediation_defs.report.escape import fenced, markdown
from remediation_defs.report.status import blind_spots

_LIMIT = "This records what was searched and found. It makes no legal claim."


def script_of(plan: Plan) -> Script:
    return Script.model_validate(plan.verification.data["script"])


def plan_json(plan: Plan) -> str:
    """Without the request's body, whose handle leads to the vault, and without row counts."""
    planned = erasure_plan_of(plan)
    assets = [
        {
            "name": asset.consumer.name,
            "kind": asset.consumer.kind,
            "urns": asset.consumer.urns,
            "owners": asset.consumer.owners,
            "action": asset.action,
            "evidence": asset.evidence,
            "confidence": asset.confidence,
            "blocker": asset.blocker.code if asset.blocker else None,
            "proofs": finding.proofs,
            **({"path": asset.path} if asset.path else {}),
        }
        for asset, finding in zip(planned.assets, plan.verification.findings, strict=True)
    ]
    return _dumped(
        {
            "migration_id": plan.migration_id,
            "plan_digest": plan.digest,
            "request": plan.request.title,
            "assets": assets,
            "script": script_of(plan).model_dump(mode="json"),
            "searched": sorted(str(table.relation) for table in planned.id_map.tables.values()),
            "not_covered": blind_spots(plan),
            "limit": _LIMIT,
        }
    )


def outcome_json(delivery: Delivery, gate: Gate | None, rehearsed: object) -> str:
    return _dumped(
        {
            "migration_id": delivery.migration.id,
            "plan_digest": delivery.plan.digest,
            "state": delivery.migration.state,
            "approvers": sorted({approval.approver for approval in delivery.approvals}),
            "decisions": dict(sorted(delivery.decisions.items())),
            "rehearsal": rehearsed,
            "search": gate.model_dump() if gate else None,
        }
    )


def document_text(delivery: Delivery, gate: Gate | None, checksum: str) -> str:
    searched = gate.summary if gate else "The warehouse has not been searched since the approval."
    return "\n\n".join(
        (
            f"State: {delivery.migration.state}. {markdown(searched)}",
            f"plan.json, with the SHA-256 `{checksum}`:",
            fenced(plan_json(delivery.plan).rstrip("\n"), "json"),
        )
    )


def _dumped(value: dict[str, Any]) -> str:
    return json.dumps(value, indent=2) + "\n"
