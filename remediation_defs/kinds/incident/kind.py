"""The incident kind."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from remediation_defs.delivery.record import receipts_of
from remediation_defs.kinds.incident import drift
from remediation_defs.kinds.incident.activations import request_for
from remediation_defs.kinds.incident.controls import ControlPerformer
from remediation_defs.kinds.incident.effects import CLOSING, DOCUMENT, STATUS, list_effects
from remediation_defs.kinds.incident.grants import POLICY, is_standing
from remediation_defs.kinds.incident.impact import whole_impact
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.kinds.incident.progress import controls_gate
from remediation_defs.kinds.incident.records import CONTROL
from remediation_defs.kinds.incident.verdicts import candidates, verify
from remediation_defs.kinds.incident.write_backs import (
    ClosingPerformer,
    DocumentPerformer,
    StatusPerformer,
)
from remediation_defs.model.effect import Effect
from remediation_defs.model.kind import Kind, Performer
from remediation_defs.model.migration import Migration, Request
from remediation_defs.model.plan import Delivery, Gate, Plan
from remediation_defs.model.stages import Impact, Preparation, Verification
from resources.services import Services


def create(services: Services) -> Kind:
    return IncidentKind(services)


@dataclass(frozen=True)
class IncidentKind:
    services: Services

    def resolve(self, body: Mapping[str, JsonValue]) -> Request:
        """A person's request, which unlike the sensor's may reopen an ended migration."""
        request = request_for(self.services, str(body.get("incident", "")).strip())
        earlier = self.services.ledger.migrations.by_trigger(request.trigger)
        return request.model_copy(update={"trigger": ""}) if earlier else request

    def impact(self, migration: Migration) -> Impact:
        return whole_impact(self.services, Activation.of(migration))

    def prepare(self, migration: Migration, impact: Impact) -> Preparation:
        return Preparation(findings=candidates(self.services.settings, impact))

    def verify(
        self, migration: Migration, impact: Impact, preparation: Preparation
    ) -> Verification:
        receipts = receipts_of(self.services.ledger.outbox.entries(migration.id).values())
        return verify(impact, preparation, receipts)

    def effects(
        self, migration: Migration, impact: Impact, verification: Verification
    ) -> tuple[Effect, ...]:
        return list_effects(self.services.settings, Activation.of(migration), impact, verification)

    def performers(self) -> Mapping[str, Performer]:
        return {
            CONTROL: ControlPerformer(self.services),
            DOCUMENT: DocumentPerformer(self.services),
            STATUS: StatusPerformer(self.services),
            CLOSING: ClosingPerformer(self.services),
        }

    def stale(self, plan: Plan) -> tuple[str, ...]:
        return tuple(drift.stale(self.services, plan))

    def standing(self, approver: str, effect: Effect) -> bool:
        return approver == POLICY and is_standing(self.services.settings.incidents, effect)

    def settle(self, delivery: Delivery) -> Gate:
        gate = controls_gate(delivery, self.services.settings.incidents)
        if gate.open and (unplanned := drift.new_targets(self.services, delivery.plan)):
            return Gate(open=False, summary=drift.OUT_OF_DATE, waiting=unplanned)
        return gate

    def close(self) -> None:
        """It keeps no worker and no sandbox."""
