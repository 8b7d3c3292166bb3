"""The DataHub client when things go wrong. No failure may read as an empty answer."""

import json
import traceback

import pytest
import requests

from remediation_defs.impact.walk import walk
from remediation_defs.model.errors import Failure
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.catalog.datahub import transport
from resources.catalog.datahub.client import DataHubCatalog, _for_the_sdk
from resources.catalog.port import Conflict, FeedUnavailable, Rejected
from tests.support.datahub.official_cli import datahub
from tests.support.datahub.records import reads, table, table_urn, tagged
from tests.support.datahub.server import Fault, StandIn
from tests.support.needs import needs_shared

ORDERS = table_urn("shop.raw.orders")
READERS = [table_urn(f"shop.mart.t{number}") for number in range(10)]
EDGES = "relationship/scroll"


def connect(server, **settings):
    connection = {"server": server.url, "token": server.token}
    return DataHubCatalog(connection, CatalogSettings(retries=2, **settings))


def graphql_error(code):
    """An error that comes with an empty page, which must not be taken for the answer."""
    data = {"scrollAcrossEntities": {"nextScrollId": None, "searchResults": []}}
    errors = [{"message": "No.", "extensions": {"code": code}}]
    return json.dumps({"errors": errors, "data": data}).encode()


def refusal(aspect_text, kind, reason):
    """A 422 as ValidationExceptionCollection prints it: the whole item first, the reason last."""
    item = f"ChangeItemImpl{{changeType=UPSERT, recordTemplate={{description={aspect_text}}}}}"
    message = (
        f"ValidationExceptionCollection{{EntityAspect:({ORDERS},globalTags) Exceptions: "
        f"[AspectValidationException(item={item}, changeType=UPSERT, entityUrn={ORDERS}, "
        f"aspectName=globalTags, subType={kind}, msg={reason})]}}"
    )
    return Fault("ingest", 422, json.dumps({"status": 422, "message": message}).encode())


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    waited = []
    monkeypatch.setattr(transport, "sleep", waited.append)
    return waited


@pytest.fixture
def client(stand_in):
    stand_in.store.emit([proposal for urn in READERS for proposal in reads(urn, ORDERS)])
    return connect(stand_in)


@pytest.mark.parametrize(
    ("fault", "code", "attempts"),
    [
        (Fault(EDGES, 401), "datahub_unauthorized", 1),
        (Fault(EDGES, 403), "datahub_forbidden", 1),
        (Fault(EDGES, 404, b"<html>"), "datahub_bad_request", 1),
        (Fault(EDGES, 302, headers={"Location": "/login"}), "datahub_bad_request", 1),
        (Fault(EDGES, 429), "datahub_busy", 3),
        (Fault(EDGES, 503, b"<html>"), "datahub_failed", 3),
        (Fault(EDGES, 500, after=1), "datahub_failed", 4),
        (Fault(EDGES, cut=True, after=1), "datahub_bad_answer", 4),
        (Fault(EDGES, body=b"<html>Sign in</html>"), "datahub_bad_answer", 3),
        (Fault(EDGES, body=b"{}"), "datahub_bad_answer", 3),
        (Fault(EDGES, body=b'{"results": [], "scrollId": "a"}'), "datahub_bad_answer", 2),
        (Fault("batchGet", body=b"{}"), "datahub_bad_answer", 3),
        (Fault("graphql", body=b"{}"), "datahub_bad_answer", 3),
        (Fault("graphql", body=graphql_error(403)), "datahub_forbidden", 1),
        (Fault("graphql", body=graphql_error(500)), "datahub_failed", 3),
    ],
)
def test_a_failed_read_stops_the_walk_with_its_cause(stand_in, client, fault, code, attempts):
    stand_in.faults.append(fault)
    with pytest.raises(Failure) as raised:
        walk(client, {ORDERS: ()}, "remediation")
    assert raised.value.code == code
    assert stand_in.url in str(raised.value)
    assert sum(fault.path in request for request in stand_in.requests) == attempts


def test_a_passing_fault_is_retried_and_a_long_retry_after_is_capped(stand_in, client, waits):
    stand_in.faults += [
        Fault(EDGES, 429, headers={"Retry-After": "3600"}, times=1),
        Fault(EDGES, cut=True, times=1),
        Fault("ingest", 502, b"<html>", times=1),
    ]
    assert len(client.edges([ORDERS], ["DownstreamOf"], "in")) == len(READERS)
    client.emit(tagged(ORDERS, "a"))
    assert stand_in.store.get([ORDERS], ["globalTags"])
    assert waits == [10, 0.5, 0.25]


def test_a_conflict_is_recognised_at_the_end_of_a_long_message(stand_in, client):
    reason = "Expected version 1, actual version 2"
    stand_in.faults.append(refusal("words " * 500, "PRECONDITION", reason))
    with pytest.raises(Conflict):
        client.emit(tagged(ORDERS, "a"))


def test_a_rejection_shows_its_reason_whatever_the_aspect_says(stand_in, client):
    reason = f"Invalid urn: {ORDERS}"
    stand_in.faults.append(refusal("Expected version 2 " * 100, "VALIDATION", reason))
    with pytest.raises(Rejected) as raised:
        client.emit(tagged(ORDERS, "a"))
    assert raised.value.message.endswith(f"rejects a write: {reason}")


def test_a_property_whose_search_field_is_taken_gets_a_way_out(stand_in, client):
    reason = "Elasticsearch field 'a_b' collides with existing property mapping."
    stand_in.faults.append(refusal("", "VALIDATION", reason))
    with pytest.raises(Rejected, match="another `namespace`"):
        client.emit(tagged(ORDERS, "a"))


@pytest.mark.parametrize("ending", ["", "/api/gms"])
def test_reads_and_writes_use_one_address_on_datahub_cloud(stand_in, monkeypatch, ending):
    # The SDK knows a Cloud address by how it ends, so this one can stay on loopback.
    cloud, sent = f"{stand_in.url.replace('http:', 'https:')}/shop.acryl.io", []

    def send(_, request, **__):
        sent.append(request.url)
        raise requests.ConnectionError

    monkeypatch.setattr(requests.Session, "send", send)
    link = transport.Transport({"server": cloud + ending}, CatalogSettings(retries=0))
    with pytest.raises(Failure):
        link.read("/config", dict)
    with pytest.raises(Failure):
        link.write([_for_the_sdk(tagged(ORDERS, "a")[0])])
    assert len(sent) >= 2
    assert all(url.startswith(f"{cloud}/gms/") for url in sent)


def test_a_server_that_never_answers_meets_the_deadline(stand_in):
    stand_in.faults.append(Fault(silent=True))
    with pytest.raises(Failure) as raised:
        connect(stand_in, timeout=0.05).get([ORDERS], ["status"])
    assert raised.value.code == "datahub_timeout"


def test_a_stopped_server_is_an_error_for_reads_and_writes():
    with StandIn() as server:
        client = connect(server)
    for call in (lambda: client.find("urn", [ORDERS]), lambda: client.emit(tagged(ORDERS, "a"))):
        with pytest.raises(Failure) as raised:
            call()
        assert raised.value.code == "datahub_unreachable"


def test_the_token_reaches_no_error_even_if_the_server_echoes_it(stand_in, client):
    echo = json.dumps({"message": f"bad token {stand_in.token}"}).encode()
    stand_in.faults.append(Fault("ingest", 401, echo))
    with pytest.raises(Failure, match="bad token") as raised:
        client.emit(tagged(ORDERS, "a"))
    assert stand_in.token not in "".join(traceback.format_exception(raised.value))


@pytest.mark.parametrize(
    ("status", "sweep"), [(403, True), (404, True), (401, False), (500, False)]
)
def test_only_a_forbidden_or_absent_feed_asks_for_a_sweep(stand_in, client, status, sweep):
    stand_in.faults.append(Fault("events/poll", status))
    with pytest.raises(Failure) as raised:
        client.changes(None)
    assert isinstance(raised.value, FeedUnavailable) == sweep


def test_a_write_reads_back_by_urn_before_the_indexes_see_it(stand_in, client):
    late = table_urn("shop.mart.late")
    with stand_in.lagging():
        client.emit([*table(late), *reads(late, ORDERS)])
        assert late in client.get([late], ["upstreamLineage"])
        assert not client.edges([late], ["DownstreamOf"], "out")
        assert not client.find("urn", [late])
    assert client.find("urn", [late]) == {late}


def test_requests_grow_with_depth_and_not_with_consumers(stand_in):
    stand_in.page_size = 500
    counts = []
    for width in (2, 60):
        root = table_urn(f"root{width}")
        for number in range(width):
            first, second = table_urn(f"a{width}_{number}"), table_urn(f"b{width}_{number}")
            stand_in.store.emit([*reads(first, root), *reads(second, first)])
        stand_in.requests.clear()
        assert len(walk(connect(stand_in), {root: ("id",)}, "remediation").consumers) == 2 * width
        counts.append(len(stand_in.requests))
    assert counts[0] == counts[1]


@pytest.mark.slow
def test_datahubs_own_cli_ingests_into_the_stand_in_and_reads_from_it(stand_in):
    catalogs = needs_shared() / "datahub" / "catalogs"
    expected = json.loads((catalogs / "expected.json").read_text())["catalogs"]["dbt_postgres.json"]
    root = expected["rootUrn"]
    datahub("ingest", "mcps", catalogs / "dbt_postgres.json", env=stand_in.environment)
    lineage = walk(connect(stand_in), {root: ()}, "remediation")
    reached = {urn for asset in lineage.assets for urn in asset.urns}
    assert reached == {root, *expected["entityDownstream"]}

    model = lineage.consumers[0]
    connect(stand_in).emit(tagged(model.urns[0], "seen"))
    shown = json.loads(datahub("get", "--urn", model.urns[0], env=stand_in.environment))
    assert shown["datasetProperties"]["customProperties"]["dbt_unique_id"] == model.unique_id
    assert shown["globalTags"] == {"tags": [{"tag": "urn:li:tag:seen"}]}
