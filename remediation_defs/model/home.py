"""The state folder."""

import os
from dataclasses import dataclass
from pathlib import Path

HOME_VARIABLE = "REMEDIATION_HOME"


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get(HOME_VARIABLE) or "~/.remediation").expanduser().resolve())

    @property
    def settings_file(self) -> Path:
        return self.root / "remediation.yml"

    @property
    def ledger_file(self) -> Path:
        return self.root / "ledger.db"

    @property
    def catalog_file(self) -> Path:
        return self.root / "catalog.db"

    @property
    def dagster(self) -> Path:
        return self.root / "dagster"

    @property
    def clones(self) -> Path:
        """Our clones, which hold the review branches."""
        return self.root / "clones"

    @property
    def cache(self) -> Path:
        """Keyed by content, and safe to delete."""
        return self.root / "cache"

    @property
    def scratch(self) -> Path:
        """Workspaces and sandboxes of running processes."""
        return self.root / "scratch"
