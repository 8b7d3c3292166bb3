"""The lineage walk, on every catalog."""

import pytest

from remediation_defs.delivery.catalog import marks
from remediation_defs.delivery.catalog.writes import write
from remediation_defs.impact.gaps import gap_notes, models_at_risk
from remediation_defs.impact.walk import walk
from resources.catalog.own_names import tag_urn
from resources.catalog.port import Proposal
from resources.catalog.urns import field_urn
from tests.support.datahub.records import (
    chart,
    column_edge,
    dashboard,
    job,
    owned,
    reads,
    soft_deleted,
    table,
    table_urn,
    tagged,
)

ORDERS = table_urn("shop.raw.orders")
A, B, C = (table_urn(name) for name in "abc")
CHART, BOARD = "urn:li:chart:(looker,revenue)", "urn:li:dashboard:(looker,board)"
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),export)"
FEATURE = "urn:li:mlFeature:(customers,spend)"


def ml(kind, name, env="PROD"):
    return f"urn:li:{kind}:(urn:li:dataPlatform:mlflow,{name},{env})"


@pytest.fixture
def downstream(catalog):
    def run(*records, root=ORDERS, columns=()):
        catalog.emit([proposal for record in records for proposal in record])
        return walk(catalog, {root: columns}, "remediation")

    return run


def hops(lineage):
    return [(asset.name, asset.hops) for asset in lineage.consumers]


def traced(lineage):
    return {asset.name: asset.columns for asset in lineage.consumers if asset.reads_column}


def test_a_diamond_lists_each_consumer_once_and_upstreams_first(downstream):
    lineage = downstream(reads(A, ORDERS, C), reads(B, ORDERS), reads(C, B))
    assert hops(lineage) == [("b", 1), ("c", 2), ("a", 1)]
    assert [consumer.upstreams for consumer in lineage.as_consumers()] == [(), (B,), (C,)]


def test_cycles_end_even_through_the_root(downstream):
    lineage = downstream(reads(A, ORDERS, B, A), reads(B, A), reads(ORDERS, B), reads(C, B))
    assert hops(lineage) == [("a", 1), ("b", 2), ("c", 3)]


def test_a_soft_deleted_consumer_ends_the_walk_and_says_what_it_hides(downstream):
    lineage = downstream(
        reads(A, ORDERS), soft_deleted(A), reads(B, A), reads(C, ORDERS), soft_deleted(C)
    )
    assert hops(lineage) == []
    assert lineage.blind_spots == (
        "a is soft-deleted in the catalog; what reads it was not followed.",
    )


def test_siblings_are_one_consumer_across_platform_instances(downstream):
    node, built = table_urn("core.shop.mart.sales", "dbt"), table_urn("eu.shop.mart.sales")
    records = (
        table(node, dbt_unique_id="model.shop.sales.v2") + reads(node, ORDERS),
        reads(built, node) + owned(built, "urn:li:corpGroup:finance"),
        chart(CHART, built) + dashboard(BOARD, datasets=[node]),
    )
    lineage = downstream(*records)
    sales = lineage.consumers[0]
    assert (sales.id, sales.kind, sales.urns) == ("model.shop.sales.v2", "model", (node, built))
    assert sales.owners == ("urn:li:corpGroup:finance",)
    assert hops(lineage) == [("sales", 1), ("revenue", 2), ("board", 2)]
    assert hops(downstream(root=built)) == [("revenue", 1), ("board", 1)]


def test_a_reader_that_datahub_mistakes_for_a_sibling_stays_a_consumer(downstream):
    node = table_urn("shop.raw.orders", "dbt")
    view, export = table_urn("shop.view.orders", "looker"), table_urn("shop.out.export")
    lineage = downstream(reads(view, node), reads(export, node), root=node)
    assert {asset.urns for asset in lineage.consumers} == {(view,), (export,)}


def test_a_model_is_not_folded_into_a_namesake_in_another_database(downstream):
    model = table_urn("mart.raw.orders", "dbt")
    assert hops(downstream(reads(model, ORDERS))) == [("mart.raw.orders", 1)]


def test_readers_of_a_soft_deleted_sibling_still_count(downstream):
    node = table_urn("shop.raw.orders", "dbt")
    lineage = downstream(
        table(node), reads(ORDERS, node), soft_deleted(ORDERS), reads(A, ORDERS), root=node
    )
    assert (lineage.root_urns, hops(lineage)) == ((node,), [("a", 1)])


def test_urns_that_differ_only_in_case_are_one_table(downstream):
    shouted, mixed = table_urn("SHOP.RAW.ORDERS"), table_urn("Shop.Raw.Orders")
    lineage = downstream(
        table(ORDERS, "user_id") + table(mixed),
        reads(A, shouted, columns={"buyer": (shouted, "USER_ID")}) + reads(B, mixed),
        columns=["user_id"],
    )
    assert hops(lineage) == [("a", 1), ("b", 1)]
    assert traced(lineage) == {"a": ("buyer",)}


def test_two_tables_with_their_own_schemas_stay_apart_whatever_their_case(downstream):
    shouted = table_urn("SHOP.RAW.ORDERS")
    lineage = downstream(table(ORDERS, "id"), table(shouted, "id"), reads(A, shouted))
    assert hops(lineage) == []
    assert "only in case" in lineage.blind_spots[0]


def test_columns_that_differ_only_in_case_stay_apart_if_the_schema_has_both(downstream):
    lineage = downstream(
        table(ORDERS, "Id", "id"),
        reads(A, ORDERS, columns={"x": (ORDERS, "Id")}),
        reads(B, ORDERS, columns={"x": (ORDERS, "id")}),
        columns=["id"],
    )
    assert traced(lineage) == {"b": ("x",)}


def test_v2_paths_and_the_members_of_a_struct_are_traced(downstream):
    city = "[version=2.0].[type=struct].address.[type=string].city"
    lineage = downstream(
        table(ORDERS, "[version=2.0].[type=struct].address", city, "address_id"),
        reads(A, ORDERS, columns={"town": (ORDERS, city), "key": (ORDERS, "address_id")}),
        chart(CHART, A, fields=((A, "town"),)) + dashboard(BOARD, charts=[CHART]),
        root=field_urn(ORDERS, "address"),
    )
    assert traced(lineage) == {"a": ("town",), "revenue": ("town",)}
    assert lineage.as_consumers()[-1].evidence == "table"


def test_a_jobs_column_lineage_is_read_past_an_incomplete_entry(downstream):
    entries = [
        {"upstreamType": "NONE", "downstreamType": "FIELD", "downstreams": [field_urn(A, "at")]},
        column_edge((ORDERS, "user_id"), (A, "buyer")),
    ]
    lineage = downstream(job(JOB, [ORDERS], [A], fineGrainedLineages=entries), columns=["user_id"])
    assert hops(lineage) == [("nightly.export", 1), ("a", 2)]
    assert traced(lineage) == {"nightly.export": (), "a": ("buyer",)}


def test_a_column_edge_reveals_a_consumer_that_has_no_table_edge(downstream):
    lineage = downstream(
        chart(CHART, fields=((ORDERS, "user_id"),)),
        dashboard(BOARD, charts=[CHART]),
        columns=["user_id"],
    )
    assert hops(lineage) == [("revenue", 1), ("board", 2)]


def test_features_lead_to_models_and_their_deployments(downstream):
    live, served, draft = (
        ml("mlModel", "live"),
        ml("mlModel", "served", "DEV"),
        ml("mlModel", "draft", "DEV"),
    )
    endpoint, uses = ml("mlModelDeployment", "endpoint"), {"mlFeatures": [FEATURE]}
    lineage = downstream(
        [
            Proposal(FEATURE, "mlFeatureProperties", {"sources": [ORDERS]}),
            Proposal(live, "mlModelProperties", uses),
            Proposal(draft, "mlModelProperties", uses),
            Proposal(served, "mlModelProperties", {**uses, "deployments": [endpoint]}),
            Proposal(endpoint, "mlModelDeploymentProperties", {"status": "IN_SERVICE"}),
        ]
    )
    assert hops(lineage)[-1] == ("endpoint", 3)
    assert [model.name for model in models_at_risk(lineage)] == ["live", "served"]


def test_fields_carry_the_labels_of_ingestion_and_of_people(downstream):
    edited = {"fieldPath": "email", "globalTags": tagged(ORDERS, "pii")[0].value}
    lineage = downstream(
        table(ORDERS, "[version=2.0].[type=string].email"),
        [Proposal(ORDERS, "editableSchemaMetadata", {"editableSchemaFieldInfo": [edited]})],
    )
    assert [(f.name, f.labels) for f in lineage.roots[0].fields] == [("email", ("urn:li:tag:pii",))]


def test_our_write_backs_change_nothing_that_a_walk_reports(catalog, downstream):
    model = ml("mlModel", "churn")
    before = downstream(
        reads(A, ORDERS) + tagged(A, "gold") + job(JOB, [A], [B]),
        [Proposal(model, "mlModelProperties", {"trainingJobs": [JOB]})],
    )
    for urn in (ORDERS, A, B):
        ours = (
            marks.add_tag(urn, tag_urn("remediation", "held")),
            marks.propose_owners(urn, "remediation", ["urn:li:corpGroup:finance"]),
            marks.propose_description(urn, "Orders."),
        )
        write(catalog, ours)
    write(catalog, [marks.set_ml_warning(model, "m-1", "An input changes.", "")])
    assert catalog.get([A], ["ownership"])
    after = walk(catalog, {ORDERS: ()}, "remediation")
    assert after == before
    assert "No owner in the catalog: a, b, churn, nightly.export, shop.raw.orders." in gap_notes(
        after
    )
    assert downstream(reads(C, B)).fingerprint != before.fingerprint
