"""A real plan and its approval, with DataHub's lineage changing in between."""

import pytest

from tests.support.cli import remediate
from tests.support.datahub.records import chart, reads, table
from tests.support.repos import make_repo
from tests.support.synced_shop import FILES, PROFILE, RAW, run_sql, urn

ORDERS, STAGED = urn("duckdb", "raw.orders"), urn("duckdb", "main.stg_orders")
DIRECT, BEHIND = "urn:li:chart:(looker,direct)", "urn:li:chart:(looker,behind)"


@pytest.mark.slow
def test_a_changed_edge_refuses_an_approved_plan_but_our_write_backs_do_not(stand_in, tmp_path):
    home, warehouse = tmp_path / "home", tmp_path / "shop.duckdb"
    run_sql(warehouse, RAW)
    files = {**FILES, "profiles.yml": PROFILE.format(path=warehouse)}
    stand_in.store.emit([*table(ORDERS, "id", "user_id", "amount"), *reads(STAGED, ORDERS)])
    stand_in.store.emit([*chart(DIRECT, ORDERS), *chart(BEHIND, STAGED)])

    def run(*arguments, expect=0):
        return remediate(home, *arguments, "--json", expect=expect, env=stand_in.environment).json

    run("init", "--dbt", make_repo(tmp_path / "shop", files))
    plan = run("plan", "rename", "raw.orders.user_id", "customer_id")
    verdicts = {consumer["name"]: consumer["verdict"] for consumer in plan["consumers"]}
    expected = {"stg_orders": "repaired", "direct": "held", "behind": "unaffected"}
    assert verdicts.items() >= expected.items()
    assert stand_in.writes == []

    approve = ("approve", plan["migration_id"], "--digest", plan["plan_digest"], "--as", "lead")
    assert {receipt["status"] for receipt in run(*approve)["receipts"]} == {"succeeded"}
    written = len(stand_in.writes)
    assert written

    decide = (*approve, "--decide", "direct=handled")
    stand_in.store.emit([*chart(DIRECT, ORDERS, STAGED), *chart(BEHIND)])
    refusal = run(*decide, expect=3)["error"]["message"]
    assert "direct now reads stg_orders" in refusal
    assert "behind is no longer a consumer" in refusal
    assert len(stand_in.writes) == written

    stand_in.store.emit([*chart(DIRECT, ORDERS), *chart(BEHIND, STAGED)])
    assert run(*decide)["plan_digest"] == plan["plan_digest"]
