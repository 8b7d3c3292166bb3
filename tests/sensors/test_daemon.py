"""With `remediate ui` running and nobody touching it."""

import duckdb
import pytest

from remediation_defs.model.migration import State
from tests.support.cli import remediate
from tests.support.synced_shop import RAW, make_project, run_sql, services_for
from tests.support.ui import running_ui

pytestmark = pytest.mark.slow

SENSOR = """
query { sensorOrError(sensorSelector: {repositoryLocationName: "remediation",
    repositoryName: "__repository__", sensorName: "schema_changes"}) {
  ... on Sensor { sensorState { ticks(statuses: [SKIPPED], limit: 1) { status } } } } }
"""


def test_a_column_renamed_in_the_warehouse_becomes_a_verified_plan(tmp_path):
    home, warehouse = tmp_path / "home", tmp_path / "shop.duckdb"
    run_sql(warehouse, RAW)
    repository = make_project(tmp_path / "shop", warehouse)
    remediate(home, "init", "--dbt", repository.location)
    migrations = services_for(home).ledger.migrations

    def rename():
        try:
            run_sql(warehouse, "alter table raw.orders rename user_id to customer_id")
        except duckdb.IOException:  # the sensor's one short visit
            return False
        return True

    with running_ui(home) as ui:
        ui.wait_for(lambda: ui.graphql(SENSOR)["sensorOrError"]["sensorState"]["ticks"])
        assert migrations.list() == ()
        ui.wait_for(rename)
        remediate(home, "catalog", "sync")
        ui.wait_for(lambda: migrations.list(states=[State.NEEDS_APPROVAL]))

    (listed,) = remediate(home, "list", "--json").json["migrations"]
    assert (listed["kind"], listed["state"]) == ("schema_change", "NEEDS_APPROVAL")
    shown = remediate(home, "show", listed["migration_id"], "--json").json
    staged = next(consumer for consumer in shown["consumers"] if consumer["name"] == "stg_orders")
    assert staged["verdict"] == "repaired"
    assert {"builds", "same_rows"} <= set(staged["proofs"])
    assert "customer_id as user_id" in remediate(home, "diff", listed["migration_id"]).stdout
