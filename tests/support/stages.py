"""The plan job's four stages, without Dagster."""

from remediation_defs.delivery import planning
from resources.ledger.artifacts import Artifact


def plan_stages(services, kind, key):
    impact = Artifact.of(planning.read_impact(services, kind, key))
    migration = services.ledger.migrations.get(key)
    prepared = Artifact.of(planning.prepare(kind, migration, impact), impact_graph=impact)
    verification = planning.verify(kind, migration, impact, prepared)
    verified = Artifact.of(verification, impact_graph=impact, candidate_patches=prepared)
    services.ledger.artifacts.put(key, planning.VERIFICATION_STAGE, verified)
    return planning.package(services, kind, key, impact, prepared, verified).plan
