"""Drives a case in this process, and plays the operator with each engine's own client."""

import json
import os
import subprocess
import sys
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb

from remediation_defs.delivery.apply import apply_approval
from remediation_defs.delivery.authorisation import authorise
from remediation_defs.delivery.record import load_delivery
from remediation_defs.delivery.settle import settle
from remediation_defs.impact.sync import sync_catalog
from remediation_defs.kinds import open_kind
from remediation_defs.kinds.erasure.intake import Intake
from remediation_defs.kinds.erasure.kind import create
from remediation_defs.model.home import Home
from remediation_defs.model.plan import Approval
from remediation_defs.model.settings import Settings
from remediation_defs.report.status import undecided
from resources.runtime import Runtime
from resources.services import Services
from resources.settings_file import save_settings
from tests.support.needs import needs_postgres
from tests.support.postgres import OWNER, SourceCluster, settings_for, source_cluster


@dataclass
class DuckDB:
    file: Path
    name = "duckdb"

    def sql(self, text):
        with duckdb.connect(self.file) as connection:
            return connection.execute(text).fetchall()

    def operate(self, text):
        with duckdb.connect(self.file) as connection:
            connection.execute(text)

    def output(self, *, owner):
        return {"type": "duckdb", "path": str(self.file), "schema": "analytics"}

    def settings(self):
        return {}


@dataclass
class Postgres:
    cluster: SourceCluster
    database: str
    name = "postgres"

    def sql(self, text):
        return self.cluster.run(self.database, text)

    def operate(self, text):
        place = ["-h", str(self.cluster.socket), "-U", OWNER, "-d", self.database]
        command = [needs_postgres() / "psql", "-X", "-q", *place]
        done = subprocess.run(command, input=text.encode(), capture_output=True)
        assert done.returncode == 0, done.stderr

    def output(self, *, owner):
        """The product gets a role that can only read."""
        return self.cluster.output(self.database, **({"user": OWNER} if owner else {}))

    def settings(self):
        return {"sandbox": settings_for("local")}


@contextmanager
def empty_warehouse(engine, folder):
    if engine == "duckdb":
        yield DuckDB(folder / "shop.duckdb")
    else:
        with source_cluster() as cluster:
            yield Postgres(cluster, cluster.create())


def profile(warehouse, *, owner=False) -> str:
    outputs = {"dev": warehouse.output(owner=owner)}
    return json.dumps({"shop": {"target": "dev", "outputs": outputs}})


def dbt(warehouse, project: Path, *command: str) -> None:
    folder = project.parent / "operator"
    folder.mkdir(exist_ok=True)
    (folder / "profiles.yml").write_text(profile(warehouse, owner=True))
    options = [f"--{name}={folder}" for name in ("profiles-dir", "target-path", "log-path")]
    program = Path(sys.executable).with_name("dbt")
    done = subprocess.run([program, *command, *options], cwd=project, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def make_services(home: Path, **sections) -> Services:
    settings = Settings(catalog={"backend": "embedded"}, **sections)
    save_settings(Home(home), settings)
    services = Services(Home(home), settings)
    sync_catalog(services)
    return services


def plan(services, migration_id):
    from remediation_defs.cli.jobs import run_plan

    with Runtime(services, open_kind) as runtime:
        run_plan(runtime, migration_id)
    return delivery_of(services, migration_id)


def receive(services, subject):
    return Intake(services, "").receive(subject)


def delivery_of(services, migration_id):
    return load_delivery(services, services.ledger.migrations.get(migration_id))


def approve(services, migration_id, *, decide=True):
    now = delivery_of(services, migration_id)
    decisions = {each.consumer.id: "handled" for each in undecided(now) if decide}
    approval = Approval(approver="privacy", plan_digest=now.plan.digest, decisions=decisions)
    with closing(create(services)) as kind:
        return apply_approval(services, kind, migration_id, approval)


def bound(services, migration_id) -> str:
    with closing(create(services)) as kind, authorise(services, kind, migration_id, None) as leave:
        return kind.bound_script(leave.delivery, "")


def gate(services, migration_id):
    with closing(create(services)) as kind:
        return settle(services, kind, migration_id)


def reasons(delivery) -> dict[str, str]:
    return {f.consumer.name: f.reason for f in delivery.plan.verification.findings}


def files_with(folder: Path, *secrets: str) -> list[str]:
    """In any letter case, as UTF-8, UTF-16 or hexadecimal."""
    forms = [s.lower().encode(e) for s in secrets for e in ("utf-8", "utf-16-le")]
    forms += [s.encode().hex().encode() for s in secrets]
    paths = (Path(root, name) for root, _, names in os.walk(folder) for name in names)
    contents = ((path, _read(path).lower()) for path in paths if path.is_file())
    return [str(p.relative_to(folder)) for p, data in contents if any(f in data for f in forms)]


def _read(path: Path) -> bytes:
    """Closing a database's file here would drop the locks that this process's SQLite holds."""
    return subprocess.check_output(["cat", path]) if ".db" in path.name else path.read_bytes()
