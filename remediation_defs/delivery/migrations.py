"""Opening a migration, and aborting one."""

import re
import secrets
import unicodedata

from remediation_defs.delivery.outbox import withdraw_effects
from remediation_defs.delivery.record import load_delivery
from remediation_defs.model.errors import Refused
from remediation_defs.model.kind import Kind
from remediation_defs.model.migration import KindName, Migration, Request, State
from resources.ledger.migrations import request_key
from resources.services import Services

_SLUG_LENGTH = 60


def open_migration(services: Services, request: Request) -> Migration:
    """The request's open migration, or a new one. A trigger never gets a second migration."""
    return services.ledger.migrations.open(request, lambda n: _new_id(request, n))


def abort_migration(
    services: Services, kind: Kind, migration_id: str, by: str, reason: str
) -> Migration:
    """End it, then take back what can be. Repeating this retries the withdrawals that failed."""
    ledger = services.ledger
    with ledger.leases.hold(migration_id, waiting=services.progress) as lease:
        migration = ledger.migrations.get(migration_id)
        if migration.state is State.COMMITTED:
            raise Refused(
                "migration_ended",
                f"{migration_id} is committed, so it cannot be aborted.",
                "To undo it, plan the opposite change.",
            )
        if migration.state is not State.ABORTED:
            migration = ledger.migrations.transition(migration, State.ABORTED, by=by, reason=reason)
        if delivery := load_delivery(services, migration):
            withdraw_effects(services, kind, delivery, lease)
        return migration


def _new_id(request: Request, generation: int) -> str:
    if request.kind is KindName.ERASURE:
        # A hash of the request would let anyone test a guess at its subject.
        return f"erasure-{secrets.token_hex(6)}"
    letters = unicodedata.normalize("NFKD", request.slug).encode("ascii", "ignore").decode()
    slug = re.sub(r"[^a-z0-9_]+", "-", letters.lower())[:_SLUG_LENGTH].strip("-")
    return f"{slug or request.kind}-{request_key(request)[:6]}-{generation}"
