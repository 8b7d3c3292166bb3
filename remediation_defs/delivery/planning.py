"""The four planning stages. Each records what it was made from, and refuses a mismatch."""

from dataclasses import dataclass

from remediation_defs.delivery.catalog.older_servers import storable
from remediation_defs.delivery.digest import differences, plan_digest
from remediation_defs.model.errors import Refused
from remediation_defs.model.kind import Kind
from remediation_defs.model.migration import Migration, State
from remediation_defs.model.plan import Plan
from remediation_defs.model.stages import Impact, Preparation, Verification
from resources.ledger.artifacts import Artifact
from resources.ledger.outbox import effect_key
from resources.ledger.store import Ledger
from resources.services import Services

VERIFICATION_STAGE = "sandbox_verification"


@dataclass(frozen=True)
class Packaged:
    migration: Migration
    plan: Plan
    previous_digest: str | None
    differences: tuple[str, ...]


def read_impact(services: Services, kind: Kind, migration_id: str) -> Impact:
    ledger = services.ledger
    with ledger.leases.hold(migration_id, waiting=services.progress):
        migration = ledger.migrations.get(migration_id)
        if migration.state is State.DETECTED:
            migration = ledger.migrations.transition(migration, State.PREPARING)
    return kind.impact(migration)


def prepare(kind: Kind, migration: Migration, impact: Artifact) -> Preparation:
    return kind.prepare(migration, Impact.model_validate(impact.body))


def verify(
    kind: Kind, migration: Migration, impact: Artifact, preparation: Artifact
) -> Verification:
    _ensure_made_from(preparation, impact_graph=impact)
    return kind.verify(
        migration, Impact.model_validate(impact.body), Preparation.model_validate(preparation.body)
    )


def package(
    services: Services,
    kind: Kind,
    migration_id: str,
    impact: Artifact,
    preparation: Artifact,
    verification: Artifact,
) -> Packaged:
    """Build the plan and make it current. For an ended migration, only compare it."""
    _ensure_made_from(verification, impact_graph=impact, candidate_patches=preparation)
    ledger = services.ledger
    plan = _build_plan(
        services,
        kind,
        ledger.migrations.get(migration_id),
        Impact.model_validate(impact.body),
        Verification.model_validate(verification.body),
    )
    with ledger.leases.hold(migration_id, waiting=services.progress):
        migration = ledger.migrations.get(migration_id)
        previous = ledger.plans.current(migration)
        changes = differences(previous, plan) if previous else ()
        if not migration.state.ended:
            migration = _adopt(ledger, migration, plan)
        name = "replay" if migration.state.ended else "plan"
        ledger.events.add(migration_id, name, digest=plan.digest, differences=changes)
    return Packaged(migration, plan, previous.digest if previous else None, changes)


def _build_plan(
    services: Services, kind: Kind, migration: Migration, impact: Impact, verification: Verification
) -> Plan:
    effects, left_out = storable(services, kind.effects(migration, impact, verification))
    impact = impact.model_copy(update={"blind_spots": (*impact.blind_spots, *left_out)})
    if len(set(map(effect_key, effects))) < len(effects):
        raise ValueError("two effects of one plan have the same kind and target")
    draft = Plan(
        migration_id=migration.id,
        request=migration.request,
        impact=impact,
        verification=verification,
        effects=effects,
        digest="",
    )
    return draft.model_copy(update={"digest": plan_digest(draft)})


def _adopt(ledger: Ledger, migration: Migration, plan: Plan) -> Migration:
    ledger.plans.put(plan)
    if plan.digest != migration.plan_digest:
        migration = ledger.migrations.transition(migration, State.PREPARING, plan.digest)
    # A plan that failed verification can be read, but waits for no approval.
    if migration.state is State.PREPARING and not plan.verification.blockers:
        migration = ledger.migrations.transition(migration, State.NEEDS_APPROVAL)
    return migration


def _ensure_made_from(artifact: Artifact, **inputs: Artifact) -> None:
    for stage, current in inputs.items():
        if artifact.inputs.get(stage) != current.hash:
            raise Refused(
                "input_mismatch",
                f"{stage} has changed since the assets after it were materialized.",
                "Run the whole plan job.",
            )
