"""Performing controls. A request goes only to the endpoint of a grant that is in force."""

import os
import time
from collections.abc import Iterator, Sequence

from remediation_defs.kinds.incident.activations import Phase, phase_of
from remediation_defs.kinds.incident.grants import approved_by_a_person
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.kinds.incident.records import (
    OPEN,
    Record,
    history,
    latest_records,
    migrations_of,
)
from remediation_defs.kinds.incident.targets import Target
from remediation_defs.kinds.incident.verdicts import Reason
from remediation_defs.model.effect import Effect, Receipt, Status
from remediation_defs.model.errors import Failure
from remediation_defs.model.plan import Delivery
from resources.controls.client import Call, send
from resources.controls.wire import ControlRequest, Outcome
from resources.services import Services

_UNREAD = Outcome(Status.SKIPPED, "The catalog did not say whether the incident still stands.")


class ControlPerformer:
    def __init__(self, services: Services) -> None:
        self._services, self._settings = services, services.settings.incidents

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        return ""

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        (receipt,) = self.perform_batch([effect], delivery)
        return receipt

    def perform_batch(self, effects: Sequence[Effect], delivery: Delivery) -> Iterator[Receipt]:
        activation = Activation.of(delivery.migration)
        succeeded, latest = self._succeeded(activation), latest_records(delivery.receipts)
        phase, calls = self._phase(activation), dict[Call, Record]()
        for effect in effects:
            target = Target.model_validate(effect.intent["target"])
            request = ControlRequest(
                str(effect.intent["namespace"]),
                activation.incident_id,
                target.urn,
                target.business_action,
            )
            before = _so_far(target, request, latest.get(target.urn))
            call = self._call(effect, target, request)
            if request.key in succeeded:
                yield succeeded[request.key].receipt()
            elif isinstance(call, Call) and (stopped := _stopped(before, phase)):
                yield stopped.receipt()
            elif self._must_wait(before, delivery):
                yield before.receipt()
            elif not isinstance(call, Call):
                yield _after(before, call).receipt()
            elif phase is None and before.status is not Status.ACCEPTED:
                yield _after(before, _UNREAD).receipt()
            else:
                calls[call] = before
        for call, outcome in send(list(calls), self._settings):
            yield _after(calls[call], outcome).receipt()

    def withdraw(self, effect: Effect, delivery: Delivery) -> None:
        """A cancellation cannot be taken back."""

    def _phase(self, activation: Activation) -> Phase | None:
        """None in an outage. Raising would record open outcomes as failed."""
        try:
            return phase_of(self._services, activation)
        except Failure:
            return None

    def _succeeded(self, activation: Activation) -> dict[str, Record]:
        """By idempotency key, under any plan, and in migrations that were aborted too."""
        return {
            record.idempotency_key: record
            for migration in migrations_of(self._services, activation.incident)
            for record in history(self._services, migration)
            if record.status is Status.SUCCEEDED
        }

    def _must_wait(self, before: Record, delivery: Delivery) -> bool:
        if before.status is Status.FAILED and before.http_status:
            return not approved_by_a_person(delivery)  # the receiver's no is final for a policy
        return before.status in OPEN and not before.is_due(self._settings, time.time())

    def _call(self, effect: Effect, target: Target, request: ControlRequest) -> Call | Outcome:
        """The call, or why there is none."""
        planned = effect.intent["reason"]
        if planned == Reason.NO_PLAYBOOK:
            return Outcome(Status.SKIPPED, "Its playbook is incomplete.")
        if planned == Reason.INVALID_ENDPOINT:
            return Outcome(Status.FAILED, f"The endpoint {target.fault}.")
        grant = self._settings.grant(target.fingerprint)
        if planned != Reason.CONTROL_GRANTED or grant is None:
            return Outcome(Status.SKIPPED, "No grant matches its playbook.")
        token = os.environ.get(grant.token_env, "").strip() if grant.token_env else ""
        if grant.token_env and not token:
            return Outcome(Status.FAILED, "The variable in the grant's token_env is not set.")
        return Call(request, grant.endpoint, token)


def _so_far(target: Target, request: ControlRequest, latest: Record | None) -> Record:
    """The record of this request, which is `skipped` until it is attempted."""
    if latest is None or (
        target.fingerprint and latest.idempotency_key not in ("", request.key)  # another action
    ):
        latest = Record(status=Status.SKIPPED)
    elif not target.fingerprint and latest.idempotency_key:
        return latest  # the playbook is gone, but what was sent under it stays on record
    identity = {
        "incident_id": request.incident_id,
        "target_urn": target.urn,
        "entity_type": target.entity_type,
        "business_action": target.business_action,
        "endpoint": target.endpoint,
        "idempotency_key": request.key,
    }
    return latest.model_copy(update=identity | {"stopped": False})


def _stopped(before: Record, phase: Phase | None) -> Record | None:
    """Its record, if the end of the incident rules the request out."""
    if phase in (None, Phase.ACTIVE) or before.status is Status.ACCEPTED:
        return None
    if before.status is Status.OUTCOME_UNKNOWN:
        # It may never have arrived, and then a repeat would act on a false alarm.
        error = "Not repeated, because the incident was withdrawn."
        stopped = before.model_copy(update={"stopped": True, "error": error})
        return stopped if phase is Phase.WITHDRAWN else None
    error = f"Not sent{' again' if before.attempts else ''}, because the incident is over."
    return _after(before, Outcome(Status.SKIPPED, error)).model_copy(update={"stopped": True})


def _after(before: Record, outcome: Outcome) -> Record:
    sent = outcome.http_status is not None or outcome.status in OPEN
    attempt = {"attempts": before.attempts + 1, "attempted_at": time.time()}
    if not sent and before.status is Status.SUCCEEDED:
        return before
    if not sent and before.status in OPEN:
        # Failing to repeat it says nothing of the request that did leave.
        return before.model_copy(update=attempt | {"error": f"Not repeated. {outcome.error}"})
    result = {
        "status": outcome.status,
        "http_status": outcome.http_status,
        "external_receipt_id": outcome.receipt_id,
        "error": outcome.error,
    }
    return before.model_copy(update=result | attempt if sent else result)
