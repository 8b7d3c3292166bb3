"""What is said of tables and dashboards, of column incidents, and in a large document."""

import io
import json

import pytest
from rich.console import Console

from remediation_defs.assets import metadata
from remediation_defs.delivery.record import load_status
from remediation_defs.kinds.incident.incidents import read_incident
from remediation_defs.kinds.incident.manual import raise_incident
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from remediation_defs.report.history import load_history
from remediation_defs.report.markdown import review_text
from remediation_defs.report.page import html_page
from remediation_defs.report.status import status_json
from remediation_defs.report.terminal import print_status
from resources.catalog.urns import field_urn
from tests.support.datahub import records
from tests.support.incidents import JOB, PRICES, REORDERS, job_urn

embedded = pytest.mark.parametrize("site", ["embedded"], indirect=True)
COST = field_urn(PRICES, "cost")


def add_tables(shop, count):
    for number in range(count):
        urn = records.table_urn(f"shop.marts.a_table_with_quite_a_long_name_{number}")
        shop.emit(records.table(urn, "sku") + records.reads(urn, PRICES))


@embedded
@pytest.mark.parametrize("more", [0, 20], ids=["listed", "folded"])
def test_no_text_calls_what_was_built_from_bad_data_unaffected(shop, more):
    add_tables(shop, more)
    shop.emit(records.dashboard("urn:li:dashboard:(looker,buying)", datasets=[REORDERS]))
    key = shop.plan()
    shop.approve(key)
    standing, terminal = load_status(shop.services, key), io.StringIO()
    print_status(Console(file=terminal), standing)
    shown = metadata.of_verification(standing.delivery.plan.verification)
    texts = [
        terminal.getvalue(),
        review_text(standing.delivery),
        html_page(standing, load_history(shop.services.ledger, standing.migration)),
        str(shown),
        shop.document()["contents"]["text"],
    ]
    for text in texts:
        assert "exposed" in text and "unaffected" not in text.lower()
        assert "no configured dbt project builds" in text
    assert shown["exposed"] == 2 + more
    consumers = status_json(standing)["consumers"]
    assert {(each["kind"], each["verdict"], each["status"]) for each in consumers} == {
        ("dataset", "unaffected", "exposed"),
        ("dashboard", "unaffected", "exposed"),
        ("dataJob", "repaired", "granted"),
    }


@embedded
@pytest.mark.parametrize(
    ("entities", "about_columns"),
    [
        ([PRICES, COST], True),
        ([COST], True),  # as the first release wrote it
        ([PRICES], False),
        ([PRICES, REORDERS, COST], False),
    ],
)
def test_a_table_listed_beside_its_column_leaves_it_a_column_incident(
    shop, entities, about_columns
):
    shop.incident(*entities)
    notes = shop.findings(shop.plan())[JOB].notes
    assert any("read the column" in note for note in notes) == about_columns


@embedded
def test_a_table_named_as_a_whole_covers_its_columns(shop):
    urn = raise_incident(shop.services, [COST, PRICES], [], "Wrong", "high")
    info = read_incident(shop.services.catalog, urn).info
    assert (info["entities"], info["type"]) == ([PRICES], "OPERATIONAL")


@embedded
def test_a_dbt_project_that_cannot_be_read_delays_no_control(shop, tmp_path):
    gone = RepositorySettings(name="gone", location=str(tmp_path / "gone"), dbt=(DbtSettings(),))
    settings = shop.services.settings.model_copy(update={"repositories": (gone,)})
    object.__setattr__(shop.services, "settings", settings)
    key = shop.plan()
    assert any("has no dbt commands" in each for each in shop.delivery(key).plan.impact.blind_spots)
    shop.approve(key)
    assert shop.outcomes(key) == {JOB: "succeeded"}


@embedded
def test_a_document_that_is_cut_keeps_some_of_every_part(shop):
    add_tables(shop, 200)
    for number in range(200):
        shop.add_job(urn=job_urn(f"without_a_playbook_{number}"))
    key = shop.plan()
    shop.approve(key)
    document = shop.document()
    text = document["contents"]["text"]
    assert len(text.encode()) <= 30_000
    parts = dict(part.split("\n", 1) for part in text.split("### ")[1:])
    assert list(parts) == ["Targets", "Exposed", "Not covered", "Rebuild", "Receipts"]
    assert "1 succeeded" in text and "succeeded" not in parts["Targets"]
    assert f"remediate show {key} --all" in parts["Targets"]
    assert f"remediate report {key}" in parts["Receipts"]
    assert len(json.loads(document["customProperties"]["receipt_ids"])) == 1
