import gzip
import json
import re

import duckdb
import pytest

from remediation_defs.cli.doctor.checkup import check_everything
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from resources.catalog import lag
from resources.catalog.datahub import client
from resources.catalog.port import Proposal
from resources.catalog.urns import dataset_urn
from resources.settings_file import save_settings
from tests.support.cli import remediate
from tests.support.datahub.records import reads, table, table_urn
from tests.support.datahub.server import Fault, StandIn
from tests.support.manual import documented_policies
from tests.support.needs import needs_shared
from tests.support.repos import make_repo

PROJECT = {
    "dbt_project.yml": "name: shop\nversion: '1.0'\nprofile: shop\n",
    "profiles.yml": "shop: {target: dev, outputs: {dev: {type: duckdb, path: ../data.duckdb}}}",
    "models/orders.sql": "select 1 as id",
}


def examine(folder, **settings):
    save_settings(home := Home(folder / "home"), Settings(**settings))
    results = {result.name: result for result in check_everything(home)}
    assert all(result.fix for result in results.values() if result.status in ("failed", "warning"))
    return results


def problems(results):
    return {name: result.code for name, result in results.items() if result.code}


def test_without_a_configuration_it_says_to_run_init(tmp_path):
    result = remediate(tmp_path / "none", "doctor", expect=1)
    assert "not_initialised" in result.stdout and "remediate init" in result.stdout
    assert not (tmp_path / "none").exists()


def test_one_fault_hides_no_other_and_no_secret_is_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("REMEDIATION_WEBHOOK_URL", "ftp://hooks.example.com/T000-secret")
    jobs = make_repo(tmp_path / "jobs", {"dags/a.py": ""})
    (tmp_path / "signers").write_text("# nobody yet\n")
    results = examine(
        tmp_path,
        repositories=[
            {"name": "gone", "location": str(tmp_path / "gone"), "dbt": [{}]},
            {"name": "jobs", "location": str(jobs), "airflow": ["dag"], "github": "example/jobs"},
        ],
        github={"api_url": "http://127.0.0.1/never-asked-without-a-token"},
        approvals={"allowed_signers": "../signers"},
    )
    failed = {name for name, result in results.items() if result.status == "failed"}
    assert failed == {"repository gone", "repository jobs", "GitHub jobs", "signatures", "webhook"}
    assert results["catalog"].code == "empty_catalog" and results["dbt gone"].status == "skipped"
    assert "T000-secret" not in repr(results)


@pytest.mark.slow
def test_a_project_is_parsed_and_its_warehouse_and_sandbox_are_tried(tmp_path):
    checkout = make_repo(tmp_path / "the shop", PROJECT)
    repositories = [{"name": "shop", "location": str(checkout), "dbt": [{}]}]
    assert (
        problems(examine(tmp_path, repositories=repositories))["warehouse"] == "warehouse_missing"
    )
    with duckdb.connect(tmp_path / "data.duckdb") as warehouse:
        warehouse.execute("create table orders as select 1 as id")
    answer = remediate(tmp_path / "home", "doctor", "--json").json
    healthy = {check["name"] for check in answer["checks"] if check["status"] == "ok"}
    assert answer["ok"] and {"repository shop", "dbt shop", "warehouse", "sandbox"} <= healthy


@pytest.fixture
def datahub(monkeypatch):
    with StandIn() as server:
        server.store.emit([Proposal(dataset_urn("duckdb", "raw.orders"), "datasetProperties", {})])
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", server.token)
        yield server


@pytest.fixture
def examine_datahub(tmp_path, monkeypatch):
    """Fills a server with a table and its reader, and gives doctor's lines on the catalog."""
    monkeypatch.setattr(lag, "sleep", lambda _: None)

    def run(server):
        orders, totals = table_urn("raw.orders"), table_urn("mart.totals")
        server.store.emit([*table(orders), *table(totals), *reads(totals, orders)])
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", server.token)
        results = examine(tmp_path, catalog={"url": server.url, "retries": 0})
        assert not server.writes
        return {name: result for name, result in results.items() if name.startswith("catalog")}

    return run


@pytest.mark.parametrize(
    ("version", "found"),
    [
        ("1.2", {"catalog": "datahub_too_old"}),
        ("1.3", {"catalog version": "no_documents"}),
        ("1.4", {}),
        ("1.6", {}),
    ],
)
def test_the_manuals_policies_satisfy_doctor(examine_datahub, version, found):
    with StandIn(version=version, everyone_views=False) as server:
        server.sign_in("remediation", policies=documented_policies())
        assert problems(examine_datahub(server)) == found


def test_the_editor_role_is_told_which_types_it_cannot_edit(examine_datahub, datahub):
    datahub.sign_in("editor", role="Editor")
    results = examine_datahub(datahub)
    assert results["catalog privileges"].code == "missing_privilege"
    named = set(re.findall(r"\w+", results["catalog privileges"].detail))
    assert {"application", "assertion", "incident", "mlModel", "schemaField"} <= named
    assert "dataset" not in named
    assert results["catalog change feed"].code == "feed_unavailable"


def test_a_server_without_authentication_needs_no_policy(examine_datahub):
    with StandIn(authentication=False) as server:
        assert problems(examine_datahub(server)) == {}


@pytest.mark.parametrize(
    "fault",
    [
        Fault("graphql", 400),
        Fault("graphql", 400, after=2),
        Fault("relationship/scroll", 400),
        Fault("entity/scroll", 400, after=3),
        Fault("incident/batchGet", 403),
        Fault("structuredProperty/batchGet", 403),
        Fault("getTimeseriesAspectValues", 403),
        Fault("relationship/scroll", body=b'{"results": []}'),
    ],
    ids=lambda fault: fault.path,
)
def test_a_read_that_would_stop_a_plan_fails_doctor(examine_datahub, datahub, fault):
    datahub.faults.append(fault)
    assert examine_datahub(datahub)["catalog reads"].status == "failed"


def test_a_neo4j_graph_store_fails_doctor(examine_datahub):
    with StandIn(graph_store="neo4j") as server:
        assert problems(examine_datahub(server)) == {"catalog reads": "catalog_inconsistent"}


def test_privileges_that_cannot_be_listed_are_unknown(examine_datahub, datahub):
    datahub.faults.append(Fault("graphql", 500, after=3))
    assert problems(examine_datahub(datahub)) == {"catalog privileges": "privileges_unknown"}


def test_a_wrong_datahub_token_fails(datahub, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "another")
    results = examine(tmp_path, catalog={"url": datahub.url})
    assert results["catalog"].code == "datahub_unauthorized"


def test_the_privilege_queries_fit_datahubs_own_schema():
    from graphql import build_client_schema, parse, validate

    packed = (needs_shared() / "datahub" / "graphql-schema.json.gz").read_bytes()
    described = json.loads(gzip.decompress(packed))
    schema = build_client_schema(described.get("data", described), assume_valid=True)
    assert [validate(schema, parse(query)) for query in (client._ACTOR, client._GRANTED)] == [
        [],
        [],
    ]
