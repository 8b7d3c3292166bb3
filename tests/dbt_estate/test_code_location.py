import dagster as dg
import duckdb
import pytest

from dbt_estate.definitions import estate_definitions
from dbt_estate.setup import WAREHOUSE, create_estate
from remediation_defs.model.home import Home


def test_it_is_empty_without_the_demo(tmp_path):
    assert not estate_definitions(Home(tmp_path)).assets


@pytest.mark.slow
def test_a_model_is_materialized_from_raw_tables_that_are_not_overwritten(tmp_path):
    estate = tmp_path / "estate"
    create_estate(estate)
    defs = estate_definitions(Home(tmp_path))
    raw, model = dg.AssetKey(["raw", "payments"]), dg.AssetKey(["analytics", "stg_payments"])
    assert defs.resolve_asset_graph().get(model).parent_keys == {raw}
    across = defs.resolve_asset_graph().get(dg.AssetKey(["growth", "customer_activity"]))
    assert across.parent_keys == {dg.AssetKey(["analytics", "fct_orders"])}

    def materialize(*keys, config=None):
        selection = dg.AssetSelection.assets(*keys).without_checks()
        result = dg.materialize(
            defs.assets, selection=selection, resources=defs.resources, run_config=config
        )
        return [event.asset_key for event in result.get_asset_materialization_events()]

    def query(sql):
        with duckdb.connect(estate / WAREHOUSE) as warehouse:
            return warehouse.execute(sql).fetchall()

    query("drop view analytics.stg_payments; drop table raw.payments")
    assert materialize(raw, model) == [raw, model]
    assert query("select count(*) from analytics.stg_payments") == [(63,)]
    query("delete from raw.payments")
    materialize(raw)
    assert query("select count(*) from raw.payments") == [(0,)]
    materialize(raw, config={"ops": {"raw__payments": {"config": {"replace": True}}}})
    assert query("select count(*) from raw.payments") == [(63,)]
