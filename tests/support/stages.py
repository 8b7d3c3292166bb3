"""The plan job's four stages, without Dagster."""

from contextlib import closing, contextmanager

from remediation_defs.delivery import planning
from remediation_defs.delivery.migrations import open_migration
from remediation_defs.kinds import open_kind
from resources.ledger.artifacts import Artifact


def plan_stages(services, kind, key):
    impact = Artifact.of(planning.read_impact(services, kind, key))
    migration = services.ledger.migrations.get(key)
    prepared = Artifact.of(planning.prepare(kind, migration, impact), impact_graph=impact)
    verification = planning.verify(kind, migration, impact, prepared)
    verified = Artifact.of(verification, impact_graph=impact, candidate_patches=prepared)
    services.ledger.artifacts.put(key, planning.VERIFICATION_STAGE, verified)
    return planning.package(services, kind, key, impact, prepared, verified).plan


@contextmanager
def schema_change(services, change):
    """The kind, the change's migration and its impact: all that the later stages are given."""
    with closing(open_kind("schema_change", services)) as kind:
        migration = open_migration(services, kind.resolve(change.model_dump(mode="json")))
        yield kind, migration, kind.impact(migration)


def verify_change(services, change):
    with schema_change(services, change) as (kind, migration, impact):
        return kind.verify(migration, impact, kind.prepare(migration, impact))
