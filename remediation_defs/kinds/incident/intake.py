"""One tick of the incident sensor: open a migration for each activation, abort withdrawn ones."""

import time
from collections.abc import Iterator
from contextlib import suppress

from remediation_defs.delivery.migrations import open_migration
from remediation_defs.kinds.incident.activations import (
    end_inactive,
    is_current,
    request_for,
    running,
    trigger_of,
)
from remediation_defs.kinds.incident.incidents import INFO, Activation, Incident, incidents_in
from remediation_defs.model.errors import BadInput, Failure, Refused
from remediation_defs.model.migration import KindName, State
from resources.ledger.migrations import OPEN_STATES
from resources.services import Services

_SCAN = "incident_scan"


def take_in(services: Services) -> list[str]:
    """Says what it did, a sentence each."""
    end_inactive(services, running(services))
    notes = list(_abort_withdrawn(services))
    current, migrations = running(services), services.ledger.migrations
    for incident in _urgent(services):
        known = current.get(incident.urn)
        if known is None or not migrations.by_trigger(trigger_of(known)):
            with suppress(BadInput, Refused):  # deleted or resolved since the scan
                migration = open_migration(services, request_for(services, incident.urn))
                notes.append(f"Opened {migration.id}.")
    return notes


def _urgent(services: Services) -> Iterator[Incident]:
    """A scan that outlasts its tick goes on in the next. One that fails starts again."""
    values, settings = services.ledger.values, services.settings
    deadline = time.monotonic() + settings.sensor.tick_seconds
    if cursor := values.find(_SCAN, "cursor"):
        values.delete(_SCAN, ["cursor"])
    while True:
        page = services.catalog.scan("incident", [INFO], {"state": "ACTIVE"}, cursor)
        for incident in sorted(incidents_in(page.entities).values(), key=lambda i: i.priority):
            # The index that chose them can lag behind the aspect.
            if incident.active and incident.priority <= settings.incidents.priority:
                yield incident
        if not (cursor := page.cursor):
            return
        if time.monotonic() > deadline:
            values.put(_SCAN, {"cursor": cursor})
            return


def _abort_withdrawn(services: Services) -> Iterator[str]:
    ledger = services.ledger
    for migration in ledger.migrations.list(KindName.INCIDENT, OPEN_STATES):
        activation = Activation.of(migration)
        if is_current(services, activation):
            continue
        # A run that holds the lease may be approving it: the next tick looks again.
        with suppress(Failure, Refused), ledger.leases.hold(migration.id, wait=0):
            if not ledger.approvals.list(migration.id):  # so there is no effect to withdraw
                reason = "The incident was resolved or withdrawn before approval."
                ledger.migrations.transition(migration, State.ABORTED, by="sensor", reason=reason)
                yield f"Aborted {migration.id}. {reason}"
