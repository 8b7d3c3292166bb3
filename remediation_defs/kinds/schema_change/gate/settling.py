"""Whether the producer may ship: the rollout's condition, the decisions, and a fresh read."""

from collections.abc import Collection, Iterator

from remediation_defs.delivery.decisions import decisions_given
from remediation_defs.delivery.owners import held_groups
from remediation_defs.delivery.reviews import reviews_in
from remediation_defs.impact.gaps import listed
from remediation_defs.kinds.schema_change.gate.expansion import Expansion
from remediation_defs.kinds.schema_change.gate.inspection import Inspector, as_decided, recheck
from remediation_defs.kinds.schema_change.gate.release import read_release
from remediation_defs.model.plan import Delivery, Gate
from remediation_defs.model.stages import RolloutName
from remediation_defs.report.status import undecided
from resources.services import Services

_OPENED = {
    RolloutName.STAGED: "The contract step can ship.",
    RolloutName.TOGETHER: "Release the change and its patches together.",
    RolloutName.ALREADY_APPLIED: "The repair is merged.",
}


def settle_gate(services: Services, delivery: Delivery, inspector: Inspector) -> Gate:
    """Writes nothing outside. Cheap checks come first, since a sensor asks every minute."""
    plan, rollout = delivery.plan, delivery.plan.verification.rollout
    release = read_release(services, delivery)
    expansion = Expansion(services, plan) if rollout is RolloutName.STAGED else None
    waiting = [*(expansion.missing() if expansion else ()), *_undecided(services, delivery)]
    waiting += release.waiting
    if expansion and not waiting:
        waiting += expansion.unfilled()
    if not waiting and (readers := inspector.new_readers(as_decided(delivery))):
        waiting += [*readers, f"Run `remediate plan again {plan.migration_id}` to cover that."]
    if not waiting and (problems := recheck(services, delivery, inspector, release.commits)):
        waiting += [f"The code does not verify: {each}" for each in problems]
    if waiting:
        unready = release.absent | release.reworked | {f.consumer.id for f in undecided(delivery)}
        summary = _count(delivery, unready)
        return Gate(open=False, summary=summary, waiting=(*waiting, *release.doubts))
    outcome = f" {_OPENED[rollout]}" if rollout else ""
    if rollout is RolloutName.STAGED and any(r.with_change for r in reviews_in(delivery)):
        outcome = " Release the contract step together with the patches that wait for it."
    return Gate(open=True, summary=_count(delivery, ()) + outcome)


def _count(delivery: Delivery, unready: Collection[str]) -> str:
    findings = delivery.plan.verification.findings
    ready = sum(1 for finding in findings if finding.consumer.id not in unready)
    return f"{ready} of {len(findings)} consumers ready."


def _undecided(services: Services, delivery: Delivery) -> Iterator[str]:
    plan, ledger = delivery.plan, services.ledger
    names = plan.verification.names
    given = decisions_given(ledger.plans, plan, ledger.approvals.list(plan.migration_id))
    awaited: dict[str, tuple[str, ...]] = {}
    stranded: set[str] = set()
    for group in held_groups(plan.verification):
        left = [name for name in group.members if name not in delivery.decisions]
        if left and (declined := group.declined(given)):
            stranded.update(left)
            yield (
                f"No patch is released for {listed(names[name] for name in left)}: that is right "
                f"only together with the patch for {names[declined[0]]}, which was decided "
                f"`{given[declined[0]]}`. Decide `apply` for it instead, or mend the code by hand "
                "and plan again."
            )
        awaited |= dict.fromkeys(left, tuple(name for name in group.awaited if name not in given))
    for consumer in (f.consumer for f in undecided(delivery) if f.consumer.id not in stranded):
        others = awaited.get(consumer.id, ())
        if consumer.id in others or not others:
            owners = f" by {listed(consumer.owners)}" if consumer.owners else ""
            yield f"{consumer.name} is held, and waits for a decision{owners}."
        else:
            yield f"{consumer.name} waits for `apply` on {listed(names[name] for name in others)}."
