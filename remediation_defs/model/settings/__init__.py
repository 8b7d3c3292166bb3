"""The contents of remediation.yml, a module for each section."""

from typing import Literal

from pydantic import Field

from remediation_defs.model.errors import Failure
from remediation_defs.model.settings.applications import ApplicationSettings
from remediation_defs.model.settings.approvals import ApprovalSettings
from remediation_defs.model.settings.catalog import CatalogSettings
from remediation_defs.model.settings.commits import CommitSettings
from remediation_defs.model.settings.deployment import DeploymentSettings
from remediation_defs.model.settings.erasure import ErasureSettings
from remediation_defs.model.settings.github import GitHubSettings
from remediation_defs.model.settings.incidents import IncidentSettings
from remediation_defs.model.settings.notifications import NotificationSettings
from remediation_defs.model.settings.repair import RepairSettings
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.model.settings.sandbox import SandboxSettings
from remediation_defs.model.settings.sensor import SensorSettings
from remediation_defs.model.values import Value


class Settings(Value):
    version: Literal[1] = 1
    # Prefixes our structured properties, tags and idempotency keys.
    namespace: str = Field(default="remediation", pattern=r"^[A-Za-z][A-Za-z0-9_.-]*$")
    repositories: tuple[RepositorySettings, ...] = ()
    applications: tuple[ApplicationSettings, ...] = ()
    catalog: CatalogSettings = CatalogSettings()
    repair: RepairSettings = RepairSettings()
    sandbox: SandboxSettings = SandboxSettings()
    approvals: ApprovalSettings = ApprovalSettings()
    github: GitHubSettings = GitHubSettings()
    commits: CommitSettings = CommitSettings()
    incidents: IncidentSettings = IncidentSettings()
    erasure: ErasureSettings = ErasureSettings()
    sensor: SensorSettings = SensorSettings()
    notifications: NotificationSettings = NotificationSettings()
    deployment: DeploymentSettings = DeploymentSettings()

    def repository(self, name: str) -> RepositorySettings:
        for repository in self.repositories:
            if repository.name == name:
                return repository
        raise Failure("unknown_repository", f"remediation.yml no longer has the repository {name}.")
