"""A column incident that version 0.1 planned, and left waiting. Never make its folder again."""

import shutil
from pathlib import Path

import pytest

from remediation_defs.delivery.authorisation import authorise, read_approval
from remediation_defs.delivery.digest import plan_digest
from remediation_defs.delivery.record import load_status
from remediation_defs.kinds.incident.agenda import to_plan
from remediation_defs.kinds.incident.kind import create
from remediation_defs.report.markdown import review_text
from resources.services import load_services
from tests.support.incidents import JOB
from tests.support.stages import plan_stages

KEY = "incident-prices-in-cents-bb67f9-1"


@pytest.fixture
def services(tmp_path, monkeypatch):
    home = shutil.copytree(Path(__file__).with_name("incident_0_1"), tmp_path / "home")
    monkeypatch.setenv("REMEDIATION_HOME", str(home))
    return load_services()


def test_it_reads_as_exposed_and_can_be_approved(services):
    delivery = load_status(services, KEY).delivery
    digest = delivery.migration.plan_digest
    assert plan_digest(delivery.plan) == digest and list(to_plan(services)) == []
    assert "1 granted, 1 exposed" in review_text(delivery)
    approval = read_approval(services, KEY, "buyer", digest, {})
    with authorise(services, create(services), KEY, approval) as mandate:  # performs nothing
        assert JOB in {effect.target for effect in mandate.effects}
    assert services.ledger.migrations.get(KEY).state == "PREPARED"


def test_planning_it_again_adds_the_rebuild_list_under_the_same_digest(services):
    digest = services.ledger.migrations.get(KEY).plan_digest
    plan = plan_stages(services, create(services), KEY)
    assert plan.digest == digest and plan.verification.rebuild
    (job,) = (each for each in plan.verification.findings if each.consumer.id == JOB)
    assert "read the column" in job.notes[0]
