"""Which runs the dispatch sensor launches and resumes, on a real instance with no worker."""

import time

import dagster as dg
import pytest

from remediation_defs.delivery import tickets
from remediation_defs.delivery.migrations import open_migration
from remediation_defs.model.home import Home
from remediation_defs.model.migration import Request
from remediation_defs.model.settings import Settings
from resources.dagster_wiring import KILLED_TAG, PARTITION_TAG, TICKET_TAG, approval_config
from resources.services import Services
from sensors.dispatch import due_runs

Status = dg.DagsterRunStatus
CONFIG = approval_config("data-team", "d" * 64, {"orders": "handled"})


class World:
    def __init__(self, folder, instance):
        settings = Settings(deployment={"resumes": 2, "run_timeout_seconds": 1000})
        self.services, self.instance = Services(Home(folder), settings), instance
        request = Request(kind="incident", slug="s", title="t", body={})
        self.key = open_migration(self.services, request).id
        self.ticket = tickets.Ticket(job="apply", migration_id=self.key, config=CONFIG)

    def run(self, job="apply", config=CONFIG, tags=None, started_ago=0):
        tags = {PARTITION_TAG: self.key, **(tags or {})}
        run = dg.DagsterRun(job, run_config=config, tags=tags, status=Status.STARTING)
        self.instance.add_run(run)
        if started_ago is not None:
            self.report(run, dg.DagsterEventType.RUN_START, time.time() - started_ago)
        return run

    def report(self, run, kind, at=None):
        event = dg.DagsterEvent(kind.value, run.job_name)
        self.instance.report_dagster_event(event, run.run_id, timestamp=at)

    def kill(self, run):
        """Leaves its lease as a dead process does."""
        leases = self.services.ledger.leases
        self.held = leases.hold(f"run {run.run_id}", seconds=3600)
        lease = self.held.__enter__()
        type(lease)(lease._database, lease.name, lease.token, -1).renew()

    def due(self):
        return due_runs(self.services, self.instance)

    def launch(self, request):
        return self.run(request.job_name, request.run_config, request.tags)


@pytest.fixture
def world(tmp_path):
    with dg.DagsterInstance.ephemeral() as instance:
        yield World(tmp_path, instance)


@pytest.mark.parametrize("job", ["apply", "__ASSET_JOB"])
def test_a_killed_approval_is_resumed_once_with_its_decisions(world, job):
    world.kill(world.run(job))
    (request,) = world.due()
    assert (request.job_name, request.partition_key) == ("apply", world.key)
    assert request.run_config == CONFIG
    assert KILLED_TAG not in request.tags
    world.launch(request)
    assert world.due() == []


@pytest.mark.parametrize(("started_ago", "resumed"), [(None, True), (2000, True), (5, False)])
def test_a_failed_run_is_resumed_only_if_it_never_started_or_timed_out(world, started_ago, resumed):
    world.instance.report_run_failed(world.run(started_ago=started_ago))
    assert bool(world.due()) is resumed


def test_a_run_that_a_person_was_stopping_is_not_resumed(world):
    run = world.run()
    world.instance.report_run_canceling(run)
    world.kill(run)
    assert world.due() == []
    assert world.instance.get_run_by_id(run.run_id).is_finished


def test_a_later_approval_supersedes_a_killed_one_but_another_job_does_not(world):
    world.kill(world.run())
    world.run("settle", {})
    assert len(world.due()) == 1
    number = tickets.submit(world.services, world.ticket)
    (request,) = world.due()
    assert request.tags == {TICKET_TAG: number}
    world.launch(request)
    assert world.due() == []


def test_a_run_that_keeps_killing_workers_slows_down_and_is_given_up(world, monkeypatch):
    number = tickets.submit(world.services, world.ticket)
    world.kill(world.launch(*world.due()))
    world.kill(world.launch(*world.due()))
    assert world.due() == []
    monkeypatch.setattr("sensors.dispatch._PAUSE_SECONDS", 0)
    assert tickets.is_open(world.services, number)
    world.kill(world.launch(*world.due()))
    assert world.due() == []
    assert not tickets.is_open(world.services, number)


def test_a_ticket_waits_for_the_lease_of_a_run_that_dagster_failed_first(world):
    number = tickets.submit(world.services, world.ticket)
    run = world.launch(*world.due())
    with world.services.ledger.leases.hold(f"run {run.run_id}"):
        world.instance.report_run_failed(run)
        assert world.due() == []
        assert tickets.is_open(world.services, number)
    world.kill(run)
    assert [request.tags[TICKET_TAG] for request in world.due()] == [number]


@pytest.mark.parametrize("launched", [False, True])
def test_a_cancelled_ticket_is_neither_launched_nor_resumed(world, launched):
    number = tickets.submit(world.services, world.ticket)
    if launched:
        world.kill(world.launch(*world.due()))
    tickets.cancel(world.services, number, world.ticket)
    assert world.due() == []
    assert tickets.open_tickets(world.services) == {}
