"""Which open incident migrations are due for a plan, a standing approval or settling."""

import time
from collections.abc import Iterator

from remediation_defs.delivery.decisions import is_wanted
from remediation_defs.delivery.record import last_gate, load_delivery
from remediation_defs.kinds.incident.activations import is_current, still_active
from remediation_defs.kinds.incident.drift import OUT_OF_DATE
from remediation_defs.kinds.incident.grants import approved_by_a_person, is_standing
from remediation_defs.kinds.incident.incidents import Activation, Incident, read_incidents
from remediation_defs.kinds.incident.progress import controls_gate
from remediation_defs.kinds.incident.records import CONTROL, latest_records
from remediation_defs.kinds.incident.targets import Exposure, inputs_of
from remediation_defs.model.effect import Effect, Status
from remediation_defs.model.migration import KindName, Migration, State
from remediation_defs.model.plan import Delivery
from remediation_defs.model.values import digest_of
from resources.ledger.migrations import OPEN_STATES
from resources.services import Services

_PLANNED = (State.NEEDS_APPROVAL, State.PREPARED)


def to_plan(services: Services) -> Iterator[tuple[str, str]]:
    """Migration IDs, each with a cause that stays the same until it is planned."""
    migrations = services.ledger.migrations.list(KindName.INCIDENT, OPEN_STATES)
    incidents = read_incidents(services.catalog, {Activation.of(m).incident for m in migrations})
    for migration in migrations:
        activation = Activation.of(migration)
        incident = incidents.get(activation.incident)
        if incident and incident.active and is_current(services, activation):
            planned = services.ledger.events.last(migration.id, "plan")
            if _needs_plan(services, migration, incident):
                yield migration.id, f"after {planned.id if planned else 'nothing'}"


def to_apply(services: Services) -> Iterator[tuple[Migration, str]]:
    """Those with unsent work under a standing grant, each with a cause that names that work."""
    settings = services.settings.incidents
    for delivery in _deliveries(services) if any(g.standing for g in settings.grants) else ():
        covered = [effect for effect in delivery.plan.effects if is_standing(settings, effect)]
        unsent = [effect.target for effect in covered if _awaits_apply(delivery, effect)]
        if approved_by_a_person(delivery) or not (unsent or (covered and not delivery.approvals)):
            continue
        incident = still_active(services, Activation.of(delivery.migration))
        if incident and incident.priority <= settings.priority:
            yield delivery.migration, digest_of(unsent)[:12]


def to_settle(services: Services) -> Iterator[str]:
    """Those where settling can change something. One that waits for a person starts no runs."""
    settings = services.settings.incidents
    for delivery in _deliveries(services):
        migration, person = delivery.migration, approved_by_a_person(delivery)
        if not delivery.approvals:
            continue
        records = latest_records(delivery.receipts)
        due = any(
            records[effect.target].is_due(settings, time.time())
            for effect in delivery.plan.effects
            if effect.kind == CONTROL and effect.target in records
            if is_wanted(effect, delivery.decisions) and (person or is_standing(settings, effect))
        )
        gate = controls_gate(delivery, settings)
        finished = gate.open and migration.state is State.PREPARED
        if due or finished or not (gate.open or gate == last_gate(services, migration)):
            yield migration.id


def _deliveries(services: Services) -> Iterator[Delivery]:
    for migration in services.ledger.migrations.list(KindName.INCIDENT, _PLANNED):
        if delivery := load_delivery(services, migration):
            yield delivery


def _awaits_apply(delivery: Delivery, effect: Effect) -> bool:
    """Never attempted, a control that the batch had no time for, or a failed write-back."""
    statuses = {(each.effect, each.target): each.status for each in delivery.receipts}
    retried = Status.SKIPPED if effect.kind == CONTROL else Status.FAILED
    return (
        not effect.deferred
        and is_wanted(effect, delivery.decisions)
        and statuses.get((effect.kind, effect.target)) in (None, retried)
    )


def _needs_plan(services: Services, migration: Migration, incident: Incident) -> bool:
    plan = services.ledger.plans.current(migration)
    if plan is None or migration.state not in _PLANNED:
        return True
    exposure = Exposure.of(plan.impact)
    inputs = inputs_of(incident, exposure.targets, services.settings.incidents)
    return inputs != exposure.inputs or _found_stale(services, migration)


def _found_stale(services: Services, migration: Migration) -> bool:
    """Whether an approval or the gate has found so since the last plan."""
    event = services.ledger.events.last(migration.id, "plan", "failure", "gate")
    detail = event.detail if event else {}
    return bool(
        detail.get("code") == "stale_plan" or detail.get("gate", {}).get("summary") == OUT_OF_DATE
    )
