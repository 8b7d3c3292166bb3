"""Consumers outside dbt: Airflow DAGs, LookML and plain SQL files."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from remediation_defs.model.consumer import Finding
from remediation_defs.model.patch import FilePatch
from remediation_defs.model.plan import Plan
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.model.stages import Impact
from resources.services import Services

if TYPE_CHECKING:
    from remediation_defs.repair.context import RepairContext


@dataclass(frozen=True)
class FileRepairs:
    findings: tuple[Finding, ...] = ()  # upstreams first
    patches: tuple[FilePatch, ...] = ()
    files_read: dict[str, dict[str, str]] = field(default_factory=dict)
    blind_spots: tuple[str, ...] = ()


def repair_files(services: Services, impact: Impact, context: "RepairContext") -> FileRepairs:
    """Repair and prove every reader in the configured folders, at the pinned commits."""
    repositories = _configured(services)
    if not repositories:
        return FileRepairs()
    from remediation_defs.repair.files.repairs import repair_repository

    parts = [repair_repository(services, each, impact, context) for each in repositories]
    return FileRepairs(
        tuple(finding for part in parts for finding in part.findings),
        tuple(patch for part in parts for patch in part.patches),
        {name: files for part in parts for name, files in part.files_read.items()},
        tuple(spot for part in parts for spot in part.blind_spots),
    )


def recheck_files(
    services: Services, plan: Plan, commits: Mapping[str, str], context: "RepairContext"
) -> tuple[str, ...]:
    """A sentence for each reader that, at these commits, would not survive the change."""
    repositories = [each for each in _configured(services) if each.name in commits]
    if not repositories:
        return ()
    from remediation_defs.repair.files.recheck import recheck_repository

    return tuple(
        problem
        for each in repositories
        for problem in recheck_repository(services, each, plan, commits[each.name], context)
    )


def _configured(services: Services) -> list[RepositorySettings]:
    return [r for r in services.settings.repositories if r.airflow or r.lookml or r.sql]
