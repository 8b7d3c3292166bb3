import pytest

from benchmarks.sweep import Rename, Sweep, sample
from remediation_defs.model.change import Strategy
from remediation_defs.model.stages import Verification
from tests.consumers.dbt.harness import Estate, bundle


@pytest.mark.slow
def test_the_sweep_passes_a_repair_and_faults_a_plan_that_does_nothing(tmp_path, monkeypatch):
    files = {
        path: text.replace("null, unique", "null") for path, text in bundle("small.txt").items()
    }
    sweep = Sweep(Estate.create(tmp_path, files).folder, tmp_path)
    rename = Rename('"rides"."raw"."trips"', "promo", Strategy.CONTAIN, stored=True)

    assert rename.column in {each.column for each in sample(sweep.population, seed=1)}
    assert sweep.score(rename) == ("repaired", ["read_aliased"])
    monkeypatch.setattr(sweep, "_plan", lambda rename: Verification())
    result, faults = sweep.score(rename)
    assert (result, faults[0].split(" [")[0]) == ("false", "everything has the columns")
