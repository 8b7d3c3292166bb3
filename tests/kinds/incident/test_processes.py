"""Crashes, races and the daemon, with real processes and the demo's purchase-order service."""

import json
import subprocess
import threading
from contextlib import ExitStack

import pytest

from dbt_estate.purchasing.service import PurchaseOrders, serving
from remediation_defs.kinds.incident.grants import POLICY
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.model.migration import State
from tests.support.cli import PROGRAM, environment, remediate
from tests.support.control_receiver import Reply
from tests.support.datahub import records
from tests.support.incidents import JOB, grant, job_urn
from tests.support.ui import running_ui

pytestmark = pytest.mark.slow
embedded = pytest.mark.parametrize("site", ["embedded"], indirect=True)


@pytest.fixture
def orders():
    service = PurchaseOrders()
    service.issue({"sku": "TEA-1"})
    return service


def start_approving(shop, key):
    digest = shop.delivery(key).plan.digest
    return subprocess.Popen(
        [PROGRAM, "approve", key, "--digest", digest, "--as", "buyer"],
        env=environment(shop.services.home.root),
        stdout=subprocess.DEVNULL,
    )


def assert_cancelled_once(shop, key, orders, requests):
    state = orders.state()
    assert [order["status"] for order in state["orders"]] == ["cancelled"]
    assert (state["apply_count"], state["control_requests"]) == (1, requests)
    events = shop.services.ledger.events.list(key, "receipt")
    stored = [event.detail["data"] for event in events if event.detail["effect"] == "control"]
    assert [data["external_receipt_id"] for data in stored] == ["cancellation-1"]
    assert shop.document()["contents"]["text"].count("cancellation-1") == 1
    assert shop.state(key) == "COMMITTED"


@embedded
def test_a_kill_between_sending_and_recording_leaves_one_cancellation(shop, receiver, orders):
    def cancel(seen):
        code, answer = orders.control(seen.key, json.loads(seen.body))
        return Reply(code, json.dumps(answer).encode())

    def cancel_and_kill(seen):
        reply = cancel(seen)
        started.wait()
        process.kill()
        process.wait()
        return reply

    receiver.replies, started = [cancel_and_kill, cancel], threading.Event()
    key = shop.plan()
    process = start_approving(shop, key)
    started.set()
    assert process.wait() == -9
    assert (shop.outcomes(key), orders.state()["apply_count"]) == ({JOB: "outcome_unknown"}, 1)
    assert start_approving(shop, key).wait() == 0
    shop.settle(key)
    assert_cancelled_once(shop, key, orders, requests=2)


@embedded
def test_eight_applies_at_once_leave_one_cancellation(shop, orders):
    with serving(orders) as url, ExitStack() as stack:
        shop.configure(grant(f"{url}/controls"))
        shop.add_job(f"{url}/controls")
        key = shop.plan()
        processes = [stack.enter_context(start_approving(shop, key)) for _ in range(8)]
        assert [process.wait() for process in processes] == [0] * 8
    shop.settle(key)
    assert_cancelled_once(shop, key, orders, requests=1)


@embedded
def test_the_daemon_commits_under_a_standing_grant_and_otherwise_waits(shop, receiver, orders):
    stock, other = records.table_urn("shop.raw.stock"), job_urn("restock")
    home, migrations = shop.services.home.root, shop.services.ledger.migrations
    shop.emit(records.table(stock, "level"))
    shop.add_job(urn=other, reads=stock)
    with serving(orders) as url:
        standing = grant(f"{url}/controls", other, standing=True)
        shop.configure(grant(f"{receiver.url}/undo"), standing)
        shop.add_playbook(other, f"{url}/controls")
        with running_ui(home) as ui:
            (waiting,) = ui.wait_for(lambda: migrations.list(states=[State.NEEDS_APPROVAL]))
            arguments = ("raise", "raw.stock", "--title", "Negative stock", "--no-plan", "--json")
            urn = remediate(home, "incident", *arguments).json["incident"]
            (done,) = ui.wait_for(lambda: migrations.list(states=[State.COMMITTED]))
            assert (shop.state(waiting.id), receiver.seen) == ("NEEDS_APPROVAL", [])
    assert Activation.of(done).incident == urn and len(migrations.list()) == 2
    assert [each.approver for each in shop.delivery(done.id).approvals] == [POLICY]
    assert (orders.state()["apply_count"], orders.issue({})[0]) == (1, 423)


def test_the_service_refuses_a_key_that_comes_with_another_body(orders):
    request = {"action": "REVERT_STATE", "business_action": "ISSUE_PO", "incident_id": "a"}
    assert orders.control("k", request) == orders.control("k", request)
    code, answer = orders.control("k", request | {"incident_id": "b"})
    assert (code, answer["status"], orders.state()["apply_count"]) == (409, "failed", 1)
