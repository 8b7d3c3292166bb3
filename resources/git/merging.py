"""What is merged where, and trial merges in our own clone. Nothing here moves a branch."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from resources.git.command import GitError, ensure_git, git
from resources.git.refs import REF_FORMAT, commits_by_ref
from resources.git.review_clone import ReviewClone

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)  # so that the same merge is always the same commit


def branch_tip(folder: Path, branch: str) -> str | None:
    """Of a local branch, or else of origin's."""
    names = (f"refs/heads/{branch}", f"refs/remotes/origin/{branch}")
    tips = commits_by_ref(git(folder, "for-each-ref", REF_FORMAT, *names).decode(errors="replace"))
    return next((tips[name] for name in names if name in tips), None)


def contains(folder: Path, tip: str, commit: str) -> bool:
    """Whether a commit, which the repository may never have seen, is in a tip's history."""
    try:
        git(folder, "merge-base", "--is-ancestor", commit, tip)
    except GitError:
        return False
    return True


def ensure_trial_merges() -> None:
    """`git merge-tree --write-tree` is newer than the git of Ubuntu 22.04 or Debian 11."""
    ensure_git((2, 38), "check the gate of patches that ship with the producer's change")


def trial_merge(clone: ReviewClone, base: str, heads: Sequence[str]) -> str | None:
    """The commit that merging these heads into the base would give. None if they conflict."""
    merged = base
    for head in heads:
        tips = clone.independent([merged, head])
        if len(set(tips)) == 1:
            merged = tips[0]
            continue
        try:
            tree = clone.run("merge-tree", "--write-tree", merged, head)
        except GitError as error:
            # A conflict is the one failure that git reports on standard output alone.
            if error.message.endswith("failed: "):
                return None
            ensure_trial_merges()
            raise
        merged = clone.commit(tree.split()[0], tips, "Trial merge\n", _EPOCH)
    return merged
