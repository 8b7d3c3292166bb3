"""The stand-in refuses what DataHub's source refuses. Our client plays no part here."""

import json
import subprocess
import sys

import httpx
import pytest
from graphql import find_breaking_changes

from tests.support.datahub.gms import graphql_api, registry
from tests.support.datahub.server import StandIn
from tests.support.needs import CHECKOUT, needs_shared

A, B, C = (f"urn:li:dataset:(urn:li:dataPlatform:postgres,{name},PROD)" for name in "abc")
STAMP = {"time": 0, "actor": "urn:li:corpuser:unknown"}
ENTITIES, EDGES = "/openapi/v3/entity/scroll", "/openapi/v3/relationship/scroll"
FEED = "/openapi/v1/events/poll?topic=MetadataChangeLog_Versioned_v1"
PRESENT = {"removed": False}


def send(server, path, body=None):
    headers = {"Authorization": f"Bearer {server.token}"}
    method = "GET" if body is None else "POST"
    return httpx.request(method, server.url + path, json=body, headers=headers, trust_env=False)


def write(server, *changes, **more):
    proposals = [
        {
            "entityType": urn.split(":")[2],
            "entityUrn": urn,
            "changeType": "UPSERT",
            "aspectName": aspect,
            "aspect": {"contentType": "application/json", "value": json.dumps(value)},
            **more,
        }
        for urn, aspect, value in changes
    ]
    return send(server, "/aspects?action=ingestProposalBatch", {"proposals": proposals})


def reads(urn, upstream):
    return urn, "upstreamLineage", {"upstreams": [{"dataset": upstream, "type": "COPY"}]}


def where(*values, condition="EQUAL"):
    return {"and": [{"criteria": [{"field": "urn", "values": values, "condition": condition}]}]}


def ends(answer):
    return [
        (edge["source"]["urn"], edge["destination"]["urn"]) for edge in answer.json()["results"]
    ]


def on_page(server, field):
    return server.graphql(f'{{ dataset(urn: "{A}") {{ it: {field} {{ total }} }} }}')["data"][
        "dataset"
    ]["it"]["total"]


def test_it_imports_nothing_from_the_product():
    script = "import sys, tests.support.datahub.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT, text=True)
    product = {"resources", "remediation_defs", "sensors", "dbt_estate"}
    assert not product & {name.partition(".")[0] for name in loaded.split()}


@pytest.mark.parametrize("condition", ["IEQUAL", "END_WITH", "ENDS_WITH", "STARTS_WITH"])
def test_the_entity_scroll_has_its_own_list_of_conditions(stand_in, condition):
    body = {"entities": ["dataset"], "filter": where(A, condition=condition)}
    assert send(stand_in, ENTITIES, body).status_code == 400
    assert send(stand_in, ENTITIES, body | {"filter": where(A)}).status_code == 200


def test_unknown_fields_and_invalid_urns_are_passed_over_with_a_200(stand_in):
    elsewhere = A.replace("PROD", "LIVE")
    answer = write(stand_in, (A, "status", PRESENT | {"why": ""}), (elsewhere, "status", PRESENT))
    assert answer.status_code == 200
    assert stand_in.store.get([A, elsewhere], ["status"]) == {A: {"status": (PRESENT, 1)}}
    assert len(stand_in.ignored) == 2


def test_a_version_conflict_is_a_422_that_gives_its_reason_last(stand_in):
    answer = write(stand_in, ("urn:li:tag:a", "status", PRESENT), headers={"If-Version-Match": "3"})
    assert answer.status_code == 422
    assert answer.json()["message"].index("Expected version 3, actual version -1") > 500


def test_an_editor_may_not_write_an_application_nor_anything_in_its_batch(stand_in):
    stand_in.sign_in("editor", role="Editor")
    dataset = (A, "status", PRESENT)
    assert write(stand_in, dataset, ("urn:li:application:a", "status", PRESENT)).status_code == 403
    assert not stand_in.store.entities
    assert write(stand_in, dataset).status_code == 200
    assert send(stand_in, FEED).status_code == 403


@pytest.mark.parametrize(("authorization", "status"), [(True, 403), (False, 200)])
def test_a_policy_that_names_types_does_not_open_the_relationship_scroll(authorization, status):
    policy = {
        "name": "datasets",
        "type": "METADATA",
        "state": "ACTIVE",
        "privileges": ["VIEW_ENTITY_PAGE"],
        "actors": {"allUsers": True, "allGroups": False, "resourceOwners": False},
        "resources": {"type": "dataset", "allResources": True},
    }
    with StandIn(everyone_views=False, rest_authorization=authorization) as server:
        server.sign_in("reader", policies=[policy])
        assert send(server, ENTITIES, {"entities": ["dataset"]}).status_code == 200
        assert send(server, ENTITIES, {"entities": ["chart"]}).status_code == status
        assert send(server, EDGES, {}).status_code == status


def test_the_system_user_may_do_what_no_policy_grants_it():
    query = """{ getGrantedPrivileges(input: {actorUrn: "urn:li:corpuser:__datahub_system",
        resourceSpec: {resourceType: TAG, resourceUrn: "urn:li:tag:a"}}) { privileges } }"""
    with StandIn(authentication=False) as server:
        granted = server.graphql(query)["data"]["getGrantedPrivileges"]["privileges"]
        assert "EDIT_ENTITY" not in granted
        assert write(server, ("urn:li:tag:a", "status", PRESENT)).status_code == 200


@pytest.mark.parametrize(("size", "found"), [(32_766, 1), (32_768, 0)])
def test_a_long_document_is_stored_but_cannot_be_found(stand_in, size, found):
    info = {"status": {"state": "PUBLISHED"}, "created": STAMP, "lastModified": STAMP}
    info |= {"contents": {"text": "é" * (size // 2)}, "relatedAssets": [{"asset": A}]}
    assert write(stand_in, ("urn:li:document:d", "documentInfo", info)).status_code == 200
    assert stand_in.store.read("urn:li:document:d", "documentInfo") == info
    assert on_page(stand_in, "relatedDocuments(input: {})") == found


def test_a_dataset_has_only_the_incidents_that_list_it(stand_in):
    info = {"type": "FIELD", "status": {"state": "ACTIVE", "lastUpdated": STAMP}, "created": STAMP}
    column = f"urn:li:schemaField:({A},id)"
    for name, entities in {"column": [column], "both": [A, column]}.items():
        change = (f"urn:li:incident:{name}", "incidentInfo", info | {"entities": entities})
        assert write(stand_in, change).status_code == 200
    assert on_page(stand_in, "incidents") == 1


def test_an_offset_that_cannot_be_decoded_is_a_500(stand_in):
    answer = send(stand_in, f"{FEED}&offsetId=17")
    assert answer.status_code == 500
    assert "Failed to decode and parse offsetId" in answer.json()["errorMessage"]


@pytest.mark.parametrize(
    ("version", "filters", "documents", "scroll", "incoming"),
    [
        ("1.2", False, 400, 405, (C, B)),
        ("1.3", True, 400, 405, (C, B)),
        ("1.4", True, 200, 405, (B, A)),
        ("1.5", True, 200, 405, (B, A)),
        ("1.6", True, 200, 200, (B, A)),
    ],
)
def test_each_release_has_what_its_tag_has(version, filters, documents, scroll, incoming):
    with StandIn(version=version) as server:
        write(server, reads(B, A), reads(C, B))
        config = send(server, "/config").json()
        assert config["versions"]["acryldata/datahub"]["version"] == f"v{version}.0"
        found = send(server, ENTITIES, {"entities": ["dataset"], "filter": where(B)}).json()
        assert found["totalCount"] == (1 if filters else 2)
        assert send(server, ENTITIES, {"entities": ["document"]}).status_code == documents
        assert send(server, EDGES, {}).status_code == scroll
        per_entity = f"/openapi/v3/relationship/dataset/{B}?direction=INCOMING"
        assert ends(send(server, per_entity)) == [incoming]


def test_neo4j_reads_one_value_of_a_filter_and_swaps_the_ends():
    with StandIn(graph_store="neo4j") as server:
        write(server, reads(B, A), reads(C, B))
        assert ends(send(server, EDGES, {"destinationFilter": where(A, B)})) == [(A, B)]


@pytest.mark.parametrize("whole", [True, False])
def test_a_graphql_query_is_validated(stand_in, monkeypatch, tmp_path, whole):
    if whole:
        needs_shared()
    else:
        monkeypatch.setattr(graphql_api, "WHOLE_SCHEMA", tmp_path / "absent")
    write(stand_in, (A, "status", PRESENT))
    query = """{ scrollAcrossEntities(input: {query: "*", types: [DATASET], orFilters: [{and: [
        {field: "id", values: ["A"], condition: END_WITH}]}]}
    ) { searchResults { entity { urn } } } }"""
    found = stand_in.graphql(query)["data"]["scrollAcrossEntities"]["searchResults"]
    assert found == [{"entity": {"urn": A}}]
    assert stand_in.graphql(query.replace("END_WITH", "ENDS_WITH"))["errors"]


def test_the_servers_schema_takes_every_query_that_the_subset_takes():
    needs_shared()
    assert find_breaking_changes(graphql_api.subset_schema(), graphql_api.whole_schema()) == []


def test_its_entity_types_and_relationships_are_those_of_the_server():
    folder, ours = needs_shared() / "datahub", registry.Registry((1, 6))
    entities = json.loads((folder / "entity-aspects.json").read_text())["entities"]
    assert ours.aspects == {k: {e["keyAspect"], *e["aspects"]} for k, e in entities.items()}
    relationships = json.loads((folder / "relationships.json").read_text())["aspects"]
    for aspect in set().union(*ours.aspects.values()) - {"corpGroupInfo"}:  # the SDK drops `admins`
        found = registry.annotations(aspect, "Relationship").items()
        assert {path: (each["name"], ours.targets(each)) for path, each in found} == {
            path: (each["name"], set(each["entityTypes"]) & ours.keys.keys())
            for path, each in relationships.get(aspect, {}).items()
        }, aspect
