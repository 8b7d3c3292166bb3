"""An incident's effects: its controls, then the catalog's record of them."""

from pydantic import JsonValue

from remediation_defs.delivery.catalog.documents import document_urn
from remediation_defs.delivery.decisions import ACTS_FOR
from remediation_defs.kinds.incident.grants import GRANTS
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.kinds.incident.records import CONTROL
from remediation_defs.kinds.incident.targets import Exposure, Target
from remediation_defs.kinds.incident.verdicts import Reason
from remediation_defs.model.consumer import Finding
from remediation_defs.model.effect import Effect
from remediation_defs.model.settings import Settings
from remediation_defs.model.stages import Impact, Verification
from remediation_defs.model.values import digest_of

DOCUMENT, STATUS, CLOSING = "catalog_document", "catalog_incident", "catalog_closing"


def incident_document(namespace: str, incident: str) -> str:
    return document_urn(namespace, f"incident-{digest_of(incident.encode())[:32]}")


def list_effects(
    settings: Settings, activation: Activation, impact: Impact, verification: Verification
) -> tuple[Effect, ...]:
    findings = {finding.consumer.id: finding for finding in verification.findings}
    targets, incident = Exposure.of(impact).targets, activation.incident
    granted: list[JsonValue] = [
        t.fingerprint for t in targets if findings[t.consumer].reason == Reason.CONTROL_GRANTED
    ]
    resolve = settings.incidents.resolve and bool(targets)
    return (
        *(_control(settings.namespace, target, findings[target.consumer]) for target in targets),
        Effect(
            kind=DOCUMENT,
            target=incident_document(settings.namespace, incident),
            summary="Record every receipt in the incident's catalog document",
            intent={GRANTS: granted},
        ),
        Effect(
            kind=STATUS,
            target=incident,
            summary="Move the incident's stage and message",
            intent={GRANTS: granted},
        ),
        Effect(
            kind=CLOSING,
            target=incident,
            summary="Read back the final record, and "
            + ("resolve the incident" if resolve else "leave the incident for a person to resolve"),
            intent={GRANTS: granted, "resolve": resolve},
            deferred=True,
        ),
    )


def _control(namespace: str, target: Target, finding: Finding) -> Effect:
    """A held target has one too, so that its receipt says that nothing was sent."""
    name, granted = finding.consumer.name, finding.reason == Reason.CONTROL_GRANTED
    return Effect(
        kind=CONTROL,
        target=target.urn,
        summary=f"Ask {target.endpoint} to revert {target.business_action} of {name}"
        if granted
        else f"Send nothing for {name}, and record why",
        intent={
            ACTS_FOR: target.consumer,
            GRANTS: [target.fingerprint] if granted else [],
            "namespace": namespace,
            "reason": str(finding.reason),
            "target": target.model_dump(),
        },
    )
