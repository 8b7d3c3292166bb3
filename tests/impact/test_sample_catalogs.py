"""Files that DataHub's own ingestion sources wrote, against lineage computed independently."""

import json

import pytest

from remediation_defs.impact.display import answer_json
from remediation_defs.impact.query import ask
from resources.catalog.metadata_file import load_metadata_file
from resources.catalog.urns import entity_type, field_key, simple_path
from tests.support.needs import needs_shared

NAMES = (
    "airflow bootstrap dbt_postgres feast kafka looker lookml postgres powerbi sagemaker snowflake"
)
BEYOND_LINEAGE = ("mlModelDeployment", "mlFeatureTable")


@pytest.mark.parametrize("name", NAMES.split())
def test_impact_finds_exactly_the_expected_entities_and_columns(catalog_services, name):
    folder = needs_shared() / "datahub" / "catalogs"
    catalogs = json.loads((folder / "expected.json").read_text())["catalogs"]
    assert catalogs.keys() == {f"{each}.json" for each in NAMES.split()}
    expected = catalogs[f"{name}.json"]
    load_metadata_file(catalog_services.catalog, folder / f"{name}.json")

    for case in filter(None, (expected, expected.get("secondRoot"))):
        answer = answer_json(ask(catalog_services, case["rootUrn"]))
        consumers = [c for c in answer["consumers"] if c["kind"] not in BEYOND_LINEAGE]
        hops = {urn: consumer["hops"] for consumer in consumers for urn in consumer["urns"]}
        siblings = set(answer["root"]["urns"]) - {case["rootUrn"]}
        assert hops.keys() | siblings == case["entityDownstream"].keys()
        assert siblings or hops == case["entityDownstream"]

    if expected["rootColumn"]:
        lineage = ask(catalog_services, expected["rootUrn"], expected["rootColumn"]).lineage
        asset_of = {urn: asset for asset in lineage.assets for urn in asset.urns}
        fields = [field_key(urn) for urn in (expected["rootField"], *expected["fieldDownstream"])]
        wanted = {(asset_of[urn].id, simple_path(path)) for urn, path in fields}
        assert {
            (asset.id, column) for asset in lineage.assets for column in asset.columns
        } == wanted
        evident = [asset for asset in lineage.consumers if asset.reads_column]
        assert all(a.columns or entity_type(a.urns[0]) == "dataJob" for a in evident)
