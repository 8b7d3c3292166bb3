"""Reviews that an earlier plan delivered, and that a new plan has no released patch for."""

from collections.abc import Iterator, Sequence

from remediation_defs.delivery.decisions import decisions_in_force, is_wanted
from remediation_defs.delivery.digest import verification_digest
from remediation_defs.delivery.reviews import BRANCH, PULL_REQUEST, Review, review_of
from remediation_defs.model.effect import Effect
from remediation_defs.model.plan import Plan
from remediation_defs.model.stages import Verification
from resources.ledger.store import Ledger
from resources.services import Services


def retirement_effects(
    services: Services, migration_id: str, verification: Verification, planned: Sequence[Effect]
) -> tuple[Effect, ...]:
    """One for each, under the review's own target, so that its receipt replaces the old one.

    They come from approved plans, not from receipts: performing a plan must not alter its digest.
    """
    configured = {repository.name for repository in services.settings.repositories}
    verified = verification_digest(verification)
    current = {(e.kind, review_of(e).name): review_of(e) for e in planned}
    taken = {(effect.kind, effect.target) for effect in planned}
    effects: dict[tuple[str, str], Effect] = {}
    for plan, delivered in _approved(services.ledger, migration_id):
        is_same = verification_digest(plan.verification) == verified
        for effect in delivered:
            review = review_of(effect)
            key = (effect.kind, review.name)
            if key in taken or review.repository not in configured:
                continue
            if not (is_same and effect in planned):
                emptied = review.model_copy(update={"consumers": (), "after": ()})
                effects[key] = _effect(effect.kind, current.get(key, emptied))
    return tuple(effects[key] for key in sorted(effects))


def _approved(ledger: Ledger, migration_id: str) -> Iterator[tuple[Plan, list[Effect]]]:
    """Each approved plan, with the effects on reviews that its decisions called for."""
    approvals = ledger.approvals.list(migration_id)
    counts = {approval.plan_digest: count for count, approval in enumerate(approvals, 1)}
    for digest, count in counts.items():
        if plan := ledger.plans.get(migration_id, digest):
            decisions = decisions_in_force(ledger.plans, plan, approvals[:count])
            effects = (e for e in plan.effects if e.kind in (BRANCH, PULL_REQUEST))
            yield plan, [effect for effect in effects if is_wanted(effect, decisions)]


def _effect(kind: str, review: Review) -> Effect:
    what = (
        f"Close the earlier pull request in {review.github} if it is open, and remove its branch"
        if review.github
        else f"Remove the earlier review branch of {review.name}"
    )
    return Effect(
        kind=kind,
        target=review.name,
        summary=f"{what}, unless a patch for it is decided `apply`" if review.consumers else what,
        intent={"review": review.model_dump(mode="json"), "patch": None},
    )
