"""The demo's shop project on PostgreSQL, from `init` to receipts, read by a SELECT-only role."""

import pytest

from dbt_estate.setup import PACKAGE
from remediation_defs.model.home import Home
from resources.settings_file import load_settings, save_settings
from tests.support.cli import remediate
from tests.support.postgres import READER
from tests.support.postgres_projects import PostgresProject, files_in
from tests.support.repos import git

pytestmark = pytest.mark.slow
RENAME = "ALTER TABLE raw.orders RENAME user_id TO customer_key"


@pytest.fixture(scope="module")
def shop(postgres_source, tmp_path_factory):
    first, second = ((PACKAGE / "raw" / f"{n}_load.sql").read_text() for n in ("first", "second"))
    files = files_in(PACKAGE / "repositories" / "shop")
    project = PostgresProject.create(postgres_source, tmp_path_factory.mktemp("shop"), files, first)
    project.build("--exclude-resource-types", "test", "unit_test")
    project.run(second)
    project.build("--exclude-resource-types", "test", "unit_test")
    return project


def test_the_profiles_role_cannot_write(shop):
    with pytest.raises(Exception, match="permission denied"):
        shop.cluster.run(shop.database, "DELETE FROM raw.orders", user=READER)


def test_a_rename_is_planned_approved_and_delivered(shop, sandbox_settings, tmp_path):
    mode, home = sandbox_settings.mode, Home(tmp_path / "home")
    strategy = {"container": "propagate", "local": "contain"}[mode]
    before = shop.tables("raw"), shop.tables()
    remediate(home.root, "init", "--dbt", shop.folder)
    save_settings(home, load_settings(home).model_copy(update={"sandbox": sandbox_settings}))

    change = ("rename", "raw.orders.user_id", "customer_key", "--strategy", strategy)
    plan = remediate(home.root, "plan", *change, "--json").json
    consumers = {consumer["name"]: consumer for consumer in plan["consumers"]}
    assert not [c for c in plan["consumers"] if c["verdict"] == "held" and c["kind"] != "exposure"]
    assert consumers["stg_orders"]["verdict"] == "repaired"
    assert consumers["stg_orders"]["proofs"] == ["equivalent", "builds", "same_rows"]
    if strategy == "propagate":
        assert "same_history" in consumers["fct_order_intake"]["proofs"]
    key = plan["migration_id"]
    said = " ".join(remediate(home.root, "show", key).stdout.split())
    assert {"container": "container", "local": "cluster"}[mode] in said

    approval = ("approve", key, "--digest", plan["plan_digest"], "--as", "data-platform")
    approved = remediate(home.root, *approval, "--json").json
    assert approved["state"] == "PREPARED"
    assert {receipt["status"] for receipt in approved["receipts"]} == {"succeeded"}
    assert any("branch" in receipt["effect"] for receipt in approved["receipts"])
    assert (shop.tables("raw"), shop.tables()) == before
    assert not git(shop.folder, "status", "--porcelain", "--ignored")

    repaired = shop.copy(mode, remediate(home.root, "diff", key).stdout)
    repaired.run(RENAME)
    repaired.build()
    after = repaired.tables()
    assert {name: rows for name, (_, rows) in after.items()} == {
        name: rows for name, (_, rows) in before[1].items()
    }
    renamed = {name for name, (columns, _) in after.items() if columns != before[1][name][0]}
    assert renamed == ({"stg_orders", "fct_orders"} if strategy == "propagate" else set())
