"""The conformance suite: what the embedded catalog and each supported DataHub do alike."""

from contextlib import nullcontext
from uuid import uuid4

import pytest

from remediation_defs.model.errors import Failure
from resources.catalog.port import Conflict, Edge, Proposal, Rejected
from resources.catalog.urns import dataset_urn, field_urn
from tests.support.datahub.fixtures import on_every_version
from tests.support.datahub.records import (
    STAMP,
    field,
    owned,
    reads,
    soft_deleted,
    table,
    table_urn,
    tagged,
)

pytestmark = on_every_version

ORDERS, SALES = table_urn("shop.raw.orders"), table_urn("shop.mart.sales")
MODEL = "urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)"


def value(catalog, urn, aspect):
    return catalog.get([urn], [aspect])[urn][aspect].value


def patch(urn, aspect, op, path, change=None, keys=None):
    operations = [{"op": op, "path": path, "value": change or {}}]
    body = {"arrayPrimaryKeys": keys, "patch": operations} if keys else operations
    return Proposal(urn, aspect, body, "PATCH")


def incident(name, state, entity=ORDERS):
    status = {"state": state, "lastUpdated": STAMP}
    info = {"type": "FRESHNESS", "entities": [entity], "status": status, "created": STAMP}
    return Proposal(f"urn:li:incident:{name}", "incidentInfo", info)


def definition(name, **more):
    body = {
        "qualifiedName": name,
        "valueType": "urn:li:dataType:datahub.string",
        "entityTypes": ["urn:li:entityType:datahub.dataset"],
    }
    return Proposal(f"urn:li:structuredProperty:{name}", "propertyDefinition", body | more)


def assigned(**values):
    properties = [
        {"propertyUrn": f"urn:li:structuredProperty:{name}", "values": given}
        for name, given in values.items()
    ]
    return Proposal(ORDERS, "structuredProperties", {"properties": properties})


@pytest.fixture(autouse=True)
def _nothing_is_sent_in_vain(site):
    yield
    assert not (site.server and site.server.ignored)


def scan_all(catalog, kind, aspects, where=None):
    page = catalog.scan(kind, aspects, where)
    found = dict(page.entities)
    while page.cursor:
        page = catalog.scan(kind, aspects, where, page.cursor)
        found |= page.entities
    return found


def test_a_version_rises_only_when_the_content_changes(catalog):
    versions = []
    for tag in ("a", "a", "b"):
        catalog.emit(tagged(ORDERS, tag))
        versions.append(catalog.get([ORDERS], ["globalTags"])[ORDERS]["globalTags"].version)
    assert versions == [1, 1, 2]


def test_get_returns_only_what_was_asked_for_across_types(catalog):
    catalog.emit([*table(ORDERS, "id"), *tagged(ORDERS, "a"), *tagged(MODEL, "b")])
    assert catalog.get([ORDERS, MODEL, SALES], ["schemaMetadata"]).keys() == {ORDERS}
    found = catalog.get([ORDERS, MODEL], ["globalTags"])
    assert {urn: list(aspects) for urn, aspects in found.items()} == {
        ORDERS: ["globalTags"],
        MODEL: ["globalTags"],
    }


def test_text_outside_ascii_survives_in_urns_and_values(catalog):
    urn = table_urn("shop.größe.注文 (alt), 100%")
    catalog.emit([Proposal(urn, "datasetProperties", {"description": "naïve 🙂 \\u00e9"})])
    assert value(catalog, urn, "datasetProperties")["description"] == "naïve 🙂 \\u00e9"
    assert catalog.find("name", ["größe.注文 (alt), 100%"]) == {urn}


def test_a_conditional_write_needs_the_stored_version(catalog):
    def write(tag, version):
        catalog.emit(
            [Proposal(ORDERS, "globalTags", tagged(ORDERS, tag)[0].value, "UPSERT", version)]
        )

    write("first", -1)
    for stale in (-1, 2):
        with pytest.raises(Conflict):
            write("lost", stale)
    write("second", 1)
    assert value(catalog, ORDERS, "globalTags")["tags"] == [{"tag": "urn:li:tag:second"}]


def test_a_keyed_patch_keeps_other_peoples_entries(catalog):
    keys, ours = {"tags": ["attribution\u241fsource", "tag"]}, "urn:li:tag:a/b"
    add = patch(ORDERS, "globalTags", "add", "/tags//urn:li:tag:a~1b", {"tag": ours}, keys)
    catalog.emit([*tagged(ORDERS, "theirs"), add, add])
    assert [t["tag"] for t in value(catalog, ORDERS, "globalTags")["tags"]] == [
        "urn:li:tag:theirs",
        ours,
    ]
    catalog.emit([patch(ORDERS, "globalTags", "remove", "/tags//urn:li:tag:a~1b", keys=keys)])
    assert value(catalog, ORDERS, "globalTags")["tags"] == [{"tag": "urn:li:tag:theirs"}]


def test_lineage_patches_add_and_remove_table_and_column_edges(catalog):
    source, target = field_urn(ORDERS, "id"), field_urn(SALES, "order_id")
    column = f"/fineGrainedLineages/NONE/{target}/NONE/{source}"
    upstream = {"dataset": ORDERS, "type": "COPY"}
    catalog.emit(
        [
            patch(SALES, "upstreamLineage", "add", f"/upstreams/{ORDERS}", upstream),
            patch(SALES, "upstreamLineage", "add", column, {"confidenceScore": 1.0}),
        ]
    )
    assert list(catalog.edges([ORDERS], ["DownstreamOf"], "in")) == [
        Edge(SALES, "DownstreamOf", ORDERS)
    ]
    # DataHub also has an edge from the dataset itself to each column that it reads.
    assert list(catalog.edges([source], ["DownstreamOf"], "in", ["schemaField"])) == [
        Edge(target, "DownstreamOf", source)
    ]
    catalog.emit([patch(SALES, "upstreamLineage", "remove", column)])
    assert not catalog.edges([source], ["DownstreamOf"], "in")


def test_an_upsert_replaces_the_edges_of_its_aspect_alone(catalog):
    catalog.emit([*reads(SALES, ORDERS), *owned(SALES, "urn:li:corpGroup:finance")])
    catalog.emit(reads(SALES))
    edges = catalog.edges([SALES], ["DownstreamOf", "OwnedBy"], "out")
    assert list(edges) == [Edge(SALES, "OwnedBy", "urn:li:corpGroup:finance")]


def test_edges_and_scans_are_paged_to_the_end(catalog):
    readers = {table_urn(f"shop.mart.t{number}") for number in range(21)}
    catalog.emit([proposal for urn in readers for proposal in reads(urn, ORDERS)])
    assert {edge.source for edge in catalog.edges([ORDERS], ["DownstreamOf"], "in")} == readers
    assert scan_all(catalog, "dataset", ["upstreamLineage"]).keys() == readers


def test_many_edges_that_leave_an_entity_are_not_taken_for_those_that_enter_it(catalog):
    upstreams = {table_urn(f"shop.raw.t{number}") for number in range(9)}
    catalog.emit([*reads(ORDERS, *upstreams), *reads(SALES, ORDERS)])
    assert {e.destination for e in catalog.edges([ORDERS], ["DownstreamOf"], "out")} == upstreams
    assert [e.source for e in catalog.edges([ORDERS], ["DownstreamOf"], "in")] == [SALES]


def test_a_scan_filters_incidents_by_their_current_state(catalog):
    catalog.emit([incident("late", "ACTIVE"), incident("empty", "ACTIVE")])
    catalog.emit([incident("late", "RESOLVED")])
    active = scan_all(catalog, "incident", ["incidentInfo"], {"state": "ACTIVE"})
    assert active.keys() == {"urn:li:incident:empty"}


def test_soft_deleted_datasets_keep_their_edges_but_are_not_found(catalog):
    catalog.emit([*table(SALES), *reads(SALES, ORDERS), *soft_deleted(SALES)])
    assert SALES not in scan_all(catalog, "dataset", ["status"])
    assert not catalog.find("urn", [SALES])
    assert catalog.edges([ORDERS], ["DownstreamOf"], "in")


def test_datasets_are_found_by_urn_name_and_dbt_id(catalog):
    shouted, other = table_urn("EU.SHOP.RAW.ORDERS"), table_urn("shop.raw.back_orders")
    catalog.emit([*table(ORDERS, dbt_unique_id="model.a.b"), *table(shouted), *table(other)])
    assert catalog.find("urn", [table_urn("eu.shop.raw.orders")]) == {shouted}
    assert catalog.find("name", ["Orders"]) == {ORDERS, shouted}
    assert catalog.find("name", ["op.raw.orders"]) == set()
    assert catalog.find("dbt_unique_id", ["model.a.b", "model.a.c"]) == {ORDERS}


def test_a_repeated_event_overwrites_and_the_newest_comes_first(catalog):
    assertion = f"urn:li:assertion:{uuid4().hex}"

    def event(time, run):
        body = {"timestampMillis": time, "runId": run, "status": "COMPLETE"}
        body |= {"asserteeUrn": ORDERS, "assertionUrn": assertion}
        return Proposal(assertion, "assertionRunEvent", body)

    catalog.emit([event(2000, "first"), event(2000, "retry é"), event(1000, "older")])
    events = catalog.timeseries(assertion, "assertionRunEvent", 5)
    assert [each["runId"] for each in events] == ["retry é", "older"]


def test_the_feed_starts_from_now_and_skips_writes_that_change_nothing(catalog):
    catalog.emit([*table(ORDERS, "id"), *table(SALES, "id")])
    start = catalog.changes(None)
    catalog.emit([*table(ORDERS, "id"), *table(SALES, "id", "total")])
    seen = catalog.changes(start.cursor)
    assert start.changed == ()
    assert [urn for urn, aspect in seen.changed if aspect == "schemaMetadata"] == [SALES]
    assert catalog.changes(seen.cursor).changed == ()


def test_dbt_nodes_become_siblings_of_their_tables(catalog):
    source, model = dataset_urn("dbt", "shop.raw.orders"), dataset_urn("dbt", "shop.mart.sales")
    subtype = Proposal(source, "subTypes", {"typeNames": ["Source"]})
    catalog.emit([*reads(source, ORDERS), *reads(model, ORDERS), *reads(SALES, model)])
    catalog.emit([subtype])
    found = catalog.get([source, ORDERS, model, SALES], ["siblings"])
    assert {urn: aspects["siblings"].value for urn, aspects in found.items()} == {
        source: {"siblings": [ORDERS], "primary": True},
        ORDERS: {"siblings": [source], "primary": False},
        model: {"siblings": [SALES], "primary": True},
        SALES: {"siblings": [model], "primary": False},
    }


def test_an_undefined_property_is_never_stored(site, catalog):
    text = [{"string": "x"}]
    catalog.emit([definition("defined"), assigned(defined=text)])
    # Since v1.6 the server drops such a value if others remain. Before, it refused the write.
    with pytest.raises(Rejected) if site.server and site.server.version < "1.6" else nullcontext():
        catalog.emit([assigned(defined=text, undefined=text)])
    (kept,) = value(catalog, ORDERS, "structuredProperties")["properties"]
    assert kept["propertyUrn"] == "urn:li:structuredProperty:defined"
    with pytest.raises(Rejected):
        catalog.emit([assigned(undefined=text)])


TWICE = table(ORDERS, "id")[1].value | {"fields": [field("id"), field("id")]}
INVALID = {
    "an aspect that the type lacks": owned(field_urn(ORDERS, "id"), "urn:li:corpuser:a")[0],
    "an incident on a model": incident("late", "ACTIVE", MODEL),
    "a tag that is no URN": Proposal(ORDERS, "globalTags", {"tags": [{"tag": "pii"}]}),
    "a dataset as an owner": owned(ORDERS, SALES)[0],
    "a missing field": Proposal(ORDERS, "deprecation", {"deprecated": True}),
    "a value of another type": Proposal(ORDERS, "status", {"removed": "yes"}),
    "an unknown state": incident("late", "SLEEPING"),
    "a field path twice": Proposal(ORDERS, "schemaMetadata", TWICE),
    "a URN that is too long": tagged(table_urn("x" * 500), "a")[0],
    "an unknown environment": tagged(dataset_urn("postgres", "t", "LIVE"), "a")[0],
    "two values of a single property": assigned(choice=[{"string": "a"}, {"string": "b"}]),
    "a number for a text property": assigned(choice=[{"double": 1.0}]),
    "a value that is not allowed": assigned(choice=[{"string": "z"}]),
    "a space in a property's name": definition("two words"),
    "a property's new type": definition("choice", valueType="urn:li:dataType:datahub.number"),
    "fewer allowed values": definition("choice", allowedValues=[{"value": {"string": "a"}}]),
}


def test_a_bare_patch_of_an_aspect_with_no_template_fails(catalog):
    """DataHub answers with a 500, so its client cannot call this a rejection."""
    with pytest.raises(Failure):
        catalog.emit([patch(ORDERS, "institutionalMemory", "add", "/elements/x")])
    assert not catalog.get([ORDERS], ["institutionalMemory"])


def test_a_batch_with_one_invalid_write_stores_none_of_it(catalog):
    with pytest.raises(Rejected):
        catalog.emit([*tagged(SALES, "a"), INVALID["a dataset as an owner"]])
    assert not catalog.get([SALES], ["globalTags"])


def test_invalid_writes_are_rejected_and_store_nothing(catalog):
    catalog.emit([definition("choice", allowedValues=[{"value": {"string": v}} for v in "ab"])])
    cursor = catalog.changes(None).cursor
    accepted = []
    for case, proposal in INVALID.items():
        try:
            catalog.emit([proposal])
            accepted.append(case)
        except Rejected:
            pass
    assert accepted == []
    assert catalog.changes(cursor).changed == ()
