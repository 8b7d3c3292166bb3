"""Our own bare clone of a repository. Commits are built from objects, so no filter or hook runs."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from remediation_defs.model.errors import Failure
from remediation_defs.model.home import Home
from remediation_defs.model.patch import FilePatch
from resources.git.author import Author
from resources.git.command import GitError, clear_dead_locks, git
from resources.git.refs import REF_FORMAT, commits_by_ref

_DELETED = "refs/remediation/deleted/"
_FILE_MODES = ("100644", "100755")


@dataclass(frozen=True)
class ReviewClone:
    folder: Path

    @classmethod
    def of(cls, home: Home, repository: str) -> "ReviewClone":
        return cls(home.clones / f"{repository}.git")

    def create(self, *options: str) -> None:
        """Make it, or clear what a killed git left in it. The options are for `git init`."""
        self.folder.mkdir(parents=True, exist_ok=True)
        clear_dead_locks(self.folder)
        git(self.folder, "init", "--quiet", "--bare", "--template=", *options)

    def fetch(self, source: Path, commit: str) -> None:
        """Copy a commit and its history from a local repository, which is only read."""
        hashing = git(source, "rev-parse", "--show-object-format").decode().strip()
        self.create(f"--object-format={hashing}")
        top = git(source, "rev-parse", "--absolute-git-dir").decode().removesuffix("\n")
        options = ("--quiet", "--no-tags", "--update-shallow", "--no-auto-gc")
        self.run("fetch", *options, "--", top, f"+{commit}:refs/remediation/base")

    def head(self, branch: str) -> str | None:
        return self._tip(f"refs/heads/{branch}")

    def former_head(self, branch: str) -> str | None:
        """Of a branch that we deleted. People may still have copies of it."""
        return self._tip(f"{_DELETED}{branch}")

    def read(self, revision: str, path: str) -> bytes:
        return git(self.folder, "--git-dir=.", "cat-file", "blob", f"{revision}:{path}")

    def tree_of(self, commit: str) -> str:
        return self.run("rev-parse", f"{commit}^{{tree}}")

    def tree(self, base: str, patches: Sequence[FilePatch]) -> str:
        """The base's tree with these patches applied."""
        entries = "".join(
            f"{self._mode(base, patch)} {self._blob(patch.after)}\t{patch.path}\0"
            for patch in patches
        )
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            index = {"GIT_INDEX_FILE": str(Path(scratch, "index"))}
            self.run("read-tree", base, env=index)
            self.run("update-index", "-z", "--index-info", stdin=entries, env=index)
            return self.run("write-tree", env=index)

    def commit(
        self,
        tree: str,
        parents: Sequence[str],
        message: str,
        date: datetime,
        author: Author | None = None,
    ) -> str:
        """Unless it is signed, the same arguments always give the same commit."""
        author = author or Author()
        env = author.variables(f"@{int(date.timestamp())} +0000")
        signing = f"--gpg-sign={author.key}" if author.key else "--no-gpg-sign"
        lineage = [word for parent in parents for word in ("-p", parent)]
        try:
            return self.run("commit-tree", signing, *lineage, tree, stdin=message, env=env)
        except GitError as error:
            if not author.key:
                raise
            raise Failure(
                "signing_failed",
                f"Cannot sign a commit with {author.key}. {' '.join(error.message.split())}",
                "Check `commits` in remediation.yml. A key with a passphrase needs its agent.",
            ) from error

    def is_ancestor(self, old: str, new: str) -> bool:
        return not self.run("rev-list", "--max-count=1", old, f"^{new}")

    def independent(self, commits: Sequence[str]) -> list[str]:
        """Those that no other one descends from."""
        tips = self.run("merge-base", "--independent", *commits).split()
        return [commit for commit in commits if commit in tips]

    def move(self, branch: str, commit: str, *, expected: str | None) -> None:
        """Fails if the branch is no longer where the caller saw it."""
        self.run("update-ref", f"refs/heads/{branch}", commit, expected or "")

    def delete(self, branch: str, *, expected: str) -> None:
        clear_dead_locks(self.folder)
        self.run("update-ref", f"{_DELETED}{branch}", expected)
        self.run("update-ref", "-d", f"refs/heads/{branch}", expected)

    def run(self, *arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        # Named outright: with safe.bareRepository set, git refuses to discover a bare one.
        located = {"GIT_DIR": str(self.folder), **(env or {})}
        output = git(self.folder, *arguments, stdin=stdin.encode(), env=located)
        return output.decode(errors="replace").strip()

    def _tip(self, ref: str) -> str | None:
        if not (self.folder / "HEAD").exists():
            return None
        return commits_by_ref(self.run("for-each-ref", REF_FORMAT, ref)).get(ref)

    def _mode(self, base: str, patch: FilePatch) -> str:
        """The file's mode, once it is known to be the file that the patch was made for."""
        listed = self.run("--literal-pathspecs", "ls-tree", base, "--", patch.path).split()
        if patch.before is None and not listed:
            return _FILE_MODES[0]
        is_file = listed and listed[0] in _FILE_MODES
        if is_file and patch.before is not None and listed[2] == self._blob(patch.before):
            return listed[0]
        raise Failure(
            "patch_mismatch",
            f"{patch.path} at {base[:12]} is not the file that was planned on.",
            "Plan again.",
        )

    def _blob(self, text: str) -> str:
        return self.run("hash-object", "-w", "--no-filters", "--stdin", stdin=text)
