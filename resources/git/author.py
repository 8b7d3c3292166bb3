"""The author of our commits, and the key that signs them."""

from dataclasses import dataclass, field
from pathlib import Path

from remediation_defs.model.home import Home
from remediation_defs.model.settings.commits import CommitSettings
from resources.git.command import ensure_git, setting_variables

# Nobody is there to type a passphrase, so ssh-keygen must fail and not wait.
_NO_PASSPHRASE = {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}


@dataclass(frozen=True)
class Author:
    settings: CommitSettings = field(default_factory=CommitSettings)
    key: str = ""  # as git takes it

    @classmethod
    def of(cls, home: Home, settings: CommitSettings) -> "Author":
        if settings.ssh_key:
            return cls(settings, str((home.root / Path(settings.ssh_key).expanduser()).absolute()))
        return cls(settings, settings.gpg_key)

    def variables(self, date: str) -> dict[str, str]:
        """For `git commit-tree`. They outrank the user's own git configuration."""
        settings = self.settings
        fields = {"NAME": settings.author_name, "EMAIL": settings.author_email, "DATE": date}
        roles = ("AUTHOR", "COMMITTER")
        found = {f"GIT_{role}_{name}": value for role in roles for name, value in fields.items()}
        if settings.ssh_key:
            ensure_git((2, 34), "sign with an SSH key")
            return found | setting_variables("gpg.format", "ssh") | _NO_PASSPHRASE
        return found | setting_variables("gpg.format", "openpgp") if self.key else found
