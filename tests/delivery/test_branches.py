import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from remediation_defs.delivery.branches import BRANCH, branch_performers
from remediation_defs.delivery.migrations import abort_migration
from remediation_defs.delivery.record import load_status
from tests.support.repos import commit, git, snapshot
from tests.support.word_kind import FILES, World


@pytest.fixture
def world(tmp_path):
    return World.create(tmp_path)


def fetch(world, delivery):
    """Run the line that the user is given, and return the branch."""
    data = delivery.receipts[0].data
    git(world.checkout, *shlex.split(data["fetch"])[1:])
    return data["branch"]


def test_the_branch_changes_only_the_patched_bytes_and_not_the_checkout(tmp_path):
    odd = 'models/é "x" [1].sql'
    world = World.create(tmp_path, FILES | {odd: b"\xef\xbb\xbfselect\r\n user_id"})
    (world.checkout / odd).chmod(0o755)
    commit(world.checkout, {})
    before = snapshot(world.checkout)
    delivery = world.approve(world.plan())
    assert snapshot(world.checkout) == before
    git(world.checkout, "merge", "--ff-only", fetch(world, delivery))
    assert (world.checkout / odd).read_bytes() == b"\xef\xbb\xbfselect\r\n customer_id"
    changed = git(world.checkout, "diff", "--shortstat", "--summary", "HEAD^")
    assert changed == "2 files changed, 2 insertions(+), 2 deletions(-)"
    review = Path(unquote(urlsplit(delivery.receipts[0].link).path)).read_text()
    assert delivery.plan.digest in review and "+select customer_id from raw" in review
    assert delivery.plan.digest in git(world.checkout, "log", "-1")


def test_repeating_it_after_a_crash_gives_the_same_commit(world):
    delivery = world.approve(world.plan())
    performer, (receipt, *_) = branch_performers(world.services)[BRANCH], delivery.receipts
    assert performer.perform(delivery.plan.effects[0], delivery) == receipt
    git(world.clone, "branch", "-D", receipt.data["branch"])
    assert performer.perform(delivery.plan.effects[0], delivery) == receipt


def test_a_new_plan_on_a_newer_base_is_a_fast_forward_with_only_its_own_patch(world):
    fetch(world, world.approve(world.plan()))
    commit(world.checkout, {"models/orders.sql": "select 1\n", "models/dates.sql": "user_id\n"})
    branch = fetch(world, world.approve(world.plan()))
    assert git(world.checkout, "diff", "--name-only", f"main...{branch}") == "models/dates.sql"


def test_a_shallow_checkout_works(world, tmp_path):
    commit(world.checkout, {"README.md": "More.\n"})
    world.checkout.rename(tmp_path / "full")
    git(tmp_path, "clone", "--quiet", "--depth=1", (tmp_path / "full").as_uri(), "the shop")
    branch = fetch(world, world.approve(world.plan()))
    assert git(world.checkout, "diff", "--name-only", branch) == "models/orders.sql"


def test_someone_elses_commit_survives_a_new_decision_and_an_abort(world):
    plan = world.plan()
    branch = fetch(world, world.approve(plan))
    git(world.checkout, "worktree", "add", "--quiet", str(world.folder / "theirs"), branch)
    (world.folder / "theirs/README.md").write_text("Amended.\n")
    git(world.folder / "theirs", "commit", "--quiet", "--all", "--amend", "--no-edit")
    git(world.checkout, "push", "--quiet", "--force", str(world.clone), branch)
    receipt = world.approve(plan, export="apply").receipts[0]
    assert receipt.status == "skipped" and "someone else's commit" in receipt.detail
    abort_migration(world.services, world.kind, plan.migration_id, "lead", "")
    assert git(world.clone, "rev-parse", branch) == git(world.checkout, "rev-parse", branch)


def test_abort_removes_our_branch_and_lists_what_was_merged(world):
    plan = world.plan()
    world.approve(plan)
    world.merge(plan)
    abort_migration(world.services, world.kind, plan.migration_id, "lead", "")
    receipt = load_status(world.services, plan.migration_id).delivery.receipts[0]
    assert "not rolled back: models/orders.sql" in receipt.detail
    assert git(world.clone, "for-each-ref", "refs/heads") == ""


@pytest.mark.parametrize(
    ("content", "fresh"),
    [
        ("user_id, user_id", True),
        ("customer_id, customer_id", True),
        ("user_id, customer_id", True),
        ("customer_id, customer_id ", False),
        ("customer_id, client_id", False),
        (b"\xff", False),
    ],
)
def test_a_file_is_fresh_with_any_of_its_planned_edits_and_no_other(tmp_path, content, fresh):
    world = World.create(tmp_path, {"models/orders.sql": "user_id, user_id"})
    plan = world.plan()
    commit(world.checkout, {"models/orders.sql": content, "README.md": "Unrelated."})
    assert world.kind.stale(plan) == (() if fresh else ("models/orders.sql in shop has changed.",))
