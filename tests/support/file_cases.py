"""A small warehouse, and cases of code that reads it. `«old|new»` marks an expected edit."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from remediation_defs.model.consumer import Consumer
from remediation_defs.model.home import Home
from remediation_defs.model.relation import Relation
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.model.stages import Impact
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.context import AFTER, RepairContext
from remediation_defs.sql.schemas import Schemas
from resources.engines.ddl import apply_diff
from resources.engines.registry import open_sandbox, open_warehouse
from resources.services import Services
from tests.support.duckdb_files import duckdb_target
from tests.support.repos import git, make_repo

WAREHOUSE = """
create schema raw; create schema mart;
create table raw.orders (
    id int, user_id int, amount decimal(9, 2), status text, note text, created_at timestamp);
insert into raw.orders values
    (1, 10, 5.25, 'paid', null, '2024-01-01'), (2, 10, 7.75, 'paid', null, '2024-01-02'),
    (3, 11, 9.40, 'open', null, '2024-01-03'), (4, null, 1.10, 'paid', null, '2024-01-04');
create table raw.users as from (values (10, 'a'), (11, 'b')) t(user_id, name);
create table mart.totals (user_id int, total decimal(9, 2), day date);
create table mart.stg_orders as select id, user_id from raw.orders;
create table mart.fragile as select 1 as one;
"""
ORDERS = Relation("shop", "raw", "orders")
CHANGES = {
    "rename": {"renamed": {"user_id": "customer_id"}},
    "name": {"renamed": {"status": "name"}},
    "time": {"renamed": {"created_at": "placed_at"}},
    "empty": {"renamed": {"note": "remark"}},
    "swap": {"renamed": {"id": "user_id", "user_id": "id"}},
    "move": {"moved_to": "purchases"},
    "text": {"retyped": {"user_id": "VARCHAR"}},
    "widen": {"retyped": {"user_id": "BIGINT"}},
    "round": {"retyped": {"amount": "INTEGER"}},
    "drop": {"dropped": frozenset({"user_id"})},
}
_EDIT = re.compile(r"«([^|»]*)\|([^»]*)»")


@dataclass(frozen=True)
class Case:
    name: str
    files: dict[str, str]
    change: str = "rename"
    lineage: str = ""  # the DAG and the view that the catalog knows to read the table
    expected: tuple[str, ...] = ()  # name, verdict, reason and perhaps line

    @property
    def before(self):
        return {path: _EDIT.sub(r"\1", text) for path, text in self.files.items()}

    @property
    def after(self):
        return {path: _EDIT.sub(r"\2", text) for path, text in self.files.items()}

    def as_saved_on_windows(self):
        files = {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in self.files.items()}
        return replace(self, files=files)


def load_cases(path: Path) -> list[Case]:
    cases = []
    for section in re.split(r"(?m)^=== ", path.read_text(encoding="utf-8"))[1:]:
        head, *files = re.split(r"(?m)^--- ", section)
        name, *lines = head.splitlines()
        headers = [line.split(": ", 1) for line in lines]
        given = {key: value for key, value in headers if key != "expect"}
        expected = tuple(value for key, value in headers if key == "expect")
        texts = dict(file.split("\n", 1) for file in files)
        cases.append(Case(name, texts, expected=expected, **given))
    return cases


class Shop:
    """One sandbox for each kind of change, made on first use."""

    def __init__(self, folder: Path):
        self.home, self._target = Home(folder / "home"), duckdb_target(folder / "dbt", WAREHOUSE)
        self._tables = open_warehouse([self._target], Settings().sandbox).tables()
        self._scenes, self._sandboxes = {}, []

    def context(self, change: str) -> RepairContext:
        if change not in self._scenes:
            diff = TableDiff(ORDERS, self._tables[ORDERS], **CHANGES[change])
            sandbox = open_sandbox([self._target], self.home, Settings().sandbox)
            self._sandboxes.append(sandbox)
            sandbox.load(list(self._tables))
            sandbox.fork(AFTER)
            apply_diff(sandbox, diff)
            schemas = Schemas("duckdb", "shop", ("main",), self._tables, {ORDERS: diff})
            models = {
                Relation("shop", "mart", n): f"model.shop.{n}" for n in ("stg_orders", "fragile")
            }
            held = frozenset({Relation("shop", "mart", "fragile")})
            self._scenes[change] = RepairContext(
                schemas, models, held, 0.0, lambda relations: sandbox
            )
        return self._scenes[change]

    def inputs(
        self, folder: Path, case: Case, files=None
    ) -> tuple[Services, Impact, RepairContext]:
        make_repo(folder, files or case.before)
        folders = {"airflow": ("dags",), "lookml": ("looker",), "sql": ("reports",)}
        repository = RepositorySettings(name="code", location=str(folder), **folders)
        urns = (
            f"urn:li:dataJob:(urn:li:dataFlow:(airflow,{case.lineage},prod),push)",
            f"urn:li:dataset:(urn:li:dataPlatform:looker,shop.view.{case.lineage},PROD)",
        )
        known = [Consumer(id=urn, name=case.lineage, kind="dataset", urns=(urn,)) for urn in urns]
        impact = Impact(
            roots=("urn:li:dataset:(urn:li:dataPlatform:duckdb,shop.raw.orders,PROD)",),
            consumers=tuple(known) if case.lineage else (),
            commits={"code": git(folder, "rev-parse", "HEAD")},
        )
        services = Services(self.home, Settings(repositories=(repository,)))
        return services, impact, self.context(case.change)

    def close(self):
        for sandbox in self._sandboxes:
            sandbox.close()
