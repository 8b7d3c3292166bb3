"""DataHub's real dbt ingestion of the demo estate: we plan from it, and our sync agrees with it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from dbt_estate.setup import create_estate
from remediation_defs.impact.baseline import columns_in
from remediation_defs.impact.sync import sync_catalog
from resources.catalog.metadata_file import load_metadata_file
from resources.catalog.urns import DBT, dataset_key, entity_type
from resources.settings_file import save_settings
from tests.support.cli import remediate
from tests.support.dbt_ingestion import ingest_dbt
from tests.support.synced_shop import services_for

pytestmark = pytest.mark.slow

ASPECTS = ("status", "datasetProperties", "schemaMetadata", "siblings", "ownership", "globalTags")


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ingestion")
    repositories = create_estate(folder / "estate")
    shop = next(repository for repository in repositories if repository.name == "shop")
    dbt = [Path(sys.executable).with_name("dbt"), "docs", "generate", "--quiet"]
    paths = ["--target-path", folder / "target", "--log-path", folder / "logs"]
    subprocess.run([*dbt, *paths], cwd=shop.location, env=os.environ, check=True)
    ingest_dbt(folder / "target", "duckdb", folder / "records.json")

    synced, ingested = (services_for(folder / name, shop) for name in ("synced", "ingested"))
    sync_catalog(synced)
    shutil.copytree(synced.home.cache, ingested.home.cache)
    save_settings(ingested.home, ingested.settings)
    load_metadata_file(ingested.catalog, folder / "records.json")
    return SimpleNamespace(synced=synced, ingested=ingested)


def entities(services):
    found = {}
    for kind in ("dataset", "dashboard"):
        page = services.catalog.scan(kind, ASPECTS)
        assert page.cursor is None
        found |= page.entities
    return found


def of_the_project(found):
    """Without the tables that only the warehouse knows, which the dbt source cannot see."""
    return {
        urn: aspects
        for urn, aspects in found.items()
        if entity_type(urn) != "dataset"
        or dataset_key(urn).platform == DBT
        or "siblings" in aspects
    }


def test_our_sync_gives_the_same_urns_and_lineage(homes):
    ours, theirs = (of_the_project(entities(each)) for each in (homes.synced, homes.ingested))
    assert len(theirs) > 20
    assert set(ours) == set(theirs)
    names = ["DownstreamOf", "Consumes", "SiblingOf"]
    assert homes.synced.catalog.edges(ours, names, "out") == homes.ingested.catalog.edges(
        theirs, names, "out"
    )


def test_our_sync_gives_the_same_column_edges(homes):
    def column_edges(services):
        found = services.catalog.get(entities(homes.ingested), ["upstreamLineage"])
        return {
            (upstream, downstream, entry["upstreamType"], entry["downstreamType"])
            for aspects in found.values()
            for entry in aspects["upstreamLineage"].value.get("fineGrainedLineages", ())
            for upstream in entry["upstreams"]
            for downstream in entry["downstreams"]
        }

    ours, theirs = column_edges(homes.synced), column_edges(homes.ingested)
    assert len(theirs) > 100
    assert ours == theirs


def test_our_sync_gives_the_same_nodes_columns_owners_and_tags(homes):
    def facts(aspects):
        def value(name):
            return aspects[name].value if name in aspects else {}

        custom = value("datasetProperties").get("customProperties", {})
        return {
            "node": [custom.get(key) for key in ("dbt_unique_id", "dbt_file_path", "node_type")],
            "columns": columns_in(value("schemaMetadata")) if "siblings" in aspects else (),
            "owners": {owner["owner"] for owner in value("ownership").get("owners", ())},
            "tags": {tag["tag"] for tag in value("globalTags").get("tags", ())},
        }

    ours, theirs = entities(homes.synced), entities(homes.ingested)
    nodes = [urn for urn in theirs if "dataPlatform:duckdb" not in urn]
    assert {urn: facts(ours[urn]) for urn in nodes} == {urn: facts(theirs[urn]) for urn in nodes}


def test_a_rename_is_planned_from_the_ingested_catalog(homes):
    home = homes.ingested.home.root
    plan = remediate(home, "plan", "rename", "raw.orders.user_id", "buyer_id", "--json").json
    assert plan["state"] == "NEEDS_APPROVAL"
    consumers = {consumer["name"]: consumer for consumer in plan["consumers"]}
    staged = consumers["stg_orders"]
    assert (staged["verdict"], "same_rows" in staged["proofs"]) == ("repaired", True)
    assert staged["urns"] and set(staged["urns"]) <= set(entities(homes.ingested))
    assert consumers["fct_orders"]["verdict"] == "unaffected"
