"""What a standing grant approves in a person's place."""

from remediation_defs.model.effect import Effect
from remediation_defs.model.plan import Delivery
from remediation_defs.model.settings.incidents import IncidentSettings

POLICY = "policy:standing-grant"
GRANTS = "grants"  # in an effect's intent: those of the controls that it sends or records


def is_standing(settings: IncidentSettings, effect: Effect) -> bool:
    """A control under a standing grant, or a write-back that records one."""
    standing = [grant.fingerprint for grant in settings.grants if grant.standing]
    named = effect.intent.get(GRANTS)
    return isinstance(named, list) and any(each in standing for each in named)


def approved_by_a_person(delivery: Delivery) -> bool:
    return any(approval.approver != POLICY for approval in delivery.approvals)
