"""Carrying out an approval."""

from remediation_defs.delivery.authorisation import authorise
from remediation_defs.delivery.outbox import OutboxRunner, raise_if_failed
from remediation_defs.model.kind import Kind
from remediation_defs.model.plan import Approval, Delivery
from resources.services import Services


def apply_approval(
    services: Services, kind: Kind, migration_id: str, approval: Approval
) -> Delivery:
    """Perform what the approval covers and is not yet done. Deferred effects wait for `settle`."""
    with authorise(services, kind, migration_id, approval) as authorisation:
        runner = OutboxRunner(services, kind, authorisation.delivery, authorisation.lease)
        if not authorisation.delivery.migration.state.ended:
            runner.perform(effect for effect in authorisation.effects if not effect.deferred)
    raise_if_failed(runner.failed.values(), "Approve again to retry only what failed.")
    return runner.delivery
