"""The commits that a migration was first planned on. Later code has to give their rows."""

from collections.abc import Mapping

from remediation_defs.model.migration import Migration
from resources.services import Services


def reference_commits(
    services: Services, migration: Migration, commits: Mapping[str, str]
) -> dict[str, str]:
    """Each plan passes them on to the next. A repository added since then starts at `commits`."""
    plans = services.ledger.plans
    current = plans.current(migration)
    if current is None:
        return dict(commits)
    # A plan from version 0.1 records none, but the migration's oldest plan is still there.
    oldest = plans.get(migration.id, plans.digests(migration.id)[0]) or current
    first = current.impact.reference or oldest.impact.commits
    return {name: first.get(name, commit) for name, commit in commits.items()}
