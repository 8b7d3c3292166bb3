"""Counting each incident's activations, so that each gets one migration."""

from collections.abc import Collection
from enum import Enum, auto

from remediation_defs.kinds.incident.incidents import (
    Activation,
    Incident,
    read_incident,
    read_incidents,
)
from remediation_defs.model.errors import Refused
from remediation_defs.model.migration import KindName, Request
from resources.services import Services

_CURRENT = "incident_active"  # URN -> the number of its running activation
_ENDED = "incident_ended"  # URN -> the number of its last ended one
_LEASE = "incident intake"


class Phase(Enum):
    ACTIVE = auto()
    RESOLVED = auto()
    WITHDRAWN = auto()  # or ended in a way that the catalog no longer shows


def running(services: Services) -> dict[str, Activation]:
    numbers = services.ledger.values.list(_CURRENT)
    return {urn: Activation(incident=urn, number=number) for urn, number in numbers.items()}


def is_current(services: Services, activation: Activation) -> bool:
    urn = activation.incident
    return services.ledger.values.get(_CURRENT, [urn]) == {urn: activation.number}


def still_active(services: Services, activation: Activation) -> Incident | None:
    """The incident as it is now, unless this activation of it is over."""
    urn = activation.incident
    if not is_current(services, activation):
        return None
    incident = read_incidents(services.catalog, [urn]).get(urn)
    return incident if incident and incident.active else None


def phase_of(services: Services, activation: Activation) -> Phase:
    incident = read_incidents(services.catalog, [activation.incident]).get(activation.incident)
    if incident is None or incident.withdrawn:
        return Phase.WITHDRAWN
    if incident.active:
        return Phase.ACTIVE if is_current(services, activation) else Phase.WITHDRAWN
    return Phase.RESOLVED


def trigger_of(activation: Activation) -> str:
    return f"incident:{activation.number}:{activation.incident}"


def request_for(services: Services, urn: str) -> Request:
    """For the incident's running activation, which starts now if there is none."""
    values = services.ledger.values
    with services.ledger.leases.hold(_LEASE):
        incident = read_incident(services.catalog, urn)
        if not incident.active:
            raise Refused(
                "incident_not_active",
                f"{urn} is resolved or withdrawn.",
                "Make it active again, or use `remediate incident raise`.",
            )
        number = values.get(_ENDED, [urn]).get(urn, 0) + 1
        values.put(_CURRENT, {urn: number})
    activation = Activation(incident=urn, number=number)
    return Request(
        kind=KindName.INCIDENT,
        slug=f"incident-{incident.title[:40]}",
        title=f"Incident: {incident.title[:200]}",
        body=activation.model_dump(),
        trigger=trigger_of(activation),
    )


def end_inactive(services: Services, urns: Collection[str]) -> None:
    """End the activations of those that are resolved, withdrawn or deleted."""
    found = read_incidents(services.catalog, urns)
    if not (over := [urn for urn in urns if urn not in found or not found[urn].active]):
        return
    values = services.ledger.values
    with services.ledger.leases.hold(_LEASE):
        values.put(_ENDED, values.get(_CURRENT, over))
        values.delete(_CURRENT, over)
