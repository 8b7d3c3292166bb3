import dagster as dg
import pytest

from sensors.producer_gates import producer_gates
from tests.support.github.chain import FILES, chain

pytestmark = pytest.mark.slow


def test_it_settles_from_approval_until_the_producers_pull_request_has_ended(tmp_path, monkeypatch):
    monkeypatch.setenv("REMEDIATION_HOME", str(tmp_path / "home"))
    files = {"shop": FILES["shop"]}
    with (
        chain(tmp_path, "together", files=files, producer=True) as world,
        dg.DagsterInstance.ephemeral() as instance,
    ):

        def requested():
            result = producer_gates(dg.build_sensor_context(instance=instance))
            return [run.partition_key for run in result.run_requests or ()]

        plan = world.plan()
        assert requested() == []
        world.approve(plan)
        assert requested() == [plan.migration_id]
        assert world.settle(plan).open
        assert requested() == [plan.migration_id]
        world["app"].merge(world.producer)
        world.settle(plan)
        assert requested() == []
    assert producer_gates.job_name == "settle"
