"""Ctrl-C, a full disk, and people who act at the same moment."""

import os
from dataclasses import replace

import pytest

from remediation_defs.delivery.apply import apply_approval
from remediation_defs.delivery.authorisation import read_approval
from remediation_defs.delivery.migrations import abort_migration, open_migration
from remediation_defs.delivery.record import load_status
from remediation_defs.model.errors import Failure, Refused
from remediation_defs.model.settings import Settings
from resources.settings_file import load_settings, save_settings
from tests.end_to_end.safety import mishaps
from tests.support.repos import git, snapshot


def on_branch(world, plan, path):
    return git(world.clone, "show", f"remediation/{plan.migration_id}:models/{path}")


def abort(world, plan):
    abort_migration(world.services, world.kind, plan.migration_id, "lead", "")


@pytest.mark.parametrize(
    ("mishap", "outcome"),
    [(mishaps.press_ctrl_c, mishaps.INTERRUPTED), (mishaps.fill_disk, mishaps.FAILED)],
)
def test_planning_approving_and_aborting_resume_from_every_boundary(world, mishap, outcome):
    assert "state NEEDS_APPROVAL" in mishaps.relay(world.plan, mishap, outcome, world.folder)
    plan = world.plan()
    met = mishaps.relay(lambda: world.approve(plan), mishap, outcome, world.folder)
    assert {"approval", "intent review_branch shop", "written note status"} <= set(met)
    receipts = load_status(world.services, plan.migration_id).delivery.receipts
    assert [receipt.status for receipt in receipts] == ["succeeded"] * 3
    assert git(world.clone, "rev-list", "--count", f"remediation/{plan.migration_id}") == "2"
    mishaps.relay(lambda: abort(world, plan), mishap, outcome, world.folder)
    assert (world.state(plan), world.writes()) == ("ABORTED", world.notes())
    assert world.services.ledger.leases.abandoned() == []
    assert list(world.home.rglob("*.lock")) == []


def test_ctrl_c_releases_its_lease_at_once(world):
    plan = world.plan()
    child = mishaps.start(lambda: world.approve(plan), lambda name: mishaps.press_ctrl_c())
    assert mishaps.finish(child) == mishaps.INTERRUPTED
    assert world.services.ledger.leases.is_released(plan.migration_id)


def test_a_full_disk_leaves_the_settings_as_they_were(world):
    def save():
        mishaps.fill_disk()
        with pytest.raises(OSError, match="too large"):
            save_settings(world.services.home, Settings(namespace="other"))

    before = snapshot(world.home)
    assert mishaps.finish(mishaps.start(save)) == 0
    assert snapshot(world.home) == before
    assert load_settings(world.services.home) == world.services.settings


def test_the_lock_files_of_a_killed_git_go_once_they_are_old(world):
    plan = world.plan()
    world.approve(plan)
    names = ("config.lock", f"refs/heads/remediation/{plan.migration_id}.lock")
    for name in names:
        (world.clone / name).touch()
    with pytest.raises(Failure, match="lock"):
        world.approve(plan, export="apply")
    for name in names:
        os.utime(world.clone / name, (0, 0))
    world.approve(plan)
    assert "customer_id" in on_branch(world, plan, "export.sql")


def race(world, boundary, first, second):
    """The second starts when the first is at the boundary, and is let in only after it."""
    reached, queued = world.folder / "reached", world.folder / "queued"

    def pause(name):
        if name == boundary:
            reached.touch()
            mishaps.wait_for(queued)

    def note_the_wait(message):
        if message.startswith("Waiting"):
            queued.touch()

    leader = mishaps.start(first, pause)
    mishaps.wait_for(reached)
    world.services = replace(world.services, progress=note_the_wait)
    follower = mishaps.start(second)
    return mishaps.finish(leader), mishaps.finish(follower)


@pytest.mark.parametrize(
    "boundary", ["approval", "intent review_branch shop", "written review_branch shop"]
)
def test_an_abort_during_an_apply_takes_back_all_of_it(world, boundary):
    plan = world.plan()
    assert race(world, boundary, lambda: world.approve(plan), lambda: abort(world, plan)) == (0, 0)
    assert world.state(plan) == "ABORTED"
    assert world.writes() == ["tag PREPARED", "status PREPARED", "status ABORTED"]


def test_an_apply_during_an_abort_writes_nothing(world):
    plan = world.plan()
    world.approve(plan)
    approval = load_status(world.services, plan.migration_id).delivery.approvals[0]

    def apply_again():
        apply_approval(world.services, world.kind, plan.migration_id, approval)

    codes = race(world, "state ABORTED", lambda: abort(world, plan), apply_again)
    assert codes == (0, mishaps.REFUSED)
    assert world.writes() == ["tag PREPARED", "status PREPARED", "status ABORTED"]


def test_two_people_approving_at_once_both_count_and_write_once(world):
    plan = world.plan()
    codes = race(
        world,
        "written review_branch shop",
        lambda: world.approve(plan),
        lambda: world.approve(plan, "owner", export="apply"),
    )
    assert (codes, world.notes()) == ((0, 0), ["tag PREPARED", "status PREPARED"])
    approvals = world.services.ledger.approvals.list(plan.migration_id)
    assert [approval.approver for approval in approvals] == ["lead", "owner"]
    assert all("customer_id" in on_branch(world, plan, f) for f in ("orders.sql", "export.sql"))


def test_of_two_opposite_decisions_at_once_the_second_is_refused(world):
    plan = world.plan()
    key, services = plan.migration_id, world.services
    apply, handled = (
        read_approval(services, key, "lead", plan.digest, {"export": word})
        for word in ("apply", "handled")
    )
    codes = race(
        world,
        "approval",
        lambda: apply_approval(world.services, world.kind, key, apply),
        lambda: apply_approval(world.services, world.kind, key, handled),
    )
    assert codes == (0, mishaps.REFUSED)
    assert "customer_id" in on_branch(world, plan, "export.sql")


def test_of_two_migrations_that_edit_one_file_the_second_is_planned_again_after_a_merge(world):
    request = world.kind.resolve({"changes": [{"column": "raw", "to": "landing"}]})
    first, second = world.plan(), world.plan(open_migration(world.services, request).id)
    children = [mishaps.start(lambda plan=plan: world.approve(plan)) for plan in (first, second)]
    assert [mishaps.finish(child) for child in children] == [0, 0]
    assert on_branch(world, first, "orders.sql") == "select customer_id from raw"
    assert on_branch(world, second, "orders.sql") == "select user_id from landing"
    world.merge(first)
    with pytest.raises(Refused, match=r"models/orders\.sql in shop has changed"):
        world.approve(second)
    second = world.plan(second.migration_id)
    world.approve(second)
    world.merge(second)
    assert (world.checkout / "models/orders.sql").read_text() == "select customer_id from landing\n"
