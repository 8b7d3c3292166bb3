import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from remediation_defs.model.effect import Effect, Receipt
from remediation_defs.model.errors import BadInput, Failure, Refused
from remediation_defs.model.migration import Request, State
from remediation_defs.model.plan import Approval
from resources.ledger import tables
from resources.ledger.artifacts import Artifact
from resources.ledger.store import Ledger
from tests.support.postgres import OWNER, postgres_source  # noqa: F401


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.slow)])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    cluster = request.getfixturevalue("postgres_source")
    return f"postgresql+psycopg2://{OWNER}@:5432/{cluster.create()}?host={cluster.socket}"


@pytest.fixture
def ledger(url):
    return Ledger(url)


def opened(ledger, trigger="", **body):
    request = Request(kind="incident", slug="s", title="t", body=body, trigger=trigger)
    return ledger.migrations.open(request, lambda generation: f"m-{generation}")


def test_the_revisions_make_the_tables_that_the_code_uses(ledger, url):
    inspector = sa.inspect(sa.create_engine(url, poolclass=sa.NullPool))
    for table in tables.metadata.tables.values():
        assert {c["name"] for c in inspector.get_columns(table.name)} == set(table.columns.keys())


def test_a_repeated_request_finds_its_open_migration_and_reopens_an_ended_one(ledger):
    first = opened(ledger)
    assert opened(ledger) == first
    ledger.migrations.transition(first, State.ABORTED)
    assert opened(ledger).id == "m-2"


def test_two_requests_that_mint_one_id_stay_apart(ledger):
    assert [opened(ledger, a=1).id, opened(ledger, a=2).id] == ["m-1", "m-2"]


def test_a_trigger_never_gets_a_second_migration(ledger):
    declared = opened(ledger)
    assert opened(ledger, "v1").id == declared.id
    ledger.migrations.attach(declared.id, "v2")
    ledger.migrations.transition(declared, State.ABORTED)
    assert [opened(ledger, trigger).id for trigger in ("v1", "v2", "v3")] == ["m-1", "m-1", "m-2"]


def test_many_openers_of_an_empty_ledger_get_one_migration(url):
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda _: opened(Ledger(url)).id, range(6))) == {"m-1"}


def test_a_transition_from_an_old_version_or_to_a_wrong_state_is_refused(ledger):
    migration = opened(ledger)
    with pytest.raises(Refused, match="cannot become"):
        ledger.migrations.transition(migration, State.PREPARED)
    ledger.migrations.transition(migration, State.PREPARING)
    with pytest.raises(Refused, match="Another run"):
        ledger.migrations.transition(migration, State.ABORTED)
    assert [e.detail["state"] for e in ledger.events.list("m-1")] == ["DETECTED", "PREPARING"]


def test_only_a_migration_without_a_plan_can_be_discarded(ledger):
    planned, bare = opened(ledger, a=1), opened(ledger, a=2)
    ledger.migrations.transition(planned, State.PREPARING, "digest")
    ledger.artifacts.put(bare.id, "stage", Artifact({}, {}))
    assert [ledger.migrations.discard(each.id) for each in (planned, bare)] == [False, True]
    assert (ledger.events.list(bare.id), ledger.artifacts.get(bare.id, "stage")) == ((), None)


def test_an_unknown_id_suggests_a_near_one(ledger):
    opened(ledger)
    with pytest.raises(BadInput, match="Did you mean m-1"):
        ledger.migrations.get("m-11")


def test_artifacts_approvals_and_receipts_read_back(ledger):
    key, artifact = opened(ledger).id, Artifact({"text": "é\0"}, {"before": "hash"})
    effect, approval = (
        Effect(kind="k", target="t", summary=""),
        Approval(approver="a", plan_digest="d"),
    )
    receipt = Receipt(effect="k", target="t", status="succeeded")
    ledger.artifacts.put(key, "stage", artifact)
    ledger.approvals.add(key, approval)
    ledger.outbox.begin(key, [(effect, "1")])
    assert [(e.in_flight, e.receipt) for e in ledger.outbox.entries(key).values()] == [(True, None)]
    ledger.outbox.finish(key, effect, receipt)
    assert [e.receipt for e in ledger.outbox.entries(key).values()] == [receipt]
    assert (ledger.artifacts.get(key, "stage"), ledger.approvals.list(key)) == (
        artifact,
        (approval,),
    )


def test_values_come_in_batches_and_in_order_and_keep_to_their_namespace(ledger):
    many = {f"k{n:04}": [n] for n in range(1200)}
    ledger.values.put("a", many)
    ledger.values.put("b", {"k0000": 0})
    assert ledger.values.get("a", [*many, "absent"]) == many
    ledger.values.put("a", {"k0001": None, "k0002": "new"})
    ledger.values.delete("a", ["k0003"])
    assert ledger.values.list("a", limit=3) == {"k0000": [0], "k0002": "new", "k0004": [4]}
    assert ledger.values.list("b") == {"k0000": 0}


def test_a_lease_has_one_holder_and_is_renewed_while_held(ledger):
    with ledger.leases.hold("x", seconds=2):
        time.sleep(2.2)
        with pytest.raises(Failure, match="Another run"), ledger.leases.hold("x", wait=0):
            pass
    with ledger.leases.hold("x", wait=0) as lease:
        lease.renew()


def test_an_expired_lease_is_taken_over_and_its_old_holder_finds_out(ledger, url):
    with ledger.leases.hold("x") as old:
        with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
            connection.execute(tables.leases.update().values(host="elsewhere", expires=0))
        with ledger.leases.hold("x", wait=0), pytest.raises(Failure, match="taken over"):
            old.renew()


def test_a_killed_holder_does_not_leave_its_lease_stuck(tmp_path):
    url = f"sqlite:///{tmp_path}/ledger.db"
    ledger = Ledger(url)
    script = (
        "import os, sys; from resources.ledger.store import Ledger\n"
        "with Ledger(sys.argv[1]).leases.hold('x', seconds=9999):\n"
        "    assert 'alembic' not in sys.modules; os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, url]).returncode == 9
    with ledger.leases.hold("x", wait=0) as lease:
        lease.renew()


def test_a_ledger_from_a_later_version_is_refused(tmp_path):
    Ledger(f"sqlite:///{tmp_path}/ledger.db")
    with sqlite3.connect(tmp_path / "ledger.db") as connection:
        connection.execute("UPDATE ledger_version SET version_num = '9999'")
    with pytest.raises(BadInput, match="later version"):
        Ledger(f"sqlite:///{tmp_path}/ledger.db")


def test_a_damaged_ledger_is_one_message(tmp_path):
    (tmp_path / "ledger.db").write_text("not a database " * 100)
    with pytest.raises(Failure, match="Cannot use the ledger"):
        Ledger(f"sqlite:///{tmp_path}/ledger.db")
