"""Jobs that the command line has asked the workers for. A ticket stays until its job has ended."""

import time
import uuid

from pydantic import JsonValue

from remediation_defs.model.values import Value
from resources.services import Services

_TICKETS = "tickets"


class Ticket(Value):
    job: str
    migration_id: str
    config: dict[str, JsonValue]
    cancelled: bool = False


def submit(services: Services, ticket: Ticket) -> str:
    """Its number. Numbers sort by age."""
    number = f"{time.time_ns():x}-{uuid.uuid4().hex[:8]}"
    services.ledger.values.put(_TICKETS, {number: ticket.model_dump(mode="json")})
    return number


def cancel(services: Services, number: str, ticket: Ticket) -> None:
    services.ledger.values.put(_TICKETS, {number: ticket.model_dump() | {"cancelled": True}})


def open_tickets(services: Services) -> dict[str, Ticket]:
    stored = services.ledger.values.list(_TICKETS)
    return {number: Ticket.model_validate(body) for number, body in stored.items()}


def is_open(services: Services, number: str) -> bool:
    return bool(services.ledger.values.get(_TICKETS, [number]))


def close(services: Services, number: str) -> None:
    services.ledger.values.delete(_TICKETS, [number])
