"""Erasures that version 0.1 opened can be carried to their end.

That version's `remediate forget` and `remediate approve` wrote `erasure_0_1/home`, for the project
and the warehouse beside it. Ann's case is approved, and Bob's waits for approval. Never make the
folder again to get these tests to pass.
"""

import json
import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from remediation_defs.delivery.digest import plan_digest
from remediation_defs.delivery.migrations import abort_migration
from remediation_defs.delivery.record import load_status
from remediation_defs.kinds import open_kind
from remediation_defs.model.errors import Refused
from remediation_defs.report.history import load_history
from remediation_defs.report.page import html_page
from resources.services import load_services
from tests.kinds.erasure import driver
from tests.support.cli import remediate
from tests.support.repos import git, make_repo

pytestmark = pytest.mark.slow

STORED = Path(__file__).with_name("erasure_0_1")
PINNED_COMMIT = "691493b73ead40d228eec6f79f20dd13ea87e70f"
ANN, BOB = "erasure-3eaa0f6a8abf", "erasure-2ed0feb380f0"
ROWS = {
    "raw.customers": {ANN: 1, BOB: 2},
    "raw.orders": {ANN: 11, BOB: 12},
    "raw.order_lines": {ANN: 21, BOB: 22},
    "raw.visits": {ANN: 31, BOB: 32},
    "analytics.visit_log": {ANN: 31, BOB: 32},
    "analytics.customer_history": {ANN: 1, BOB: 2},
}
NOTES = {ANN: (1, "Write to erased"), BOB: (2, "Ring erased")}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = shutil.copytree(STORED / "shop", tmp_path_factory.mktemp("released") / "shop")
    with pytest.MonkeyPatch.context() as patch:
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_DATE", "2026-01-01T00:00:00Z")
        make_repo(project, {})
    assert git(project, "rev-parse", "HEAD") == PINNED_COMMIT
    warehouse = driver.DuckDB(project / "shop.duckdb")
    warehouse.sql((STORED / "warehouse.sql").read_text())
    driver.dbt(warehouse, project, "build")
    return project


@pytest.fixture
def shop(built, tmp_path, monkeypatch):
    project = shutil.copytree(built, tmp_path / "shop")
    home = shutil.copytree(STORED / "home", tmp_path / "home")
    settings = home / "remediation.yml"
    settings.write_text(settings.read_text().replace("/srv/example/shop", str(project)))
    monkeypatch.setenv("REMEDIATION_HOME", str(home))
    monkeypatch.setenv("REMEDIATION_ERASURE_KEY", "a key that only this fixture has ever used")
    warehouse = driver.DuckDB(project / "shop.duckdb")
    return SimpleNamespace(
        services=load_services(), home=home, project=project, warehouse=warehouse
    )


def outcome(shop, case):
    (file,) = (shop.home / "evidence" / case).glob("*/outcome.json")
    return json.loads(file.read_text())


def ids(shop):
    return {table: {i for (i,) in shop.warehouse.sql(f"select id from {table}")} for table in ROWS}


def test_both_cases_read_back_and_are_found_by_their_subjects(shop):
    services = shop.services
    for case, subject, state in (
        (ANN, "ann@example.com", "PREPARED"),
        (BOB, "Bob@example.com", "NEEDS_APPROVAL"),
    ):
        migration = driver.receive(services, subject).migration
        assert (migration.id, migration.state) == (case, state)
        standing = load_status(services, case)
        assert plan_digest(standing.delivery.plan) == migration.plan_digest
        assert case in html_page(standing, load_history(services.ledger, migration))
    (released,) = (shop.home / "evidence" / ANN).glob("*/erase.sql")
    assert remediate(shop.home, "script", ANN).stdout.strip() == released.read_text().strip()


@pytest.mark.parametrize("case", [ANN, BOB], ids=["approved", "waiting"])
def test_a_case_binds_and_settles(shop, case):
    services, before = shop.services, ids(shop)
    if case == BOB:
        with pytest.raises(Refused):
            driver.bound(services, case)
        driver.approve(services, case)
    assert {each.status for each in driver.delivery_of(services, case).receipts} == {"succeeded"}
    assert not driver.gate(services, case).open

    notes = dict(shop.warehouse.sql("from raw.notes"))
    shop.warehouse.operate(driver.bound(services, case))
    assert ids(shop) == {table: before[table] - {ROWS[table][case]} for table in ROWS}
    assert dict(shop.warehouse.sql("from raw.notes")) == notes | dict([NOTES[case]])

    assert not driver.gate(services, case).open, "the model `contacts` still has the subject"
    driver.dbt(shop.warehouse, shop.project, "run")
    assert driver.gate(services, case).open
    assert services.ledger.migrations.get(case).state == "COMMITTED"
    assert outcome(shop, case)["state"] == "COMMITTED"
    assert len(services.ledger.values.list("vault")) == 1


def test_both_cases_abort(shop):
    services, before = shop.services, ids(shop)
    for case in (ANN, BOB):
        with closing(open_kind("erasure", services)) as kind:
            assert abort_migration(services, kind, case, "privacy", "").state == "ABORTED"
        with pytest.raises(Refused):
            driver.bound(services, case)
    assert outcome(shop, ANN)["state"] == "ABORTED"
    assert not list(shop.home.rglob("erase.sql"))
    assert services.ledger.values.list("vault") == {}
    assert ids(shop) == before
