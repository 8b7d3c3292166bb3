"""Plans that the request job has asked for, until a sensor launches them."""

from collections.abc import Iterable

from resources.services import Services

_QUEUE = "plan_queue"


def queue_plan(services: Services, migration_id: str, ticket: str) -> None:
    services.ledger.values.put(_QUEUE, {ticket: migration_id})


def queued_plans(services: Services) -> dict[str, str]:
    """Migration IDs by ticket."""
    return services.ledger.values.list(_QUEUE)


def remove_tickets(services: Services, tickets: Iterable[str]) -> None:
    services.ledger.values.delete(_QUEUE, tickets)
