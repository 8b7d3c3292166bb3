"""`sync_catalog` on real dbt projects and a real DuckDB file."""

import shutil
from types import SimpleNamespace

import pytest

from remediation_defs.impact.baseline import columns_in, read_baseline
from remediation_defs.impact.inferred import is_inferred
from remediation_defs.impact.sync import sync_catalog
from remediation_defs.model.errors import Failure
from remediation_defs.model.relation import Column
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.catalog.port import Proposal
from resources.catalog.urns import field_urn
from tests.support.repos import commit, git
from tests.support.synced_shop import FILES, RAW, in_use, make_project, run_sql, services_for, urn

pytestmark = pytest.mark.slow

DASHBOARD = "urn:li:dashboard:(dbt,exposure.shop.revenue)"
TOTALS = urn("dbt", "main.usertotals")


@pytest.fixture(scope="module")
def parsed(tmp_path_factory):
    """The project, and a cache that holds its parse."""
    folder = tmp_path_factory.mktemp("sync")
    repository = make_project(folder / "shop", folder / "shop.duckdb")
    sync_catalog(services_for(folder / "home", repository))
    return folder, repository, git(folder / "shop", "rev-parse", "HEAD")


@pytest.fixture
def shop(parsed, tmp_path):
    folder, repository, first = parsed
    git(folder / "shop", "reset", "--hard", first)
    warehouse = folder / "shop.duckdb"
    warehouse.unlink(missing_ok=True)
    run_sql(warehouse, RAW)
    shutil.copytree(folder / "home" / "cache", tmp_path / "home" / "cache")
    services = services_for(tmp_path / "home", repository)
    return SimpleNamespace(
        services=services, warehouse=warehouse, repository=repository, checkout=folder / "shop"
    )


def value(shop, entity, aspect):
    stored = shop.services.catalog.get([entity], [aspect]).get(entity)
    return stored[aspect].value if stored else None


def upstreams(shop, entity):
    return {
        edge.destination for edge in shop.services.catalog.edges([entity], ["DownstreamOf"], "out")
    }


def test_lineage_follows_the_chain_that_datahub_gives_a_dbt_project(shop):
    sync_catalog(shop.services)
    chain = [
        urn("duckdb", "raw.orders"),
        urn("dbt", "raw.orders"),
        urn("dbt", "main.stg_orders"),
        urn("duckdb", "main.stg_orders"),
        urn("dbt", "main.paid"),
        TOTALS,
        urn("duckdb", "main.usertotals"),
    ]
    assert [upstreams(shop, each) for each in chain[1:]] == [{each} for each in chain[:-1]]
    assert value(shop, DASHBOARD, "dashboardInfo")["datasets"] == [TOTALS]
    assert value(shop, TOTALS, "siblings")["siblings"] == [chain[-1]]
    assert value(shop, urn("duckdb", "main.paid"), "status") is None


def test_nodes_carry_their_identity_owners_and_tags(shop):
    sync_catalog(shop.services)
    custom = value(shop, TOTALS, "datasetProperties")["customProperties"]
    assert custom["dbt_unique_id"] == "model.shop.totals"
    assert custom["dbt_file_path"] == "models/totals.sql"
    assert custom["materialization"] == "table"
    assert value(shop, TOTALS, "globalTags") == {"tags": [{"tag": "urn:li:tag:dbt:daily"}]}
    owners = [value(shop, each, "ownership")["owners"][0]["owner"] for each in (TOTALS, DASHBOARD)]
    assert owners == ["urn:li:corpuser:finance@example.com", "urn:li:corpuser:finance_team"]


def test_columns_are_the_warehouses_and_start_the_sensors_baseline(shop):
    sync_catalog(shop.services)
    schema = value(shop, urn("dbt", "raw.orders"), "schemaMetadata")
    expected = (
        Column("id", "INTEGER"),
        Column("user_id", "INTEGER"),
        Column("amount", "DECIMAL(10,2)"),
    )
    assert columns_in(schema) == expected
    assert schema["fields"][1]["description"] == "Who ordered."
    assert value(shop, urn("duckdb", "raw.stores"), "schemaMetadata")  # which no project names
    run_sql(shop.warehouse, "alter table raw.orders drop user_id")
    sync_catalog(shop.services)
    orders = urn("duckdb", "raw.orders")
    assert len(value(shop, orders, "schemaMetadata")["fields"]) == 2
    assert read_baseline(shop.services.ledger, [orders]) == {orders: expected}


def test_a_second_sync_writes_nothing(shop):
    assert sync_catalog(shop.services).changed > 0
    cursor = shop.services.catalog.changes(None).cursor
    assert sync_catalog(shop.services).changed == 0
    assert shop.services.catalog.changes(cursor).changed == ()


def test_a_project_that_was_never_built_has_lineage_but_no_columns(shop):
    shop.warehouse.unlink()
    synced = sync_catalog(shop.services)
    assert "does not exist" in str(synced)
    assert not shop.warehouse.exists()
    assert upstreams(shop, TOTALS) == {urn("dbt", "main.paid")}
    assert value(shop, urn("dbt", "raw.orders"), "schemaMetadata") is None


def test_a_warehouse_that_went_missing_does_not_remove_its_tables(shop):
    sync_catalog(shop.services)
    shop.warehouse.unlink()
    assert sync_catalog(shop.services).removed == 0
    assert value(shop, urn("duckdb", "raw.stores"), "status") == {"removed": False}


def test_a_locked_warehouse_stops_the_sync_before_any_write(shop):
    with in_use(shop.warehouse), pytest.raises(Failure, match="open for writing"):
        sync_catalog(shop.services)
    assert shop.services.catalog.scan("dataset", ["status"]).entities == {}


def test_what_a_project_drops_goes_and_what_others_wrote_stays(shop):
    sync_catalog(shop.services)
    theirs, paid = urn("kafka", "refunds"), urn("dbt", "main.paid")
    lineage = value(shop, TOTALS, "upstreamLineage")
    lineage["upstreams"].append({"dataset": theirs, "type": "TRANSFORMED"})
    lineage["fineGrainedLineages"] = [
        {
            "upstreamType": "FIELD_SET",
            "upstreams": [field_urn(source, "amount")],
            "downstreamType": "FIELD",
            "downstreams": [field_urn(TOTALS, "total")],
        }
        for source in (paid, theirs)
    ]
    tags = {"tags": [{"tag": "urn:li:tag:dbt:daily"}, {"tag": "urn:li:tag:pii"}]}
    shop.services.catalog.emit(
        [
            Proposal(TOTALS, "upstreamLineage", lineage),
            Proposal(TOTALS, "globalTags", tags),
            Proposal(theirs, "status", {"removed": False}),
        ]
    )
    totals = "{{ config(alias='UserTotals') }} select * from {{ ref('stg_orders') }}"
    changed = {"models/paid.sql": None, "models/exposures.yml": None, "models/totals.sql": totals}
    commit(shop.checkout, changed)
    run_sql(shop.warehouse, "drop table raw.stores")

    assert sync_catalog(shop.services).removed == 3
    for gone in (paid, DASHBOARD, urn("duckdb", "raw.stores")):
        assert value(shop, gone, "status") == {"removed": True}
    assert value(shop, theirs, "status") == {"removed": False}
    assert upstreams(shop, TOTALS) == {theirs, urn("duckdb", "main.stg_orders")}
    columns = value(shop, TOTALS, "upstreamLineage")["fineGrainedLineages"]
    (column,) = (entry for entry in columns if not is_inferred(entry))
    assert column["upstreams"] == [field_urn(theirs, "amount")]
    assert value(shop, TOTALS, "globalTags") == {"tags": [{"tag": "urn:li:tag:pii"}]}
    assert value(shop, TOTALS, "ownership")["owners"] == []
    assert sync_catalog(shop.services).changed == 0

    commit(shop.checkout, FILES)
    sync_catalog(shop.services)
    assert value(shop, paid, "status") == {"removed": False}
    assert upstreams(shop, TOTALS) == {theirs, paid}


def test_a_source_that_is_another_projects_model_joins_the_two(shop, tmp_path):
    files = {
        "dbt_project.yml": "name: finance\nprofile: shop\n",
        "models/sources.yml": "sources: [{name: shop, schema: main, tables: [{name: stg_orders}]}]",
        "models/ledger.sql": "select * from {{ source('shop', 'stg_orders') }}",
    }
    finance = make_project(tmp_path / "finance", shop.warehouse, files)
    sync_catalog(services_for(shop.services.home.root, finance, shop.repository))
    staged = urn("dbt", "main.stg_orders")
    custom = value(shop, staged, "datasetProperties")["customProperties"]
    assert custom["dbt_unique_id"] == "model.shop.stg_orders"
    assert upstreams(shop, urn("dbt", "main.ledger")) == {urn("duckdb", "main.stg_orders")}
    assert upstreams(shop, staged) == {urn("dbt", "raw.orders")}


def test_with_datahub_as_the_catalog_it_is_never_opened(shop):
    catalog = CatalogSettings(url="https://datahub.example.com")
    services = services_for(shop.services.home.root, shop.repository, catalog=catalog)
    assert "nothing was written" in str(sync_catalog(services))
    assert "catalog" not in vars(services)
    assert not services.home.catalog_file.exists()
