"""Each real kind is killed at every boundary, and ends where an undisturbed run ends."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from dbt_estate.purchasing.service import PurchaseOrders, serving
from remediation_defs.delivery.apply import apply_approval
from remediation_defs.delivery.migrations import abort_migration, open_migration
from remediation_defs.delivery.record import load_status
from remediation_defs.delivery.settle import settle
from remediation_defs.impact.sync import sync_catalog
from remediation_defs.kinds import open_kind
from remediation_defs.kinds.erasure.intake import Intake
from remediation_defs.model.migration import KindName
from remediation_defs.model.plan import Approval
from remediation_defs.report.status import undecided
from resources.runtime import Runtime
from resources.services import Services
from resources.settings_file import save_settings
from tests.end_to_end.safety import mishaps
from tests.support import synced_shop
from tests.support.github.chain import FILES, chain
from tests.support.incidents import Shop, grant
from tests.support.repos import git
from tests.support.word_kind import World

pytestmark = pytest.mark.slow

_CLOCK = re.compile(r"\b1\d{12}\b|\d{4}-\d\d-\d\d[T ]\d\d:\d\d[\d:.+Z]*")
_RAW = """
create schema raw;
create table raw.people as from (values (1, 'a@example.com'), (2, 'b@example.com')) t(id, email);
create view main.contacts as select id, email from raw.people;
"""
_PROJECT = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "models/sources.yml": "sources: [{name: raw, tables: [{name: people}]}]\n",
    "models/contacts.sql": "select id, email from {{ source('raw', 'people') }}\n",
}


@dataclass
class Case:
    services: Services
    key: str

    @property
    def delivery(self):
        return load_status(self.services, self.key).delivery

    def approve(self):
        held = {finding.consumer.id: "handled" for finding in undecided(self.delivery)}
        approval = Approval(approver="lead", plan_digest=self.delivery.plan.digest, decisions=held)
        self._run(apply_approval, approval)

    def settle(self):
        self._run(settle)

    def abort(self):
        self._run(abort_migration, "lead", "Not wanted.")

    def outside(self):
        """All that others can see, without the time of day."""
        home = self.services.home
        with closing(sqlite3.connect(home.catalog_file)) as catalog:
            rows = "select urn, aspect, value from {} order by 1, 2, 3"
            stored = [r for t in ("aspects", "events") for r in catalog.execute(rows.format(t))]
        files = sorted(path for path in home.root.glob("evidence/**/*") if path.is_file())
        return {
            "state": self.delivery.migration.state,
            "receipts": [(r.effect, r.target, r.status) for r in self.delivery.receipts],
            "approvals": len(self.delivery.approvals),
            "catalog": [(*row[:2], _timeless(row[2])) for row in stored],
            "branches": [git(c, "for-each-ref", "refs/heads") for c in home.clones.glob("*.git")],
            "evidence": {path.name: _CLOCK.sub("", path.read_text()) for path in files},
        }

    def _run(self, action, *arguments):
        with Runtime(replace(self.services), open_kind) as runtime:
            action(runtime.services, runtime.kind_of(self.key), self.key, *arguments)


def _timeless(text):
    return _CLOCK.sub("", json.dumps(json.loads(text), sort_keys=True))


def killed_at_every_boundary(case, work, folder: Path):
    """Gives the boundaries. The state folder is copied, so that both runs start from one plan."""
    home, copy = case.services.home.root, folder / "copy"
    mishaps.close_databases()
    shutil.copytree(home, copy, symlinks=True)
    work()
    undisturbed = case.outside()
    mishaps.close_databases()
    shutil.rmtree(home)
    copy.rename(home)
    met = mishaps.relay(work, mishaps.kill, mishaps.KILLED, folder)
    assert case.outside() == undisturbed
    assert case.services.ledger.leases.abandoned() == []
    assert list(home.glob("scratch/*")) == []
    return met


def assert_met_every_effect(case, met):
    effects = [effect for effect in case.delivery.plan.effects if not effect.deferred]
    assert {f"written {effect.kind} {effect.target}" for effect in effects} <= set(met)
    assert {"approval", "state PREPARED"} <= set(met)


def dbt_shop(folder, **sections):
    synced_shop.run_sql(folder / "shop.duckdb", _RAW)
    project = synced_shop.make_project(folder / "shop", folder / "shop.duckdb", _PROJECT)
    services = synced_shop.services_for(folder / "home", project, **sections)
    save_settings(services.home, services.settings)
    sync_catalog(services)
    return services


def planned(services, migration, folder):
    with closing(open_kind(migration.request.kind, services)) as kind:
        World(folder, services, kind).plan(migration.id)
    return Case(services, migration.id)


def test_a_schema_change_is_delivered_and_committed_once(tmp_path):
    services = dbt_shop(tmp_path)
    change = {"action": "rename", "relation": "raw.people", "column": "email", "to": "address"}
    with closing(open_kind(KindName.SCHEMA_CHANGE, services)) as kind:
        migration = open_migration(services, kind.resolve({"changes": [change]}))
    case = planned(services, migration, tmp_path)
    assert_met_every_effect(case, killed_at_every_boundary(case, case.approve, tmp_path))
    git(
        tmp_path / "shop", "pull", str(services.home.clones / "shop.git"), f"remediation/{case.key}"
    )
    expand = "alter table raw.people add address text; update raw.people set address = email"
    synced_shop.run_sql(tmp_path / "shop.duckdb", expand)
    assert "state COMMITTED" in killed_at_every_boundary(case, case.settle, tmp_path)


def test_an_erasure_is_released_and_withdrawn_once(tmp_path):
    services = dbt_shop(tmp_path, erasure={"anchor": "raw.people.email"})
    case = planned(services, Intake(services, "").receive("a@example.com").migration, tmp_path)
    assert_met_every_effect(case, killed_at_every_boundary(case, case.approve, tmp_path))
    assert set(case.outside()["evidence"]) == {"erase.sql", "plan.json", "outcome.json"}
    assert "state ABORTED" in killed_at_every_boundary(case, case.abort, tmp_path)
    assert "erase.sql" not in case.outside()["evidence"]


def test_an_incident_is_controlled_and_committed_once(tmp_path):
    orders, shop = PurchaseOrders(), Shop(synced_shop.services_for(tmp_path / "home"))
    orders.issue({"sku": "TEA-1"})
    with serving(orders) as url:
        shop.configure(grant(f"{url}/controls"))
        shop.add_job(f"{url}/controls")
        shop.incident()
        case = Case(shop.services, shop.plan())
        assert_met_every_effect(case, killed_at_every_boundary(case, case.approve, tmp_path))
        assert "state COMMITTED" in killed_at_every_boundary(case, case.settle, tmp_path)
    assert orders.state()["apply_count"] == 1


def test_a_pull_request_is_opened_and_closed_once(tmp_path):
    with chain(tmp_path, files={"shop": FILES["shop"]}) as world:
        plan = world.plan()
        met = mishaps.relay(lambda: world.approve(plan), mishaps.kill, mishaps.KILLED, tmp_path)
        assert any(name.startswith("written pull_request") for name in met)
        assert [pull.state for pull in world["shop"].pulls] == ["open"]
        mishaps.relay(lambda: world.abort(plan), mishaps.kill, mishaps.KILLED, tmp_path)
        assert [pull.state for pull in world["shop"].pulls] == ["closed"]
        assert world.hub.violations == []
