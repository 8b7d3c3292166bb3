"""Ten migrations on two workers that share no disk, one of which is killed in a write."""

import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from resources.dagster_wiring import KILLED_TAG, PARTITION_TAG, open_instance
from resources.deployment import database_url as configured_url
from resources.ledger.tables import leases
from resources.services import Services
from tests.end_to_end.deployment.fleet import PASSWORD, Fleet, database_url, variables
from tests.support import incidents
from tests.support.cli import remediate
from tests.support.control_receiver import Receiver
from tests.support.datahub import records
from tests.support.datahub.server import StandIn
from tests.support.github.server import TOKEN, running_github
from tests.support.postgres import settings_for, source_cluster
from tests.support.postgres_projects import PostgresProject

pytestmark = pytest.mark.slow

INCIDENTS = 9
WORKERS = ("worker-a", "worker-b")
ORDERS = "create schema raw; create table raw.orders as select 1 as id, 7 as user_id"
PROJECT = {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]\n",
    "models/buyers.sql": "select id, user_id from {{ source('raw', 'orders') }}\n",
}


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    pytest.importorskip("dagster_celery")
    folder = tmp_path_factory.mktemp("fleet")
    with ExitStack() as stack:
        world = _start(stack, folder)
        _play(world)
        yield world


def _start(stack, folder):
    enter = stack.enter_context
    (folder / "datahub").mkdir()
    cluster, datahub = enter(source_cluster()), enter(StandIn())
    github, receiver = enter(running_github(folder / "github")), enter(Receiver())
    project = PostgresProject.create(cluster, folder, PROJECT, ORDERS)
    repository = github.add("example/shop", project.folder)
    shutil.rmtree(project.folder)
    datahub.store.emit(
        records.table(records.table_urn(f"{project.database}.raw.orders"), "id", "user_id")
    )
    grants = [
        incidents.grant(f"{receiver.url}/{n}", incidents.job_urn(f"order{n}"), standing=True)
        for n in range(INCIDENTS)
    ]
    settings = Settings(
        deployment={"mode": "celery"},
        repositories=[
            {"name": "shop", "location": repository.url, "github": repository.name, "dbt": [{}]}
        ],
        catalog={"url": datahub.url, "timeout": 300},
        github={"api_url": github.api_url, "pause_seconds": 0},
        incidents={"grants": grants, "timeout_seconds": 300, "batch_seconds": 300},
        approvals={"settle_seconds": 15},
        sandbox=settings_for("local"),
    )
    tokens = {"GITHUB_TOKEN": TOKEN, "DATAHUB_GMS_TOKEN": datahub.token, "NO_PROXY": "127.0.0.1"}
    enter(variables(REMEDIATION_DATABASE_URL=database_url(cluster), **tokens))
    commands = enter(ThreadPoolExecutor())
    fleet = enter(Fleet(folder, settings))
    enter(variables(REMEDIATION_BROKER_URL=fleet.start_redis()))
    fleet.serve("daemon", "daemon")
    for name in WORKERS:
        fleet.serve(name, "worker")
    services = Services(Home(fleet.home("laptop")), settings)
    instance = enter(open_instance(services))
    return SimpleNamespace(**locals())


def _play(world):
    home, ledger = world.services.home.root, world.services.ledger

    def command(*arguments, expect=0):
        started = world.commands.submit(remediate, home, *arguments, "--json", expect=expect)
        world.fleet.wait_for(started.done)
        return started.result()

    _raise_incidents(world, range(4))
    world.plan = command("plan", "rename", "raw.orders.user_id", "buyer_id").json
    key, digest = world.plan["migration_id"], world.plan["plan_digest"]
    world.refusal = command("approve", key, "--digest", "0" * 64, "--as", "data-team", expect=3)
    _kill_whoever_opens_a_pull_request(world, key)
    _raise_incidents(world, range(4, INCIDENTS))
    world.approval = command("approve", key, "--digest", digest, "--as", "data-team")
    world.project.run("alter table raw.orders add buyer_id int; update raw.orders set buyer_id = 7")
    world.repository.merge(world.repository.pulls[0])
    world.fleet.wait_for(
        lambda: (
            [m.state for m in ledger.migrations.list()] == ["COMMITTED"] * (INCIDENTS + 1)
            and all(run.is_finished for run in world.instance.get_runs())
        )
    )


def _raise_incidents(world, numbers):
    shop = incidents.Shop(world.services)
    for n in numbers:
        table = records.table_urn(f"shop.raw.feed{n}")
        shop.emit(records.table(table, "cost"))
        shop.add_job(f"{world.receiver.url}/{n}", incidents.job_urn(f"order{n}"), reads=table)
        shop.incident(table, urn=f"urn:li:incident:feed{n}")


def _kill_whoever_opens_a_pull_request(world, key):
    """At the worst moment: GitHub has made it, and the worker has not heard so."""
    answer, world.killed = world.github.answer, []

    def answer_and_kill(method, target, *rest):
        response = answer(method, target, *rest)
        if method == "POST" and target.endswith("/pulls") and not world.killed:
            with sa.create_engine(configured_url(), poolclass=sa.NullPool).connect() as connection:
                holder = connection.scalar(sa.select(leases.c.pid).filter_by(name=key))
            world.killed.append(world.fleet.name_of(holder))
            world.fleet.kill(world.killed[0])
        return response

    world.github.answer = answer_and_kill


def test_both_workers_took_runs_and_nothing_else_did(story):
    taken = {name: story.fleet.log(name).count("] received") for name in WORKERS}
    assert all(taken.values())
    assert sum(taken.values()) >= len(story.instance.get_runs()) >= 3 * (INCIDENTS + 1)


def test_the_dbt_repair_was_proved_from_a_git_url(story):
    buyers = next(each for each in story.plan["consumers"] if each["name"] == "buyers")
    assert buyers["verdict"] == "repaired"
    assert "same_rows" in buyers["proofs"]
    assert "buyer_id as user_id" in story.repository.show("main", "models/buyers.sql")


def test_a_refusal_on_a_worker_is_the_commands_own(story):
    error = story.refusal.json["error"]
    assert error["code"] == "wrong_digest"
    assert error["next_step"].startswith("Review the current plan")


def test_the_killed_approval_was_resumed_and_the_command_saw_it_through(story):
    assert len(story.killed) == 1
    key = story.plan["migration_id"]
    runs = [r for r in story.instance.get_runs() if r.tags[PARTITION_TAG] == key]
    outcomes = [(r.status.value, KILLED_TAG in r.tags) for r in runs if r.job_name == "apply"]
    assert outcomes[::-1] == [("FAILURE", False), ("FAILURE", True), ("SUCCESS", False)]
    assert {receipt["status"] for receipt in story.approval.json["receipts"]} == {"succeeded"}
    assert "Checking that the plan is still fresh" in story.approval.stderr
    assert len(story.services.ledger.approvals.list(key)) == 1


def test_every_effect_happened_once(story):
    assert Counter(seen.path for seen in story.receiver.seen) == {
        f"/{n}": 1 for n in range(INCIDENTS)
    }
    opened = [line for line in story.github.writes() if line.endswith("/pulls")]
    assert (
        len(opened)
        == len(story.repository.pulls)
        == len({pull.branch for pull in story.repository.pulls})
    )
    ledger = story.services.ledger
    for migration in ledger.migrations.list():
        entries = ledger.outbox.entries(migration.id).values()
        assert sorted((e.effect.kind, e.effect.target) for e in entries) == sorted(
            (effect.kind, effect.target) for effect in ledger.plans.current(migration).effects
        )
        assert {(e.in_flight, e.receipt.status) for e in entries} == {(False, "succeeded")}


def test_no_machine_holds_state_or_a_password(story):
    names = (*WORKERS, "daemon", "laptop")
    files = [file for name in names for file in (story.folder / name).rglob("*") if file.is_file()]
    assert not [file for file in files if file.name in ("ledger.db", "catalog.db", "runs.db")]
    files += [story.folder / f"{name}.log" for name in (*WORKERS, "daemon")]
    assert not [file for file in files if PASSWORD.encode() in file.read_bytes()]
    runs = story.instance.get_runs()
    assert PASSWORD not in repr([runs, *(story.instance.all_logs(run.run_id) for run in runs)])
