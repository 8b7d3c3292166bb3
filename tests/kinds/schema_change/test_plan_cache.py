"""Planning again reuses the last proofs only if nothing that they rest on can have changed."""

import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from remediation_defs.delivery.migrations import open_migration
from remediation_defs.kinds.schema_change import planner
from remediation_defs.kinds.schema_change.kind import create
from remediation_defs.kinds.schema_change.plan_cache import PlanCache
from remediation_defs.model.change import Change, SchemaChange
from remediation_defs.model.consumer import Consumer, Finding
from remediation_defs.model.settings.repositories import DbtSettings
from remediation_defs.model.settings.sandbox import SandboxSettings
from remediation_defs.model.stages import Impact, Verification
from resources.services import Services
from tests.support.repos import commit, git
from tests.support.synced_shop import FILES, RAW, make_project, run_sql, services_for

RENAME = SchemaChange(
    changes=(Change(action="rename", relation="raw.orders", column="user_id", to="buyer_id"),)
)
PACKAGE = "dbt_packages/tools/macros/one.sql"


@dataclass
class Shop:
    folder: Path
    warehouse: Path
    services: Services
    request: SchemaChange = RENAME
    fingerprint: str = ""

    @classmethod
    def create(cls, parent, files=None, sql=""):
        warehouse = parent / "shop.duckdb"
        run_sql(warehouse, RAW + sql)
        files = {**FILES, ".gitignore": "dbt_packages/\n*.csv\n", **(files or {})}
        repository = make_project(parent / "shop", warehouse, files)
        return cls(parent / "shop", warehouse, services_for(parent / "home", repository))

    def configure(self, **sections):
        settings = self.services.settings.model_copy(update=sections)
        self.services = replace(self.services, settings=settings)

    def worked(self, work=Verification, stamped=True):
        """Whether the cache had the work done."""
        commits, calls = {"shop": git(self.folder, "rev-parse", "HEAD")}, []
        impact = Impact(commits=commits, fingerprint=self.fingerprint)
        cache = PlanCache(self.services, self.request, impact, lambda: stamped)
        cache.through(Verification, lambda: calls.append(1) or work())
        return bool(calls)

    def plan(self):
        """The verification, and whether it took a sandbox."""
        said = []
        services = replace(self.services, progress=said.append)
        with closing(create(services)) as kind:
            migration = open_migration(services, kind.resolve(RENAME.model_dump(mode="json")))
            impact = kind.impact(migration)
            verification = kind.verify(migration, impact, kind.prepare(migration, impact))
        return verification, any("sandbox" in line for line in said)


@pytest.fixture
def shop(tmp_path, monkeypatch):
    files = {"dbt_packages/tools/dbt_project.yml": "name: tools\n", PACKAGE: "{# one #}"}
    shop = Shop.create(tmp_path, files)
    (repository,) = shop.services.settings.repositories
    monkeypatch.setenv("REGION", "north")
    dbt = (DbtSettings(env=("REGION",)),)
    shop.configure(repositories=(repository.model_copy(update={"dbt": dbt}),))
    return shop


def _another_row(shop):
    run_sql(shop.warehouse, "update raw.orders set user_id = 9 where id = 1")


CHANGES = {
    "row": lambda shop, _: _another_row(shop),
    "commit": lambda shop, _: commit(shop.folder, {"models/new.sql": "select 1"}),
    "package": lambda shop, _: (shop.folder / PACKAGE).write_text("{# two #}"),
    "setting": lambda shop, _: shop.configure(sandbox=SandboxSettings(memory_mb=512)),
    "variable": lambda _, patch: patch.setenv("REGION", "south"),
    "request": lambda shop, _: setattr(shop, "request", RENAME.model_copy(update={"tolerance": 1})),
    "lineage": lambda shop, _: setattr(shop, "fingerprint", "other"),
    "hour": lambda _, patch: patch.setattr(time, "time", lambda now=time.time: now() + 3601),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_means_that_the_work_is_done_again(shop, monkeypatch, change):
    assert [shop.worked(), shop.worked()] == [True, False]
    CHANGES[change](shop, monkeypatch)
    assert [shop.worked(), shop.worked()] == [True, False]


def test_a_write_during_the_work_leaves_nothing_kept(shop):
    shop.worked(lambda: _another_row(shop) or Verification())
    assert not list(shop.services.home.cache.glob("plans/*"))


def test_a_failed_build_is_tried_again(shop):
    consumer = Consumer(id="model.shop.totals", name="totals", kind="model")
    finding = Finding(consumer=consumer, verdict="held", reason="build_fails")
    shop.worked(lambda: Verification(findings=(finding,)))
    assert shop.worked()


@pytest.mark.parametrize(
    "output",
    [
        "{type: duckdb, path: 'md:shop'}",
        "{type: postgres, host: db.example.com, port: 1, user: u, pass: p, dbname: d, schema: s}",
    ],
)
def test_a_warehouse_without_a_stamp_is_never_cached(shop, output):
    commit(shop.folder, {"profiles.yml": f"shop:\n  target: dev\n  outputs:\n    dev: {output}\n"})
    assert [shop.worked(), shop.worked()] == [True, True]


@pytest.mark.slow
def test_a_second_plan_needs_no_sandbox_but_recalls_playbooks_afresh(tmp_path, monkeypatch):
    shop = Shop.create(tmp_path)
    first, built = shop.plan()
    assert built and first.patches
    assert shop.plan() == (first, False)
    monkeypatch.setattr(planner, "recall", lambda *_: ("A new playbook.",))
    assert shop.plan()[0].notes == (*first.notes, "A new playbook.")


_JOINED = "select user_id from {{{{ source('raw', 'orders') }}}} join {} using (id)"
_SOURCE = "sources:\n  - name: more\n    schema: raw\n    tables: [{{name: extra{}}}]\n"
_EXTRA = {"models/joined.sql": _JOINED.format("{{ source('more', 'extra') }}")}
UNSEEN = {
    "a view over a file": (
        {**_EXTRA, "models/more.yml": _SOURCE.format("")},
        "create view raw.extra as from 'FOLDER/extra.csv'",
    ),
    "a file source": (
        {**_EXTRA, "models/more.yml": _SOURCE.format(", meta: {external_location: extra.csv}")},
        "",
    ),
    "SQL that reads a file": ({"models/joined.sql": _JOINED.format("read_csv('extra.csv')")}, ""),
    "a Python model": (
        {
            "models/extra.py": "def model(dbt, session):\n    return session.sql('select 1 id')\n",
            "models/joined.sql": _JOINED.format("{{ ref('extra') }}"),
        },
        "",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", UNSEEN)
def test_rows_that_the_stamp_cannot_see_are_never_cached(tmp_path, case):
    files, sql = UNSEEN[case]
    (tmp_path / "extra.csv").write_text("id\n1\n")
    shop = Shop.create(
        tmp_path, {**files, "extra.csv": "id\n1\n"}, sql.replace("FOLDER", str(tmp_path))
    )
    verification, _ = shop.plan()
    assert {f.consumer.name: f.verdict for f in verification.findings}["joined"] == "repaired"
    assert not any(finding.verdict == "held" for finding in verification.findings)
    assert not list(shop.services.home.cache.glob("plans/*"))
