"""Where evidence is kept: a folder, and if one is named, a branch of a repository."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from remediation_defs.model.errors import Failure
from remediation_defs.model.patch import FilePatch, Splice
from remediation_defs.model.values import Value
from resources.atomic import replace_file
from resources.git.author import Author
from resources.git.checkout import credentials, is_url
from resources.git.remote import Remote
from resources.git.review_clone import ReviewClone
from resources.services import Services

_CLONE = ".erasure-evidence"  # no repository's name can start with a dot


class Destination(Value):
    """As configured when the plan was made, so that the approval covers it."""

    folder: str
    repository: str
    url: str


@dataclass(frozen=True)
class Archive:
    services: Services
    destination: Destination
    migration_id: str
    digest: str

    @property
    def branch(self) -> str:
        return f"erasure/{self.migration_id}"

    def path(self, name: str) -> str:
        """Each plan has a folder, so that a link to an earlier plan keeps its checksum."""
        return f"{self.migration_id}/{self.digest[:12]}/{name}"

    def file(self, name: str) -> Path:
        folder = Path(self.destination.folder).expanduser()
        return self.services.home.root / folder / self.path(name)

    def link(self, name: str) -> str:
        path, site = self.path(name), self.services.settings.github.web_url
        if template := self.destination.url:
            return template.replace("{path}", path).replace("{branch}", self.branch)
        host = re.escape(site.partition("://")[2])
        on_github = rf"(?:\w+://)?(?:\w+@)?{host}[:/]([^/]+/[^/]+?)(?:\.git)?/?"
        if found := re.fullmatch(on_github, self.destination.repository):
            return f"{site}/{found[1]}/blob/{self.branch}/{path}"
        return self.file(name).resolve().as_uri()

    def write(self, name: str, text: str) -> None:
        file = self.file(name)
        try:
            replace_file(file, text.encode())
            stored = file.read_bytes()
        except OSError as error:
            message = f"Cannot write {file}: {error.strerror}."
            raise Failure("evidence_unwritable", message, "Check its permissions.") from error
        if stored != text.encode():
            raise Failure("read_back_failed", f"{file} is not what was just written.")

    def push(self, files: Mapping[str, str]) -> str:
        """Commit on top of whatever the branch has, and give the commit that the remote shows."""
        home, url = self.services.home, self.destination.repository
        url = url if is_url(url) else os.fspath(home.root / Path(url).expanduser())
        clone = ReviewClone.of(home, _CLONE)
        remote = Remote(clone, url, credentials(url, self.services.settings.github))
        with self.services.ledger.leases.hold("the evidence repository"):
            # Only a pattern may match nothing, as it does before the first push.
            tip = remote.fetch(f"{self.branch}*", self.branch).get(self.branch)
            base = tip or clone.run("mktree")
            present = remote.files(tip, list(map(self.path, files))) if tip else {}
            patches = [
                _replacing(self.path(name), present.get(self.path(name)), text)
                for name, text in files.items()
            ]
            tree = clone.tree(base, patches)
            if tip and tree == clone.tree_of(tip):
                return tip
            message = f"Record the evidence of {self.migration_id}"
            author = Author.of(home, self.services.settings.commits)
            commit = clone.commit(tree, [tip] if tip else [], message, datetime.now(UTC), author)
            remote.push(self.branch, commit, expected=tip)
            return commit


def _replacing(path: str, stored: bytes | None, text: str) -> FilePatch:
    before = None if stored is None else stored.decode(errors="replace")
    splice = Splice(start=0, end=len(before or ""), text=text)
    return FilePatch(repository=_CLONE, path=path, before=before, splices=(splice,))
