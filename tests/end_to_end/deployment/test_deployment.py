"""What a deployment refuses, and how its parts hold across machines."""

import time

import dagster as dg
import pytest

from remediation_defs.delivery import tickets
from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from resources import deployment
from resources.dagster_wiring import TICKET_TAG, open_instance
from resources.ledger import leases
from resources.services import Services
from resources.settings_file import save_settings
from sensors.dispatch import due_runs
from tests.end_to_end.deployment.fleet import PASSWORD, Fleet, database_url
from tests.support.cli import remediate
from tests.support.postgres import postgres_source  # noqa: F401

pytest.importorskip("dagster_celery")

SHARED = Settings(deployment={"mode": "celery", "shared_disk": True})
URL = "https://git.example.com/data/shop.git"


@pytest.mark.parametrize(
    ("catalog", "repository", "code"),
    [
        ("", {"location": URL, "github": "data/shop"}, "needs_datahub"),
        ("https://datahub.example.com", {"location": "shop", "github": "a/b"}, "needs_git_url"),
        ("https://datahub.example.com", {"location": URL}, "needs_github"),
    ],
)
def test_what_would_stay_on_one_disk_is_refused(tmp_path, catalog, repository, code):
    given = {"catalog": {"url": catalog}, "repositories": [{"name": "shop", **repository}]}
    with pytest.raises(BadInput) as raised:
        _ = Services(Home(tmp_path), Settings(deployment={"mode": "celery"}, **given)).ledger
    assert raised.value.code == code
    deployment.ensure_deployable(Settings(deployment=SHARED.deployment, **given))


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (deployment.database_url, " "),
        (deployment.database_url, PASSWORD),
        (deployment.database_url, f"mysql://me:{PASSWORD}@db/ledger"),
        (deployment.database_url, f"postgresql://me:a@{PASSWORD}@db/ledger"),
        (deployment.database_url, f"postgresql://me:{PASSWORD}/ledger"),
        (deployment.database_url, f"postgresql://me:{PASSWORD}@db"),
        (deployment.broker_url, ""),
        (deployment.broker_url, f"amqp://me:{PASSWORD}@queue"),
        (deployment.broker_url, f"redis://me:{PASSWORD}/x@queue/0"),
    ],
)
def test_a_bad_url_is_refused_without_being_repeated(monkeypatch, read, text):
    monkeypatch.setenv(deployment.DATABASE_VARIABLE, text)
    monkeypatch.setenv(deployment.BROKER_VARIABLE, text)
    with pytest.raises(BadInput) as raised:
        read()
    assert raised.value.code == ("bad_url" if text.strip() else "missing_url")
    assert PASSWORD not in str(raised.value)


@pytest.mark.parametrize(
    ("key", "code"), [("", "needs_erasure_key"), ("k" * 32, "needs_evidence_repository")]
)
def test_an_erasure_needs_a_key_and_evidence_that_every_worker_has(tmp_path, key, code):
    save_settings(Home(tmp_path), Settings(deployment={"mode": "celery"}))
    given = {"stdin": "someone@example.com", "env": {"REMEDIATION_ERASURE_KEY": key}}
    assert remediate(tmp_path, "forget", "--json", expect=2, **given).json["error"]["code"] == code


def test_a_single_machine_has_no_workers(tmp_path):
    save_settings(Home(tmp_path), Settings())
    assert "[no_workers]" in remediate(tmp_path, "serve", "worker", expect=2).stderr


@pytest.fixture
def services(tmp_path, monkeypatch, postgres_source):  # noqa: F811
    monkeypatch.setenv(deployment.DATABASE_VARIABLE, database_url(postgres_source))
    return Services(Home(tmp_path / "home"), SHARED)


@pytest.mark.slow
def test_a_lease_of_another_machine_expires_by_the_databases_clock(services, monkeypatch):
    held = services.ledger.leases
    with held.hold("work", seconds=3600) as lease:
        monkeypatch.setattr(leases, "_host", lambda: "a machine whose clock is a day ahead")
        true_time = time.time
        monkeypatch.setattr(time, "time", lambda: true_time() + 86400)
        assert held.abandoned() == []
        leases.Lease(lease._database, lease.name, lease.token, -1).renew()
        assert held.abandoned() == ["work"]
        with held.hold("work", wait=0), pytest.raises(Failure, match="taken over"):
            lease.renew()


@pytest.mark.slow
def test_a_wrong_broker_password_stops_a_worker_and_a_cancelled_run_stays_so(services, monkeypatch):
    with Fleet(services.home.root.parent, SHARED) as fleet:
        broker = fleet.start_redis()
        wrong = {deployment.BROKER_VARIABLE: broker.replace(PASSWORD, "mistyped")}
        said = remediate(fleet.home("worker"), "serve", "worker", env=wrong, expect=1).stderr
        assert "[broker_unreachable]" in said
        assert "mistyped" not in said

        monkeypatch.setenv(deployment.BROKER_VARIABLE, broker)
        ticket = tickets.Ticket(job="plan", migration_id="m", config={})
        number = tickets.submit(services, ticket)
        tags = {TICKET_TAG: number, "dagster-celery/task_id": "waiting"}
        with open_instance(services) as instance:
            starting = dg.DagsterRun("plan", tags=tags, status=dg.DagsterRunStatus.STARTING)
            instance.add_run(starting)
            tickets.cancel(services, number, ticket)
            assert due_runs(services, instance) == due_runs(services, instance) == []
            assert instance.get_run_by_id(starting.run_id).status is dg.DagsterRunStatus.CANCELED
        assert not tickets.is_open(services, number)
