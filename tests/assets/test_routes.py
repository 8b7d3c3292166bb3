"""Every way that Dagster can reach the mutating step, through its own execution machinery."""

import dagster as dg
import pytest

from remediation_defs.assets.graph import graph
from resources.dagster_wiring import (
    PARTITION_TAG,
    PARTITIONS,
    approval_config,
    open_instance,
    runtime_resource,
)
from tests.support.repos import commit, snapshot
from tests.support.word_kind import WordKind, World, apply_job

pytestmark = pytest.mark.slow
DEFINITIONS = graph(runtime_resource(lambda name, services: WordKind(services)))
PERFORM = "writeback_receipts.perform"


class Dagster:
    def __init__(self, world, instance):
        self.world, self.instance, self.key = world, instance, world.open().id
        instance.add_dynamic_partitions(PARTITIONS, [self.key])

    def materialize(self, job="plan", *assets):
        return DEFINITIONS.resolve_job_def(job).execute_in_process(
            instance=self.instance,
            partition_key=self.key,
            asset_selection=[dg.AssetKey(name) for name in assets] or None,
            raise_on_error=False,
        )

    def plan(self):
        (event,) = self.materialize().asset_materializations_for_node("review_package")
        return event.metadata["plan_digest"].value

    def apply(self, digest=None, key=None, **options):
        """Returns the run's ID, and the codes that its steps failed with, by step."""
        with dg.execute_job(
            dg.reconstructable(apply_job),
            self.instance,
            run_config=digest and approval_config("lead", digest, {}),
            tags={PARTITION_TAG: key or self.key},
            **options,
        ) as result:
            return result.run_id, failures(result)

    def again(self, run_id, *steps):
        return self.apply(reexecution_options=dg.ReexecutionOptions(run_id, steps))[1]

    def change_the_plan(self):
        commit(self.world.checkout, {"models/dates.sql": "select user_id\n"})
        return self.plan()


def failures(result):
    return {
        event.step_key: data.user_failure_data.metadata["code"].value
        if (data := event.event_specific_data).user_failure_data
        else data.error.cls_name
        for event in result.get_step_failure_events()
    }


@pytest.fixture
def dagster(tmp_path, monkeypatch):
    world = World.create(tmp_path)
    monkeypatch.setenv("REMEDIATION_HOME", str(world.home))
    with open_instance(world.services) as instance:
        yield Dagster(world, instance)


def test_planning_changes_nothing_and_gives_the_same_digest_again(dagster):
    world, before = dagster.world, snapshot(dagster.world.checkout)
    digest = dagster.plan()
    migration = world.services.ledger.migrations.get(dagster.key)
    notes = world.services.ledger.plans.current(migration).verification.notes
    assert "prepared 1 times" in notes[0] and (world.outside / "closed").exists()
    assert dagster.plan() == digest
    assert world.services.ledger.migrations.get(dagster.key) == migration
    assert (snapshot(world.checkout), world.writes()) == (before, [])


def test_each_planning_asset_replays_alone_from_the_pins(dagster):
    digest = dagster.plan()
    commit(dagster.world.checkout, {"models/dates.sql": "select user_id\n"})
    for asset in ("candidate_patches", "sandbox_verification", "review_package"):
        (event,) = dagster.materialize("plan", asset).asset_materializations_for_node(asset)
    assert event.metadata["plan_digest"].value == digest
    assert event.metadata["digest_changed"].value is False
    dagster.materialize("plan", "impact_graph")
    result = dagster.materialize("plan", "review_package")
    assert failures(result) == {"review_package": "input_mismatch"}


@pytest.mark.parametrize("job", ["apply", "__ASSET_JOB"])
def test_the_asset_alone_or_all_assets_cannot_launch_without_config(dagster, job):
    dagster.plan()
    with pytest.raises(dg.DagsterInvalidConfigError, match="Missing required config"):
        dagster.materialize(job)
    assert dagster.world.writes() == []


def test_the_gate_alone_writes_nothing_before_approval(dagster):
    dagster.plan()
    assert failures(dagster.materialize("settle")) == {"producer_gate": "not_approved"}
    assert dagster.world.writes() == []


def test_the_mutating_step_in_a_fresh_run_cannot_use_another_runs_approval(dagster):
    digest = dagster.plan()
    dagster.instance.delete_dynamic_partition(PARTITIONS, dagster.key)
    assert dagster.apply(digest)[1] == {PERFORM: "unknown_partition"}
    dagster.instance.add_dynamic_partitions(PARTITIONS, [dagster.key])
    job = apply_job()
    config = approval_config("lead", digest, {})
    run = dagster.instance.create_run_for_job(
        job, run_config=config, tags={PARTITION_TAG: dagster.key}
    )
    assert list(dagster.again(run.run_id, PERFORM)) == [PERFORM]
    assert dagster.world.writes() == []


def test_re_executing_after_the_plan_changed_is_refused_even_past_the_approve_op(dagster):
    digest = dagster.plan()
    commit(dagster.world.checkout, {"models/dates.sql": "select 1\n"})
    run_id, failed = dagster.apply(digest)
    assert failed == {PERFORM: "stale_plan"}
    assert dagster.change_the_plan() != digest
    assert dagster.again(run_id) == {"writeback_receipts.approve": "wrong_digest"}
    options = dg.ReexecutionOptions.from_failure(run_id, dagster.instance)
    assert dagster.apply(reexecution_options=options)[1] == {PERFORM: "wrong_digest"}
    assert dagster.world.writes() == []


def test_a_partition_whose_verification_has_since_failed_is_refused(dagster):
    digest = dagster.plan()
    (dagster.world.outside / "broken").touch()
    dagster.materialize("plan", "sandbox_verification")
    assert list(dagster.apply(digest)[1].values()) == ["verification_outdated"]
    assert dagster.world.writes() == []


def test_an_unregistered_partition_tag_is_refused(dagster):
    assert list(dagster.apply(dagster.plan(), "made-up")[1].values()) == ["unknown_migration"]
    assert dagster.world.writes() == []


def test_an_honest_retry_finishes_the_work_and_re_executing_it_all_writes_nothing_more(dagster):
    world = dagster.world
    (world.outside / "tag").write_text("raise")
    run_id, failed = dagster.apply(dagster.plan())
    assert failed == {PERFORM: "effect_failed"}
    (world.outside / "tag").unlink()
    options = dg.ReexecutionOptions.from_failure(run_id, dagster.instance)
    assert dagster.apply(reexecution_options=options)[1] == {}
    written = world.writes()
    assert dagster.again(run_id) == {}
    assert world.writes() == written and world.notes() == ["status PREPARED", "tag PREPARED"]
