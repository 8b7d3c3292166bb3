"""Whether git is new enough, and can sign with the configured key."""

import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from remediation_defs.cli.doctor.results import Caution, Result, attempt
from remediation_defs.model.errors import BadInput
from resources.git.author import Author
from resources.git.command import OLDEST_GIT, ensure_git, git_version
from resources.git.merging import ensure_trial_merges
from resources.git.review_clone import ReviewClone
from resources.services import Services


def git_results(services: Services) -> Iterator[Result]:
    yield attempt("git", _version)
    author = Author.of(services.home, services.settings.commits)
    if author.key:
        yield attempt("commit signing", lambda: _signing(author))


def _version() -> str:
    ensure_git(OLDEST_GIT, "run Remediation Graph")
    try:
        ensure_trial_merges()
    except BadInput as error:
        raise Caution(error.code, error.message, error.next_step) from None
    return f"Version {'.'.join(map(str, git_version()))}."


def _signing(author: Author) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        clone = ReviewClone(Path(scratch))
        clone.create()
        clone.commit(clone.run("mktree"), [], "Trial\n", datetime.now(UTC), author)
    if author.settings.author_email.endswith("@localhost"):
        message = "The key signs, but GitHub verifies no commit from a localhost address."
        next_step = "Set commits.author_email to an address of the account that has the key."
        raise Caution("unverifiable_author", message, next_step)
    return f"{author.key} signs for {author.settings.author_email}."
