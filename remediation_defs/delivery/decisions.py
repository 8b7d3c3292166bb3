"""Answers to held consumers: reading them, and carrying them from plan to plan."""

from collections.abc import Iterable, Mapping

from remediation_defs.delivery.digest import consumer_digest
from remediation_defs.delivery.owners import WAITS_FOR_OWNER, effective_decisions, held_groups
from remediation_defs.model.consumer import Consumer, Decision, Verdict
from remediation_defs.model.effect import Effect, Status
from remediation_defs.model.errors import BadInput, Refused, did_you_mean
from remediation_defs.model.plan import Approval, Delivery, Plan
from resources.ledger.plans import Plans

# An effect with this key in its intent acts for that consumer, which a person may answer instead.
ACTS_FOR = "acts_for"


def read_decisions(delivery: Delivery, typed: Mapping[str, str]) -> dict[str, Decision]:
    """Decisions by consumer ID, from decisions by name, ID or URN."""
    decisions: dict[str, Decision] = {}
    answerable = _answerable(delivery)
    for name, word in typed.items():
        decision = _decision(word)
        consumer = _find(delivery.plan, name, answerable)
        if decisions.setdefault(consumer.id, decision) is not decision:
            raise BadInput("bad_decision", f"{consumer.name} is decided twice.", "Keep one.")
        if delivery.decisions.get(consumer.id) is not decision:
            _ensure_possible(delivery, consumer, decision, answerable)
    _ensure_no_split(delivery.plan, decisions)
    return decisions


def decisions_in_force(
    plans: Plans, plan: Plan, approvals: Iterable[Approval]
) -> dict[str, Decision]:
    return effective_decisions(plan.verification, decisions_given(plans, plan, approvals))


def decisions_given(plans: Plans, plan: Plan, approvals: Iterable[Approval]) -> dict[str, Decision]:
    """The latest for each consumer whose patch and evidence are as they were when it was made."""
    decisions = {}
    for approval in approvals:
        if approval.plan_digest == plan.digest:
            decisions.update(approval.decisions)
        elif approval.decisions and (old := plans.get(plan.migration_id, approval.plan_digest)):
            for consumer, decision in approval.decisions.items():
                then = consumer_digest(old.verification, consumer)
                if then == consumer_digest(plan.verification, consumer):
                    decisions[consumer] = decision
    return decisions


def is_wanted(effect: Effect, decisions: Mapping[str, Decision]) -> bool:
    """Whether the decisions call for this effect."""
    if effect.condition:
        return decisions.get(effect.condition) is Decision.APPLY
    return decisions.get(str(effect.intent.get(ACTS_FOR)), Decision.APPLY) is Decision.APPLY


def _decision(word: str) -> Decision:
    try:
        return Decision(word.strip().lower().replace("-", "_"))
    except ValueError:
        hint = f"Use {', '.join(Decision)}."
        raise BadInput("bad_decision", f"{word!r} is not a decision.", hint) from None


def _answerable(delivery: Delivery) -> set[str]:
    """The held consumers, and those whose effect did not succeed."""
    unsettled = {(r.effect, r.target) for r in delivery.receipts if r.status != Status.SUCCEEDED}
    plan = delivery.plan
    return {f.consumer.id for f in plan.verification.findings if f.verdict is Verdict.HELD} | {
        str(effect.intent[ACTS_FOR])
        for effect in plan.effects
        if ACTS_FOR in effect.intent and (effect.kind, effect.target) in unsettled
    }


def _find(plan: Plan, name: str, answerable: set[str]) -> Consumer:
    consumers = [finding.consumer for finding in plan.verification.findings]
    matches = [c for c in consumers if c.id == name] or [
        c for c in consumers if name.lower() in map(str.lower, (c.id, c.name, *c.urns))
    ]
    matches = [c for c in matches if c.id in answerable] or matches
    if len(matches) > 1:
        ids = ", ".join(consumer.id for consumer in matches)
        raise BadInput("ambiguous_consumer", f"{name!r} could be {ids}.", "Use one of these IDs.")
    if not matches:
        raise BadInput(
            "unknown_consumer",
            f"The plan has no consumer {name!r}.",
            did_you_mean(name, (c.name for c in consumers))
            or f"`remediate show {plan.migration_id}` lists the held ones.",
        )
    return matches[0]


def _ensure_possible(
    delivery: Delivery, consumer: Consumer, decision: Decision, answerable: set[str]
) -> None:
    if consumer.id not in answerable:
        raise BadInput("bad_decision", f"{consumer.name} is not held.", "It needs no decision.")
    if decision is Decision.ACCEPT:
        findings = delivery.plan.verification.findings
        if not any(f.consumer.id == consumer.id and f.shows_difference for f in findings):
            raise BadInput(
                "bad_decision",
                f"The plan shows no difference in the rows of {consumer.name} to accept.",
                "Mend it and plan again, or decide `handled` or `not_affected`.",
            )
    elif decision is Decision.APPLY:
        # For a consumer that waits for another's owner, `apply` can only take back another answer.
        if consumer.id not in delivery.decisions:
            _ensure_not_waiting(delivery.plan, consumer)
        if not any(effect.condition == consumer.id for effect in delivery.plan.effects):
            raise BadInput(
                "bad_decision",
                f"{consumer.name} has no verified patch to apply.",
                "Decide `handled` or `not_affected`.",
            )
    elif delivery.decisions.get(consumer.id) is Decision.APPLY:
        raise Refused(
            "already_applied",
            f"The patch for {consumer.name} has already been released.",
            "To take it back, abort the migration.",
        )


def _ensure_not_waiting(plan: Plan, consumer: Consumer) -> None:
    findings = {finding.consumer.id: finding for finding in plan.verification.findings}
    if findings[consumer.id].reason == WAITS_FOR_OWNER:
        (group,) = (each for each in held_groups(plan.verification) if consumer.id in each.members)
        names = ", ".join(findings[each].consumer.name for each in group.awaited)
        raise BadInput(
            "bad_decision",
            f"The patch for {consumer.name} is right only together with that of {names}.",
            f"Deciding `apply` for {names} releases it.",
        )


def _ensure_no_split(plan: Plan, decisions: Mapping[str, Decision]) -> None:
    names = plan.verification.names
    for group in held_groups(plan.verification) if decisions else ():
        applied = [name for name in group.members if decisions.get(name) is Decision.APPLY]
        if applied and (declined := group.declined(decisions)):
            raise BadInput(
                "bad_decision",
                f"The patch for {names[applied[0]]} is right only together with that of "
                f"{names[declined[0]]}.",
                f"Leave {names[declined[0]]} out, or mend it by hand and plan again.",
            )
