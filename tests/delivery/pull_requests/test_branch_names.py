"""git matches a name against longer ones unless it is told not to."""

import pytest

from remediation_defs.model.errors import Failure
from resources.git.merging import branch_tip
from resources.git.remote import Remote
from resources.git.review_clone import ReviewClone
from tests.support.repos import commit, git, make_repo

OURS = "remediation/x-1"
OTHERS = ["remediation/x-10", "remediation/x-10--with-contract", "remediation/x-1/notes"]


@pytest.fixture
def folder(tmp_path):
    folder = make_repo(tmp_path / "shop", {"a.sql": "1"})
    for name in OTHERS:
        git(folder, "branch", name)
    return folder


def test_a_longer_name_is_not_the_branch(folder):
    assert branch_tip(folder, OURS) is None
    assert ReviewClone(folder / ".git").head(OURS) is None
    pushed = commit(folder, {})
    git(folder, "update-ref", f"refs/remotes/origin/{OURS}", pushed)
    assert branch_tip(folder, OURS) == pushed


def test_a_fetch_gives_the_branches_of_one_migration(folder, tmp_path):
    own = [f"{OURS}.2", f"{OURS}--with-contract"]
    for name in own:
        git(folder, "branch", name)
    remote = Remote(ReviewClone(tmp_path / "clone.git"), str(folder), {})
    assert set(remote.fetch("main", OURS)) == {"main", *own}


def test_a_missing_base_branch_is_not_blamed_on_credentials(folder, tmp_path):
    remote = Remote(ReviewClone(tmp_path / "clone.git"), str(folder), {})
    with pytest.raises(Failure, match=r"refs/heads/develop\. Push that branch"):
        remote.fetch("develop", OURS)


def test_a_push_is_read_back_from_its_own_branch(folder, tmp_path):
    git(folder, "branch", "copy/refs/heads/remediation/y-1")
    remote = Remote(ReviewClone(tmp_path / "clone.git"), str(folder), {})
    base = remote.fetch("main", "remediation/y-1")["main"]
    remote.push("remediation/y-1", base, expected=None)
    remote.push("remediation/y-1", None, expected=base)
    assert git(folder, "branch", "--list", "remediation/y-1") == ""
