"""`remediate impact` and `remediate catalog`, as a user runs them."""

import json
from urllib.parse import quote

import pytest

from remediation_defs.impact.query import ask
from remediation_defs.model.errors import BadInput
from tests.support.cli import remediate
from tests.support.datahub.records import chart, job, reads, table, table_urn
from tests.support.datahub.server import Fault
from tests.support.repos import commit, make_repo
from tests.support.synced_shop import FILES, PROFILE, RAW, run_sql

ORDERS, SALES = table_urn("eu.shop.raw.orders"), table_urn("eu.shop.mart.sales")
CHART = "urn:li:chart:(looker,[red]revenue\x1b[2J)"
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,nightly,PROD),export)"
RECORDS = [
    *table(ORDERS, "id", "user_id"),
    *table(table_urn("shop.mart.sales", "dbt"), dbt_unique_id="model.shop.daily_sales"),
    *reads(
        SALES, ORDERS, table_urn("shop.mart.sales", "dbt"), columns={"buyer": (ORDERS, "user_id")}
    ),
    *chart(CHART, SALES),
    *job(JOB, [SALES], [table_urn("exports/sales", "s3")]),
]


@pytest.fixture
def services(catalog_services):
    catalog_services.catalog.emit(RECORDS)
    return catalog_services


def test_any_name_of_a_relation_finds_it(services):
    for name in ("orders", 'RAW."orders"', " shop.raw.orders ", table_urn("EU.SHOP.RAW.ORDERS")):
        assert ask(services, name).lineage.root_urns == (ORDERS,), name
    for name in ("mart.sales", "daily_sales", "model.shop.daily_sales"):
        assert SALES in ask(services, name).lineage.root_urns, name


def test_the_address_of_a_page_stands_for_its_urn(services):
    page = "https://datahub.example.com/dataset"
    escaped = quote(ORDERS, safe="")
    for pasted in (f"{page}/{ORDERS}/Schema?is_lineage_mode=false", f"{page}/{escaped}", escaped):
        assert ask(services, pasted).lineage.root_urns == (ORDERS,), pasted


def test_a_column_may_follow_its_relation(services):
    assert ask(services, "raw.orders.user_id") == ask(services, "raw.orders", "user_id")


def test_an_entity_that_is_only_referenced_has_an_answer(services):
    answer = ask(services, table_urn("exports/sales", "s3"), "anything")
    assert answer.lineage.consumers == ()
    assert "no schema" in answer.notes[0]


@pytest.mark.parametrize(
    ("target", "column", "code", "hint"),
    [
        ("raw.ordrs", "", "unknown_relation", "Did you mean raw.orders"),
        ("raw.orders.gone", "", "unknown_relation", ""),
        ("orders", "userid", "unknown_column", "Did you mean user_id?"),
        (table_urn("eu.shop.raw.orders", "mysql"), "", "unknown_urn", f"Did you mean {ORDERS}?"),
        ("urn:li:dataset:(orders", "", "bad_urn", "Quote it in full"),
    ],
)
def test_an_unknown_name_is_an_error_with_a_way_out(services, target, column, code, hint):
    with pytest.raises(BadInput) as raised:
        ask(services, target, column)
    assert raised.value.code == code
    assert hint in raised.value.next_step


def test_a_name_in_two_platform_instances_is_ambiguous(services):
    other = table_urn("us.shop.raw.orders")
    services.catalog.emit(table(other))
    with pytest.raises(BadInput) as raised:
        ask(services, "raw.orders")
    assert raised.value.code == "ambiguous_relation"
    assert ORDERS in raised.value.message and other in raised.value.message


@pytest.mark.slow
def test_a_loaded_file_answers_impact_and_a_failing_server_does_not(site, tmp_path):
    records = [
        {"entityUrn": each.urn, "aspectName": each.aspect, "aspect": {"json": each.value}}
        for each in RECORDS
    ]
    (tmp_path / "file.json").write_text(json.dumps(records))
    loaded = remediate(site.home, "catalog", "load", tmp_path / "file.json", "--json").json
    assert (loaded["entities"], loaded["aspects"]) == (5, len(RECORDS))
    site.services.catalog.emit(RECORDS[-3:])  # on a live server, this waits for the indexes

    answer = remediate(site.home, "impact", ORDERS, "--column", "user_id", "--json").json
    assert answer["root"]["urns"] == [ORDERS]
    assert [(c["kind"], c["hops"], c["evidence"]) for c in answer["consumers"]] == [
        ("model", 1, "column"),
        ("chart", 2, "table"),
        ("dataJob", 2, "table"),
        ("dataset", 3, "table"),
    ]
    if site.server:
        site.server.faults.append(Fault("relationship", 403))
        failed = remediate(site.home, "impact", ORDERS, "--json", expect=1).json
        assert failed["error"]["code"] == "datahub_forbidden"
    else:
        assert "[red]revenue\\x1b[2J" in remediate(site.home, "impact", ORDERS).stdout


@pytest.mark.slow
def test_a_dbt_user_needs_no_datahub_and_sees_models_that_were_not_synced(tmp_path):
    home, warehouse = tmp_path / "home", tmp_path / "shop.duckdb"
    run_sql(warehouse, RAW)
    checkout = make_repo(
        tmp_path / "shop", {**FILES, "profiles.yml": PROFILE.format(path=warehouse)}
    )
    remediate(home, "init", "--dbt", checkout)
    newer = "select id as user_id -- not the user_id\nfrom {{ source('raw', 'orders') }}\n"
    commit(checkout, {"models/newer.sql": newer})

    answer = remediate(home, "impact", "raw.orders", "--column", "user_id", "--json").json
    assert [(c["name"], c["hops"], c["evidence"]) for c in answer["consumers"]] == [
        ("newer", 1, "table"),
        ("stg_orders", 1, "column"),
        ("paid", 2, "column"),
        ("totals", 3, "column"),
        ("revenue", 4, "table"),
    ]
    lacking = "The code shows consumers that the catalog's lineage lacks: newer."
    assert lacking in answer["notes"]
    assert remediate(home, "catalog", "sync", "--json").json["changed"] == 2
    assert lacking not in remediate(home, "impact", "raw.orders", "--json").json["notes"]
