import json
import logging
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import dagster as dg
import pytest

from remediation_defs.assets.graph import graph
from remediation_defs.delivery.notifications import notify_of_failure, notify_of_plan
from remediation_defs.delivery.record import load_status
from resources.dagster_wiring import PARTITIONS, approval_config, runtime_resource
from resources.runtime import Runtime
from resources.webhook import URL_VARIABLE
from tests.support.repos import commit
from tests.support.word_kind import World

SECRET = "T000-not-for-logs"


class Channel(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.texts.append(body["text"])
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def channel(monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Channel) as server:
        server.texts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv(URL_VARIABLE, f"http://127.0.0.1:{server.server_port}/{SECRET}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def planned(folder, new="customer_id", **notifications):
    world = World.create(folder, notifications=notifications)
    plan = world.plan(world.open(new).id)
    return world.services, load_status(world.services, plan.migration_id).delivery


def test_a_title_cannot_mention_anyone_and_the_plan_is_linked(channel, tmp_path):
    services, delivery = planned(tmp_path, "<!channel> @all", ui_url="https://ui.example.com/")
    notify_of_plan(services, delivery)
    (text,) = channel.texts
    assert "&lt;!channel&gt; @\u200ball" in text and "https://ui.example.com/assets/" in text


def test_only_the_chosen_events_are_sent_and_each_cause_once(channel, tmp_path):
    services, delivery = planned(tmp_path, events=["failure"])
    notify_of_plan(services, delivery)
    for code in ("warehouse_locked", "warehouse_locked", "stale_plan"):
        notify_of_failure(services, delivery.migration, code)
    assert [text.split()[4] for text in channel.texts] == ["warehouse_locked:", "stale_plan:"]


def test_a_broken_webhook_fails_nothing_and_its_url_is_never_shown(channel, tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    services, delivery = planned(tmp_path)
    for channel.status in (500, 200):
        notify_of_plan(services, delivery)
    failed, sent = services.ledger.events.list(delivery.migration.id, "notification")
    assert "answered 500" in failed.detail["text"] and sent.detail["sent"]
    assert SECRET not in f"{failed} {sent} {caplog.text}"


@pytest.mark.slow
def test_runs_notify_show_their_checks_and_explain_a_replay(channel, tmp_path):
    world = World.create(tmp_path)
    key, instance = world.open().id, dg.DagsterInstance.ephemeral()
    instance.add_dynamic_partitions(PARTITIONS, [key])
    jobs = graph(runtime_resource(Runtime(world.services, lambda *_: world.kind)))

    def run(name, config=None):
        result = jobs.resolve_job_def(name).execute_in_process(
            config, instance=instance, partition_key=key, raise_on_error=False
        )
        events = result.get_asset_materialization_events()
        shown = {k: v.value for e in events for k, v in e.materialization.metadata.items()}
        return shown, {e.check_name: e.passed for e in result.get_asset_check_evaluations()}

    first, checks = run("plan")
    assert checks == {"verified": True} and "data:image/svg+xml" in first["lineage"]
    assert run("plan")[0]["digest_changed"] is False
    assert run("apply", approval_config("lead", "0" * 64, {})) == ({}, {})
    approval = approval_config("lead", first["plan_digest"], {})
    (world.outside / "tag").write_text("outcome_unknown")
    assert run("apply", approval)[1] == {"read_back": False}
    (world.outside / "tag").unlink()
    assert run("settle")[1] == {"read_back": True}
    commit(world.checkout, {"models/dates.sql": "BROKEN"})
    last, checks = run("plan")
    assert checks == {"verified": False} and last["digest_changed"]
    assert "changed: file shop:models/dates.sql" in last["differences"]
    headlines = [text.partition(":")[0] for text in channel.texts]
    assert headlines == ["A plan needs approval", "A run failed with wrong_digest"]
