"""What a schema change writes to repositories and to GitHub."""

from collections.abc import Mapping

from remediation_defs.delivery.branches import branch_performers
from remediation_defs.delivery.pull_requests.performer import PullRequests
from remediation_defs.delivery.pull_requests.reviewers import owners_at
from remediation_defs.delivery.pull_requests.status import (
    COMMIT_STATUS,
    ProducerStatus,
    status_effect,
)
from remediation_defs.delivery.retirement import retirement_effects
from remediation_defs.delivery.reviews import PULL_REQUEST, patch_effects
from remediation_defs.model.change import SchemaChange
from remediation_defs.model.effect import Effect
from remediation_defs.model.kind import Performer
from remediation_defs.model.migration import Migration
from remediation_defs.model.stages import Impact, Verification
from resources.github.address import pull_address
from resources.github.client import GitHub
from resources.services import Services


def review_effects(
    services: Services, migration: Migration, impact: Impact, verification: Verification
) -> tuple[Effect, ...]:
    settings = services.settings
    effects = patch_effects(migration, verification, settings, owners_at(services, impact.commits))
    effects += retirement_effects(services, migration.id, verification, effects)
    if producer := SchemaChange.model_validate(migration.request.body).producer_pr:
        # First, so that the producer is held back before anything else can go wrong.
        pull = pull_address(producer, settings.github)
        return (status_effect(settings.namespace, pull), *effects)
    return effects


def review_performers(services: Services) -> Mapping[str, Performer]:
    github = GitHub(services.settings.github, services.progress)
    return {
        **branch_performers(services),
        PULL_REQUEST: PullRequests(services, github),
        COMMIT_STATUS: ProducerStatus(services, github),
    }
