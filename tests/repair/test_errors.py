from importlib import import_module

import pytest

from remediation_defs.model.errors import Failure
from resources.engines.interface import SqlError, TimeLimit
from tests.support.file_cases import Case, Models, Shop, loop_over

FILES = {
    "reports/a.sql": "select user_id from raw.orders -- trips",
    "reports/b.sql": "select user_id from raw.orders",
    "dags/c.py": 'Op(sql="select user_id from raw.orders -- trips")',
    "looker/d.view.lkml": "view: d { derived_table: { sql: from raw.orders -- trips\n;; } }",
}
PACKAGE = "remediation_defs.repair.files"


@pytest.fixture(scope="module")
def context(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("shop"))
    yield shop.context(tmp_path_factory.mktemp("code"), Case("errors", FILES))
    shop.close()


def trip(monkeypatch, step, error):
    module, name = step.split(".")
    original = getattr(import_module(f"{PACKAGE}.{module}"), name)

    def tripping(*arguments, **keywords):
        if "-- trips" in repr(arguments[0]):
            raise error
        return original(*arguments, **keywords)

    monkeypatch.setattr(f"{PACKAGE}.{step}", tripping)


@pytest.mark.parametrize("step", ["statements.Query", "candidates.propose", "source.prove"])
def test_an_error_holds_only_the_consumer_that_it_was_met_in(context, monkeypatch, step):
    trip(monkeypatch, step, KeyError("odd"))
    if step == "statements.Query":
        monkeypatch.setattr("remediation_defs.consumers.lookml.sql.with_values", None)
    findings = {f.consumer.name: f for f in loop_over(context).verify().findings}
    assert findings.pop("b").verdict == "repaired"
    assert {name: f.reason for name, f in findings.items()} == dict.fromkeys("acd", "check_failed")
    assert "KeyError: 'odd'" in findings["a"].detail


def test_an_error_in_any_sources_candidates_holds_its_readers_too(context, monkeypatch):
    def candidates(self, consumer, upstream, rejected):
        raise SqlError("sql_error", "No such function\nLINE 1")

    monkeypatch.setattr(Models, "candidates", candidates)
    loop = loop_over(context)
    loop.verify()
    models = next(iter(loop.drafts.values()))
    holds = {repair.hold.detail for repair in models.repairs.values()}
    assert holds == {"Checking it failed: No such function."}
    assert len(models.upstream.broken) == 2


@pytest.mark.parametrize(
    "error", [TimeLimit.after(1), KeyboardInterrupt(), Failure("worker_lost", "dbt stopped.")]
)
def test_an_error_that_is_no_one_consumers_ends_the_plan(context, monkeypatch, error):
    trip(monkeypatch, "source.prove", error)
    with pytest.raises(type(error)):
        loop_over(context).verify()
