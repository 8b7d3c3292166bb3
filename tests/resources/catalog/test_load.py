"""`catalog load`."""

import json

import pytest

from remediation_defs.model.errors import BadInput
from resources.catalog.embedded.store import EmbeddedCatalog
from resources.catalog.metadata_file import load_metadata_file
from tests.support.datahub.records import table, table_urn

ORDERS, SALES = table_urn("shop.raw.orders"), table_urn("shop.mart.sales")
AVRO = "com.linkedin.pegasus2avro"


def proposal(aspect, value, change="UPSERT", urn=ORDERS):
    return {"entityUrn": urn, "aspectName": aspect, "changeType": change, "aspect": {"json": value}}


DESCRIBED = proposal("datasetProperties", {"description": "Bestellungen, größer"})


@pytest.fixture
def file(tmp_path):
    return tmp_path / "metadata.json"


@pytest.fixture
def embedded(tmp_path):
    return EmbeddedCatalog(tmp_path / "catalog.db")


def test_snapshots_proposals_and_patches_apply_in_order(catalog, file):
    properties = {"description": {"string": "old"}, "name": None, "fromTheFuture": 1}
    snapshot = {"urn": ORDERS, "aspects": [{f"{AVRO}.dataset.DatasetProperties": properties}]}
    as_text = {"value": json.dumps({"removed": False}), "contentType": "application/json"}
    records = [
        {"proposedSnapshot": {f"{AVRO}.metadata.snapshot.DatasetSnapshot": snapshot}},
        proposal("datasetProperties", [{"op": "add", "path": "/name", "value": "o"}], "PATCH"),
        proposal("datasetProperties", {"description": "lost"}, "CREATE"),
        proposal("status", None) | {"aspect": as_text},
        proposal("aiContext", {}),
        {"entityUrn": SALES, "changeType": "DELETE"},
    ]
    file.write_text(json.dumps(records))
    catalog.emit([*table(ORDERS), *table(SALES)])
    loaded = load_metadata_file(catalog, file)
    stored = catalog.get([ORDERS, SALES], ["datasetProperties", "status"])
    properties = stored[ORDERS]["datasetProperties"].value
    properties.pop("tags", None)  # DataHub's template for this aspect adds an empty list
    assert properties == {"description": "old", "name": "o"}
    assert [stored[urn]["status"].value["removed"] for urn in (ORDERS, SALES)] == [False, True]
    assert loaded.skipped == {"dataset.aiContext": 1}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("layout", ["[\r\n{}\r\n]", "{0}\n{0}\n", "{}"])
def test_any_encoding_and_layout_loads_alike(embedded, file, encoding, layout):
    file.write_bytes(layout.format(json.dumps(DESCRIBED, ensure_ascii=False)).encode(encoding))
    load_metadata_file(embedded, file)
    stored = embedded.get([ORDERS], ["datasetProperties"])[ORDERS]["datasetProperties"]
    assert stored.value == DESCRIBED["aspect"]["json"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"entityUrn": ', "line 2, is not valid JSON"),
        ('{"nodes": {}}', "record 2, is neither a snapshot nor a proposal"),
        ("7", "record 2, is neither"),
        (proposal("status", {}, urn="orders"), "record 2: .* is not a URN"),
        (proposal("status", {}, urn=7), "record 2"),
        (proposal("upstreamLineage", {"upstreams": [{}]}), "record 2: .*/upstreams/0 lacks"),
        (proposal("status", {}, urn="urn:li:tag:\ud800"), "stray character"),
        (proposal("operation", {"timestampMillis": 10**30}), "out of the range"),
        (proposal("status", {}, "MERGE"), "not a change type"),
        (proposal("globalTags", [{"op": "move", "path": "/tags"}], "PATCH"), "not an operation"),
        (proposal("globalTags", {"arrayPrimaryKeys": {"tags": 1}, "patch": []}, "PATCH"), "Keys"),
    ],
)
def test_a_bad_record_is_named_and_nothing_is_loaded(embedded, file, bad, message):
    file.write_text(f"{json.dumps(DESCRIBED)}\n{bad if isinstance(bad, str) else json.dumps(bad)}")
    with pytest.raises(BadInput, match=message):
        load_metadata_file(embedded, file)
    assert embedded.changes("0").changed == ()


def test_text_that_was_cut_inside_an_emoji_is_kept(embedded, file):
    properties = {"customProperties": {"note": "cut \ud83d"}}
    file.write_text(json.dumps([proposal("datasetProperties", properties)]))
    load_metadata_file(embedded, file)
    stored = embedded.get([ORDERS], ["datasetProperties"])[ORDERS]["datasetProperties"]
    assert stored.value == properties
