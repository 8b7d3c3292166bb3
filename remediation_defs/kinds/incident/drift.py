"""How the catalog and the grants have moved since a plan was made."""

from collections.abc import Iterator

from remediation_defs.kinds.incident.activations import still_active
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.kinds.incident.targets import Exposure, Target, read_targets
from remediation_defs.kinds.incident.verdicts import reason_for
from remediation_defs.model.plan import Plan
from remediation_defs.model.stages import Impact
from resources.catalog.urns import short_name
from resources.services import Services

OUT_OF_DATE = "The plan is out of date."


def stale(services: Services, plan: Plan) -> Iterator[str]:
    """A new table or chart is no reason to delay a control, so only targets count."""
    incident = still_active(services, Activation.model_validate(plan.request.body))
    if incident is None:
        # Once it is under way, people must still be able to decide what is open. The performer
        # sends nothing new.
        if not services.ledger.approvals.list(plan.migration_id):
            yield "The incident was resolved or withdrawn, so abort this migration."
        return
    reasons = {finding.consumer.id: finding.reason for finding in plan.verification.findings}
    _, impact = read_targets(services, incident)
    then, now = _targets(plan.impact), _targets(impact)
    for target in sorted(then.keys() | now.keys()):
        name = short_name(target)
        if target not in then or target not in now:
            yield f"{name} is {'now' if target in now else 'no longer'} downstream."
        elif then[target] != now[target]:
            yield f"The playbook of {name} has changed."
        elif reason_for(now[target], services.settings.incidents) != reasons[now[target].consumer]:
            yield f"The grant for {name} has changed."


def new_targets(services: Services, plan: Plan) -> tuple[str, ...]:
    """A sentence for each job or model that the incident exposes and the plan does not know."""
    incident = still_active(services, Activation.model_validate(plan.request.body))
    if incident is None:
        return ()
    _, impact = read_targets(services, incident)
    known = _targets(plan.impact)
    return tuple(
        f"{short_name(urn)} is now downstream. Run `remediate plan again {plan.migration_id}`."
        for urn in _targets(impact)
        if urn not in known
    )


def _targets(impact: Impact) -> dict[str, Target]:
    return {target.urn: target for target in Exposure.of(impact).targets}
