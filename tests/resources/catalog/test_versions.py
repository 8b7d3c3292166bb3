"""Older servers, servers that do not state a release, and another graph store."""

import json
from types import SimpleNamespace

import pytest

from remediation_defs.delivery.planning import _build_plan
from remediation_defs.impact.walk import walk
from remediation_defs.model.effect import Effect
from remediation_defs.model.errors import Failure
from remediation_defs.model.migration import Request
from remediation_defs.model.settings.catalog import CatalogSettings
from remediation_defs.model.stages import Impact, Verification
from remediation_defs.report.status import blind_spots
from resources.catalog.datahub.client import DataHubCatalog
from resources.catalog.metadata_file import load_metadata_file
from resources.catalog.port import Proposal
from tests.support.datahub.records import reads, table, table_urn
from tests.support.datahub.server import Fault, StandIn

ORDERS, LONELY = table_urn("shop.raw.orders"), table_urn("shop.raw.lonely")
READERS = [table_urn(f"s3://shop/mart, 100% + {number}") for number in range(10)]


def connect(server):
    return DataHubCatalog({"server": server.url, "token": server.token}, CatalogSettings(retries=0))


def stating(version, environment="core"):
    config = {
        "versions": {"acryldata/datahub": {"version": version}},
        "datahub": {"serverEnv": environment},
    }
    return Fault("/config", body=json.dumps(config).encode())


def test_an_older_server_is_refused_by_name_before_anything_else_is_sent():
    with StandIn(version="1.2") as server:
        for call in (lambda c: c.get([ORDERS], ["status"]), lambda c: c.emit(table(ORDERS))):
            with pytest.raises(Failure, match=r"is DataHub v1\.2\.0") as raised:
                call(connect(server))
            assert raised.value.code == "datahub_too_old"
        assert set(server.requests) == {"GET /config"}


@pytest.mark.parametrize(
    ("real", "stated", "environment", "release"),
    [
        ("1.6", "v0.3.17.2", "cloud", (1, 6)),
        ("1.4", "v1.0.0", "cloud", (1, 4)),
        ("1.3", "v2.0.0", "cloud", (1, 3)),
        ("1.6", "null", "core", (1, 6)),
        ("1.5", "v1.6.0rc1", "core", (1, 4)),
        ("1.3", "v1.2.0-250-g1a2b3c4", "core", (1, 3)),
        ("1.6", "v1.10.0.1", "core", (1, 10)),
    ],
)
def test_cloud_and_development_builds_are_asked_what_they_have(real, stated, environment, release):
    with StandIn(version=real) as server:
        server.faults.append(stating(stated, environment))
        assert connect(server).version.release == release


def test_a_build_that_states_no_release_is_refused_if_it_cannot_filter():
    with StandIn(version="1.2") as server:
        server.store.emit(table(ORDERS))
        server.faults.append(stating("v0.3.13", "cloud"))
        with pytest.raises(Failure, match=r"is DataHub Cloud v0\.3\.13"):
            connect(server).find("urn", [ORDERS])


@pytest.mark.parametrize("version", ["1.3", "1.4", "1.5", "1.6"])
@pytest.mark.parametrize("page_size", [3, 500])
def test_every_version_gives_the_same_walk(version, page_size):
    with StandIn(version=version, page_size=page_size) as server:
        last = table_urn("shop.mart.last")
        server.store.emit([p for urn in READERS for p in reads(urn, ORDERS)])
        server.store.emit(reads(last, READERS[0]))
        lineage = walk(connect(server), {ORDERS: ("id",)}, "remediation")
        assert {asset.urns[0] for asset in lineage.consumers} == {*READERS, last}
        assert not server.ignored


@pytest.mark.parametrize("root", [ORDERS, LONELY])
def test_neo4j_is_an_error_even_where_its_answer_is_empty(root):
    with StandIn(graph_store="neo4j") as server:
        server.store.emit([*table(ORDERS), *table(LONELY), *reads(READERS[0], ORDERS)])
        with pytest.raises(Failure, match="Neo4j") as raised:
            walk(connect(server), {root: ()}, "remediation")
        assert raised.value.code == "catalog_inconsistent"


def test_past_runs_of_a_job_add_no_requests_to_a_walk(stand_in):
    stand_in.store.emit(reads(READERS[0], ORDERS))
    counts = []
    for runs in (0, 30):
        urns = [f"urn:li:dataProcessInstance:run{number}" for number in range(runs)]
        inputs = {"inputs": [ORDERS]}
        stand_in.store.emit([Proposal(urn, "dataProcessInstanceInput", inputs) for urn in urns])
        stand_in.requests.clear()
        walk(connect(stand_in), {ORDERS: ()}, "remediation")
        counts.append(len(stand_in.requests))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(("version", "kept"), [("1.3", 1), ("1.4", 2)])
def test_a_plan_leaves_out_documents_where_there_are_none_and_says_so(version, kept):
    effects = [
        Effect(kind="catalog_tag", target="urn:li:tag:a", summary="Tag it"),
        Effect(kind="catalog_document", target="urn:li:document:a", summary="Publish the plan"),
    ]
    kind = SimpleNamespace(effects=lambda *_: effects)
    request = Request(kind="schema_change", slug="a", title="A change", body={})
    migration = SimpleNamespace(id="a-1", request=request)
    with StandIn(version=version) as server:
        services = SimpleNamespace(catalog=connect(server))
        plan = _build_plan(services, kind, migration, Impact(), Verification())
    assert list(plan.effects) == effects[:kept]
    notes = blind_spots(plan)
    assert ["no documents" in n and "Publish the plan" in n for n in notes] == [True] * (2 - kept)


def test_loading_skips_and_counts_what_an_older_server_lacks(tmp_path):
    aspects = {"status": {"removed": False}, "documentation": {"documentations": []}}
    records = [
        {"entityUrn": ORDERS, "aspectName": name, "aspect": {"json": value}}
        for name, value in aspects.items()
    ]
    (path := tmp_path / "metadata.json").write_text(json.dumps(records))
    with StandIn(version="1.5") as server:
        loaded = load_metadata_file(connect(server), path)
    assert (loaded.aspects, loaded.skipped) == (1, {"dataset.documentation": 1})
