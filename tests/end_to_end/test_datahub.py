"""The demo estate on a DataHub server, as a user who has only the policy in docs/datahub.md.

The two stories share one estate, one empty home and one run of the Dagster daemon.
"""

import json
import re
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import pytest

from dbt_estate import setup
from dbt_estate.purchasing import catalog as purchasing
from dbt_estate.purchasing import job
from dbt_estate.purchasing.service import BUSINESS_ACTION, PurchaseOrders, serving
from remediation_defs.delivery.record import load_delivery
from remediation_defs.delivery.reviews import reviews_in
from remediation_defs.impact.sync import sync_catalog
from remediation_defs.kinds.schema_change.detection.tick import tick
from remediation_defs.model.home import Home
from remediation_defs.model.migration import KindName, State
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.catalog import CatalogSettings
from remediation_defs.model.settings.incidents import Grant, IncidentSettings
from remediation_defs.model.settings.sensor import SensorSettings
from resources.catalog.datahub.client import DataHubCatalog
from resources.catalog.metadata_file import load_metadata_file
from resources.catalog.port import Proposal
from resources.catalog.registry import ASPECTS
from resources.git.review_clone import ReviewClone
from resources.services import Services
from resources.settings_file import save_settings
from tests.support.cli import remediate
from tests.support.datahub.records import STAMP, table_urn
from tests.support.datahub.server import StandIn
from tests.support.needs import CHECKOUT
from tests.support.ui import running_ui

pytestmark = pytest.mark.slow

ORDERS = table_urn("warehouse.raw.orders", "duckdb")
PRICES = table_urn("warehouse.raw.price_feed", "duckdb")
INCIDENT = "urn:li:incident:prices-in-cents"
SEEN = """query($urn: String!) { dataset(urn: $urn) {
  relatedDocuments(input: {}) { documents { urn } }
} }"""


@dataclass
class World:
    server: StandIn
    services: Services
    estate: Path
    orders: PurchaseOrders

    def run(self, *arguments, expect=0):
        home, env = self.services.home.root, self.server.environment
        return remediate(home, *arguments, "--json", expect=expect, env=env).json

    def migration(self, kind):
        (found,) = self.services.ledger.migrations.list(kind)
        return found

    def approve(self, migration, *more):
        self.run("approve", migration.id, "--digest", migration.plan_digest, "--as", "lead", *more)

    def merge_and_build(self, migration):
        """What the teams do after an approval."""
        settings, home = self.services.settings, self.services.home
        for review in reviews_in(load_delivery(self.services, migration)):
            checkout = Path(settings.repository(review.repository).location)
            setup.merge(checkout, ReviewClone.of(home, review.repository).folder, review.branch)
        setup.rebuild(settings.repositories)

    def shown_state(self, dataset):
        properties = self.server.store.read(dataset, "structuredProperties")["properties"]
        by_name = {each["propertyUrn"].rpartition(".")[2]: each["values"] for each in properties}
        return by_name["state"][0]["string"]

    def documents(self, dataset):
        """The text of each document that DataHub's page for the dataset would list."""
        listed = self.server.graphql(SEEN, urn=dataset)["data"]["dataset"]["relatedDocuments"]
        infos = (self.server.store.read(d["urn"], "documentInfo") for d in listed["documents"])
        return [info["contents"]["text"] for info in infos]


def documented_policies():
    manual = (CHECKOUT / "docs" / "datahub.md").read_text()
    return json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])


def ingest(source: Services, server: StandIn, aspects):
    """Plays DataHub's ingestion, with what `catalog sync` reads from the estate."""
    sync_catalog(source)
    for kind in ("dataset", "dashboard"):
        page = None
        while page is None or page.cursor:
            page = source.catalog.scan(kind, ASPECTS[kind] & aspects, None, page and page.cursor)
            for urn, found in page.entities.items():
                server.store.emit(Proposal(urn, name, each.value) for name, each in found.items())


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, orders = tmp_path_factory.mktemp("datahub"), PurchaseOrders()
    estate = folder / "estate"
    repositories = setup.create_estate(estate)
    embedded = Settings(repositories=repositories, catalog=CatalogSettings(backend="embedded"))
    source = Services(Home(folder / "ingestion"), embedded)
    with (
        StandIn(everyone_views=False) as server,
        serving(orders) as url,
        pytest.MonkeyPatch.context() as patch,
    ):
        ingest(source, server, {*ASPECTS["dataset"], *ASPECTS["dashboard"]} - {"siblings"})
        as_root = DataHubCatalog({"server": server.url, "token": server.token}, CatalogSettings())
        load_metadata_file(as_root, setup.CATALOG_RECORDS)
        server.store.emit(purchasing.records("remediation", f"{url}/controls"))
        server.sign_in("remediation", policies=documented_policies())
        server.ignored.clear()
        server.requests.clear()
        patch.setenv("DATAHUB_GMS_TOKEN", server.token)

        grant = Grant(
            target_urn=purchasing.JOB,
            entity_type="DATA_JOB",
            business_action=BUSINESS_ACTION,
            endpoint=f"{url}/controls",
        )
        settings = Settings(
            repositories=repositories,
            catalog=CatalogSettings(url=server.url),
            incidents=IncidentSettings(grants=(grant,), resolve=True),
            # After the first sweep there is no other, so only the feed can bring the change.
            sensor=SensorSettings(sweep_minutes_without_feed=360, tick_seconds=45),
        )
        home = Home(folder / "home")
        save_settings(home, settings)
        services = Services(home, settings)
        assert tick(services).unplanned == ()

        setup.alter(estate, ["alter table raw.orders rename user_id to buyer_id"])
        ingest(source, server, {"schemaMetadata"})
        job.load_bad_prices(estate / setup.WAREHOUSE)
        job.issue_order(estate / setup.WAREHOUSE, url).raise_for_status()
        status = {"state": "ACTIVE", "lastUpdated": STAMP}
        info = {"type": "FIELD", "title": "Prices are in cents", "priority": 0, "status": status}
        server.store.emit(
            [Proposal(INCIDENT, "incidentInfo", info | {"entities": [PRICES], "created": STAMP})]
        )
        with running_ui(home.root, server.environment) as ui:
            waiting = services.ledger.migrations.list
            ui.wait_for(lambda: len(waiting(states=[State.NEEDS_APPROVAL])) == 2)
        assert server.writes == [], "nothing is written before an approval"
        yield World(server, services, estate, orders)


def test_doctor_finds_the_documented_policy_enough(world):
    checks = world.run("doctor", expect=None)["checks"]
    about_catalog = [check for check in checks if check["name"].startswith("catalog")]
    assert about_catalog and not [check for check in about_catalog if check["code"]]


def test_an_incident_is_planned_by_the_sensor_and_committed(world):
    migration, store = world.migration(KindName.INCIDENT), world.server.store
    assert world.orders.state()["apply_count"] == 0
    world.approve(migration)
    world.run("settle", migration.id, "--check")

    assert world.migration(KindName.INCIDENT).state == State.COMMITTED
    assert world.orders.state()["apply_count"] == 1
    assert store.read(INCIDENT, "incidentInfo")["status"]["state"] == "RESOLVED"
    assert any(migration.id in text for text in world.documents(PRICES))
    assert world.server.ignored == []


def test_a_schema_change_arrives_by_the_feed_and_is_committed(world):
    migration, store = world.migration(KindName.SCHEMA_CHANGE), world.server.store
    consumers = {each["name"]: each for each in world.run("show", migration.id)["consumers"]}
    assert consumers["stg_orders"]["verdict"] == "repaired"
    assert consumers["live_orders"]["verdict"] == "held"  # a dashboard, which only DataHub knows of
    held = [name for name, each in consumers.items() if each["verdict"] == "held"]

    start = len(store.log)
    world.approve(migration, *(f"--decide={name}=not_affected" for name in held))
    assert {"tag": "urn:li:tag:remediation.schema_change"} in store.read(ORDERS, "globalTags")[
        "tags"
    ]
    assert world.shown_state(ORDERS) == "PREPARED"
    assert any(migration.id in text for text in world.documents(ORDERS))
    assert [event["result"]["type"] for event in store.indexes.events.values()].count("SUCCESS")
    world.run("settle", migration.id, "--check", expect=3)

    world.merge_and_build(migration)
    world.run("settle", migration.id, "--check")
    assert world.migration(KindName.SCHEMA_CHANGE).state == State.COMMITTED
    assert world.shown_state(ORDERS) == "COMMITTED"
    assert world.server.ignored == []
    assert store.read(f"urn:li:schemaField:({ORDERS},user_id)", "deprecation")["deprecated"]
    written = {(each.urn.split(":")[2], each.aspect) for each in store.log[start:]}
    marked = ("dataset", "dashboard", "dataJob", "mlFeature", "mlModel")
    assert written >= set(product(marked, ("globalTags", "structuredProperties")))
    assert ("assertion", "assertionInfo") in written
