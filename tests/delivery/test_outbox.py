import pytest

from remediation_defs.delivery.decisions import ACTS_FOR
from remediation_defs.delivery.migrations import abort_migration
from remediation_defs.delivery.record import load_status
from remediation_defs.delivery.settle import settle
from remediation_defs.model.effect import Effect, Receipt
from remediation_defs.model.errors import Failure, Refused
from tests.support.word_kind import Notes, WordKind, World


@pytest.fixture
def world(tmp_path):
    return World.create(tmp_path)


def statuses(world, plan):
    receipts = load_status(world.services, plan.migration_id).delivery.receipts
    return {receipt.target: receipt.status for receipt in receipts}


def settled(world, plan):
    return settle(world.services, world.kind, plan.migration_id)


def test_an_effect_that_raises_stops_no_other_and_is_the_only_one_retried(world):
    plan = world.plan()
    (world.outside / "tag").write_text("raise")
    with pytest.raises(Failure, match="note on tag failed: The log is away"):
        world.approve(plan)
    assert statuses(world, plan) == {"shop": "succeeded", "tag": "failed", "status": "succeeded"}
    (world.outside / "tag").unlink()
    world.approve(plan)
    assert world.notes() == ["status PREPARED", "tag PREPARED"]


def test_the_gate_opens_once_all_is_merged_and_decided(world):
    plan = world.plan()
    world.approve(plan)
    assert settled(world, plan).summary == "not merged"
    world.merge(plan)
    assert settled(world, plan).waiting == ("export is held and undecided.",)
    assert "deprecation" not in statuses(world, plan)
    world.approve(plan, export="handled")
    assert settled(world, plan).open and settled(world, plan).open
    world.approve(plan)
    assert world.notes()[2:] == ["deprecation PREPARED", "status COMMITTED"]
    with pytest.raises(Refused, match="is committed"):
        abort_migration(world.services, world.kind, plan.migration_id, "lead", "")


@pytest.mark.parametrize("status", ["accepted", "outcome_unknown"])
def test_settle_repeats_an_open_outcome_and_waits_for_it(world, status):
    plan = world.plan()
    (world.outside / "tag").write_text(status)
    world.approve(plan, export="handled")
    world.merge(plan)
    assert settled(world, plan).waiting == (f"note on tag is {status}.",)
    (world.outside / "tag").unlink()
    assert settled(world, plan).open


@pytest.mark.parametrize(
    ("target", "state"), [("deprecation", "PREPARED"), ("status", "COMMITTED")]
)
def test_settle_resumes_after_a_failure_on_either_side_of_the_commit(world, target, state):
    plan = world.plan()
    world.approve(plan, export="handled")
    world.merge(plan)
    (world.outside / target).write_text("raise")
    with pytest.raises(Failure, match=target):
        settled(world, plan)
    assert world.state(plan) == state
    (world.outside / target).unlink()
    assert settled(world, plan).open
    assert world.notes()[2:] == ["deprecation PREPARED", "status COMMITTED"]


def test_aborting_again_retries_only_the_withdrawals_that_failed(world):
    plan = world.plan()
    world.approve(plan)
    (world.outside / "status").write_text("raise")
    with pytest.raises(Failure, match="Abort it again"):
        abort_migration(world.services, world.kind, plan.migration_id, "lead", "")
    assert (world.state(plan), world.writes()) == ("ABORTED", ["tag PREPARED", "status PREPARED"])
    (world.outside / "status").unlink()
    for _ in range(2):
        abort_migration(world.services, world.kind, plan.migration_id, "lead", "")
    assert world.notes()[2:] == ["status ABORTED"]


class Calls(Notes):
    def perform_batch(self, effects, delivery):
        self._log(" ".join(effect.target for effect in effects))
        for effect in reversed(effects):
            if effect.target == "a":
                raise TimeoutError("too slow")
            yield Receipt(effect=effect.kind, target=effect.target, status="succeeded")


class CallingKind(WordKind):
    def effects(self, migration, impact, verification):
        intents = {"a": {ACTS_FOR: "file.models/dates.sql"}, "b": {}, "c": {}}
        return [Effect(kind="call", target=t, summary="", intent=i) for t, i in intents.items()]

    def performers(self):
        return {"call": Calls(self.outside)}


def test_a_batch_keeps_the_receipts_it_gave_and_a_person_can_answer_the_rest(world):
    world.kind = CallingKind(world.services)
    plan = world.plan()
    for _ in range(2):
        with pytest.raises(Failure, match="TimeoutError: too slow"):
            world.approve(plan)
    assert statuses(world, plan) == {"a": "failed", "b": "succeeded", "c": "succeeded"}
    world.approve(plan, dates="handled")
    assert world.notes() == ["a b c", "a"]
