"""A state folder that version 0.1 wrote has to stay usable.

Never make it again to get these tests to pass: migrate it in the product, and add a later
version's folder beside it. It holds an approved rename, a planned erasure and a committed incident.
"""

import shutil
from contextlib import closing
from pathlib import Path

import pytest

from remediation_defs.delivery.authorisation import authorise
from remediation_defs.delivery.digest import plan_digest
from remediation_defs.delivery.migrations import abort_migration, open_migration
from remediation_defs.delivery.record import load_status
from remediation_defs.delivery.settle import settle
from remediation_defs.impact.walk import walk
from remediation_defs.kinds import open_kind
from remediation_defs.kinds.erasure.cases import Cases
from remediation_defs.kinds.erasure.checking import erasure_plan_of
from remediation_defs.kinds.erasure.evidence import script_of
from remediation_defs.report.diff import released_patches
from remediation_defs.report.history import load_history
from remediation_defs.report.page import html_page
from resources.catalog.port import Proposal
from resources.catalog.urns import dataset_urn
from resources.services import load_services
from tests.support.incidents import JOB, PRICES

needs_ssh = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH's client")


@pytest.fixture
def services(tmp_path, monkeypatch):
    home = shutil.copytree(Path(__file__).with_name("state_0_1"), tmp_path / "home")
    monkeypatch.setenv("REMEDIATION_HOME", str(home))
    monkeypatch.setenv("REMEDIATION_ERASURE_KEY", "a key that only this fixture has ever used")
    return load_services()


def test_every_migration_reads_back_with_its_digest_and_gives_a_report(services):
    migrations = services.ledger.migrations.list()
    assert [(each.request.kind, each.state) for each in migrations] == [
        ("schema_change", "PREPARED"),
        ("erasure", "NEEDS_APPROVAL"),
        ("incident", "COMMITTED"),
    ]
    for migration in migrations:
        standing = load_status(services, migration.id)
        assert plan_digest(standing.delivery.plan) == migration.plan_digest
        assert migration.id in html_page(standing, load_history(services.ledger, migration))


@needs_ssh
def test_the_rename_is_still_approved_and_found_by_its_request(services):
    rename = services.ledger.migrations.list()[0]
    assert open_migration(services, rename.request) == rename
    with (
        closing(open_kind(rename.request.kind, services)) as kind,
        authorise(services, kind, rename.id, None) as mandate,
    ):
        assert {effect.kind for effect in mandate.effects} <= kind.performers().keys()
    delivery = mandate.delivery
    assert {receipt.status for receipt in delivery.receipts} == {"succeeded"}
    (patch,) = released_patches(delivery.plan.verification)
    assert patch.after.startswith("select id, address as email from")


def test_the_erasure_keeps_its_subject_and_script_until_it_is_aborted(services):
    case = services.ledger.migrations.list()[1]
    plan = services.ledger.plans.current(case)
    assert ["a@example.com"] in Cases(services).identifiers(case.request).values()
    assert erasure_plan_of(plan).assets and "people" in script_of(plan).text(case.id)
    with closing(open_kind(case.request.kind, services)) as kind:
        assert abort_migration(services, kind, case.id, "lead", "").state == "ABORTED"
    assert services.ledger.values.list("vault") == {}


@needs_ssh
def test_the_incident_sends_no_control_again(services):
    incident = services.ledger.migrations.list()[2]
    with closing(open_kind(incident.request.kind, services)) as kind:
        assert settle(services, kind, incident.id).open
    intents = services.ledger.events.list(incident.id, "intent")
    assert [event.detail["effect"] for event in intents].count("control") == 1


def test_the_catalog_keeps_its_lineage_and_takes_writes(services):
    catalog, people = services.catalog, dataset_urn("duckdb", "shop.raw.people")
    assert [c.name for c in walk(catalog, {people: ()}, "remediation").as_consumers()] == [
        "contacts"
    ]
    assert JOB in {c.id for c in walk(catalog, {PRICES: ()}, "remediation").consumers}
    catalog.emit([Proposal(PRICES, "status", {"removed": True})])
    assert catalog.find("name", ["raw.prices"]) == set()
