"""One customer of the demo estate, from the request to COMMITTED, on both engines."""

import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

from dbt_estate.setup import PACKAGE, WAREHOUSE, create_estate
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from resources.catalog.urns import dataset_urn
from tests.kinds.erasure import driver
from tests.kinds.erasure.driver import files_with
from tests.support.cli import PROGRAM, environment, remediate
from tests.support.datahub import records
from tests.support.postgres import source_cluster
from tests.support.repos import make_repo

pytestmark = pytest.mark.slow

SUBJECT = "customer07@example.com"
EXPORT_JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,crm,prod),send)"
ERASURE = {"anchor": "raw.customers.email"}
ACTIONS = {
    **dict.fromkeys(["customers", "orders", "order_items", "payments"], "delete"),
    **dict.fromkeys(["customers_history", "fct_order_intake"], "delete"),
    **dict.fromkeys(["dim_customers", "fct_orders", "fct_daily_revenue"], "rebuild"),
    "raw.mail_log": "mask",
    "weekly_trading_report": "bi_extract",
}
OWN_ORDERS = "select order_id from raw.orders where user_id = 1007"
ROWS = {  # and which of them are the subject's
    "raw.customers": "id = 1007",
    "raw.orders": "user_id = 1007",
    "raw.order_items": f"order_id in ({OWN_ORDERS})",
    "raw.payments": f"order_id in ({OWN_ORDERS})",
    "analytics.customers_history": "id = 1007",
    "analytics.fct_order_intake": "user_id = 1007",
    "analytics.fct_orders": "user_id = 1007",
    "analytics.dim_customers": "customer_id = 1007",
}
TOTAL = "select sum(orders) from analytics.fct_daily_revenue"


def rows(warehouse, table, where="true"):
    return sorted(map(repr, warehouse.sql(f"select * from {table} where {where}")))


def operate_and_compare(warehouse, project, script):
    """Judged by plain SQL that shares nothing with the product's search."""
    others = {t: rows(warehouse, t, f"({own}) is not true") for t, own in ROWS.items()}
    assert all(rows(warehouse, table, own) for table, own in ROWS.items())
    ((total,),), log = warehouse.sql(TOTAL), rows(warehouse, "raw.mail_log")
    ((kept,),) = warehouse.sql(
        "select count(*) from raw.orders where user_id = 1007 and status <> 'returned'"
    )
    warehouse.operate(script)
    driver.dbt(warehouse, project, "build", "--exclude-resource-types", "test", "unit_test")
    assert {table: rows(warehouse, table) for table in ROWS} == others
    assert kept and warehouse.sql(TOTAL) == [(total - kept,)]
    masked = [row.replace(SUBJECT.upper(), "erased") for row in log]
    assert rows(warehouse, "raw.mail_log") == masked != log


def test_on_postgres_the_subject_goes_and_nobody_else_changes(tmp_path):
    with source_cluster() as cluster:
        warehouse = driver.Postgres(cluster, cluster.create())
        project = shutil.copytree(PACKAGE / "repositories/shop", tmp_path / "shop")
        make_repo(project, {"profiles.yml": driver.profile(warehouse)})
        for load in ("first_load.sql", "second_load.sql"):
            warehouse.sql((PACKAGE / "raw" / load).read_text())
            driver.dbt(warehouse, project, "build", "--exclude-resource-types", "test", "unit_test")
        repository = RepositorySettings(name="shop", location=str(project), dbt=[DbtSettings()])
        services = driver.make_services(
            tmp_path / "home", repositories=[repository], erasure=ERASURE, **warehouse.settings()
        )
        customers = dataset_urn("postgres", f"{warehouse.database}.raw.customers")
        services.catalog.emit(records.job(EXPORT_JOB, [customers]))
        case = driver.receive(services, SUBJECT).migration.id
        reasons = driver.reasons(driver.plan(services, case))
        assert reasons.items() >= ACTIONS.items()
        assert list(reasons.values()).count("export") == 1
        driver.approve(services, case)
        assert not driver.gate(services, case).open
        operate_and_compare(warehouse, project, driver.bound(services, case))
        assert driver.gate(services, case).open
        assert files_with(services.home.root, SUBJECT) == []


def test_on_duckdb_the_whole_flow_leaves_the_subject_in_no_byte_of_state_or_output(tmp_path):
    shop = create_estate(tmp_path / "estate")[0]
    warehouse, home = driver.DuckDB(tmp_path / "estate" / WAREHOUSE), tmp_path / "home"
    services = driver.make_services(home, repositories=[shop], erasure=ERASURE)
    said = []

    def run(*arguments, **options):
        result = remediate(home, *arguments, **options)
        said.append(result.stdout + result.stderr)
        return result

    def assert_no_trace():
        assert files_with(home, "customer07", "customer 07") == []
        assert "customer07" not in "".join(said).lower()
        (fingerprint,) = services.ledger.values.list("erasure_cases")
        assert {name.split("-")[0] for name in files_with(home, fingerprint)} == {"ledger.db"}
        assert fingerprint not in "".join(said)

    run("forget", stdin=" \n", expect=2)
    run("forget", SUBJECT, expect=2)
    assert "matches nobody" in run("forget", stdin="customer07@example.org").stdout
    kill_a_plan(home)
    assert files_with(home / "scratch", SUBJECT), "the killed run should have left its sandbox"
    planned = run("forget", "--json", stdin="\ufeff Customer07@Example.com\r\n").json
    case = planned["migration_id"]
    assert planned["state"] == "NEEDS_APPROVAL" and len(services.ledger.migrations.list()) == 1
    assert {c["name"]: c["reason"] for c in planned["consumers"]}.items() >= ACTIONS.items()
    assert_no_trace()

    assert "not_approved" in run("script", case, "--bind", expect=3).stderr
    assert not (home / "evidence").exists()
    approve = ("approve", case, "--as", "privacy", "--digest", planned["plan_digest"])
    receipts = run(*approve, "--decide", "weekly_trading_report=handled", "--json").json["receipts"]
    assert {receipt["status"] for receipt in receipts} == {"succeeded"}
    counts = {each["table"]: each["rows"] for each in receipts[0]["data"]["statements"]}
    assert counts["analytics.customers_history"] == len(
        rows(warehouse, "analytics.customers_history", "id = 1007")
    )
    waiting = run("settle", case, "--json").json["gate"]["waiting"]
    assert "raw.mail_log.message still holds the subject in 1 row." in waiting
    assert_no_trace()

    # An order that arrives after the approval goes too, with its lines.
    warehouse.sql(
        "insert into raw.orders values (5999, 1007, 'returned', 1, null, '2025-02-02');"
        "insert into raw.order_items values (999, 5999, 'POT-CLAY', 1, 1)"
    )
    script = remediate(home, "script", case, "--bind").stdout
    (token,) = services.ledger.values.list("vault").values()
    operate_and_compare(warehouse, Path(shop.location), script)
    assert run("settle", case, "--json").json["state"] == "COMMITTED"
    assert_no_trace()
    assert files_with(home, token) == [] and services.ledger.values.list("vault") == {}
    assert_evidence(services, case)

    assert driver.receive(services, SUBJECT.upper()).migration.id == case
    warehouse.sql(f"insert into raw.mail_log values (99, null, 'Bounced: {SUBJECT}')")
    again = driver.receive(services, SUBJECT)
    assert again.migration.request.body["follows"] == case and "mail_log" in again.message
    run("abort", again.migration.id, "--as", "privacy", "--reason", "A test.")
    assert services.ledger.values.list("vault") == {}
    assert_no_trace()


def kill_a_plan(home):
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([PROGRAM, "forget"], env=environment(home), **pipes) as process:
        process.stdin.write(SUBJECT)
        process.stdin.close()
        assert any(line.startswith("Following") for line in process.stderr)
        process.kill()


def assert_evidence(services, case):
    plan = driver.delivery_of(services, case).plan
    document = f"urn:li:document:remediation.{case}"
    found = services.catalog.get(
        [document, *plan.impact.roots], ["institutionalMemory", "documentInfo"]
    )
    (link,) = found[plan.impact.roots[0]]["institutionalMemory"].value["elements"]
    file = Path(unquote(urlsplit(link["url"]).path))
    assert sha256(file.read_bytes()).hexdigest() in link["description"]
    text = found[document]["documentInfo"].value["contents"]["text"]
    assert file.read_text().strip() in text and "State: COMMITTED" in text
    assert json.loads(file.with_name("outcome.json").read_text())["search"]["open"]
    assert plan.request.body["handle"] not in text
    with closing(sqlite3.connect(services.home.catalog_file)) as connection:
        assert "customer07" not in "".join(connection.iterdump()).lower()
