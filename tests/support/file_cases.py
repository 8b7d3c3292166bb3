"""A small warehouse, and cases of code that reads it. `«old|new»` marks an expected edit."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from remediation_defs.consumers.registry import open_sources
from remediation_defs.model.change import NewColumn
from remediation_defs.model.consumer import Consumer, Proof, Verdict
from remediation_defs.model.home import Home
from remediation_defs.model.relation import Relation
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.model.stages import Impact
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.context import RepairContext
from remediation_defs.repair.draft import Repair
from remediation_defs.repair.loop import RepairLoop
from remediation_defs.repair.reasons import Reason
from remediation_defs.repair.source import ConsumerSource, Discovered
from remediation_defs.sql.schemas import Schemas
from resources.engines.clone import Clone
from resources.engines.ddl import apply_diff
from resources.engines.interface import Warehouse
from resources.engines.registry import open_sandbox, open_warehouse
from resources.engines.structure import read_keys
from resources.services import Services
from tests.support.duckdb_files import duckdb_target
from tests.support.repos import commit, git, make_repo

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
create table raw.visits (id int primary key, user_id int, hits int, day date);
create unique index one_each on raw.visits (user_id);
insert into raw.visits values (1, 10, 1, '2024-01-01'), (2, 11, 1, '2024-01-02');
create table mart.fragile as select 1 as one;
"""
ORDERS = Relation("shop", "raw", "orders")
CHANGES = {
    "rename": {"renamed": {"user_id": "customer_id"}},
    "name": {"renamed": {"status": "name"}},
    "keyword": {"renamed": {"user_id": "order"}},
    "percent": {
        "dropped": frozenset({"status"}),
        "added": (NewColumn(name="label", type="VARCHAR", using="status"),),
        "restored": {"status": "case when label like 'p%' then 'paid' else label end"},
    },
    "time": {"renamed": {"created_at": "placed_at"}},
    "empty": {"renamed": {"note": "remark"}},
    "swap": {"renamed": {"id": "user_id", "user_id": "id"}},
    "move": {"moved_to": "purchases"},
    "text": {"retyped": {"user_id": "VARCHAR"}},
    "widen": {"retyped": {"user_id": "BIGINT"}},
    "round": {"retyped": {"amount": "INTEGER"}},
    "float": {"retyped": {"amount": "DOUBLE"}},
    "decimal": {"retyped": {"user_id": "DECIMAL(12,0)"}},
    "visits": {"renamed": {"user_id": "customer_id"}},
    "day": {"retyped": {"day": "TIMESTAMP"}},
    "scale": {"retyped": {"amount": "DECIMAL(12,4)"}},
    "drop": {"dropped": frozenset({"user_id"})},
    "cents": {
        "dropped": frozenset({"amount"}),
        "added": (NewColumn(name="cents", type="BIGINT", using="amount * 100"),),
        "restored": {"amount": "cast(cents / 100.0 as decimal(9,2))"},
    },
    "flag": {
        "dropped": frozenset({"status"}),
        "added": (NewColumn(name="is_paid", type="BOOLEAN", using="status = 'paid'"),),
        "restored": {"status": "case when is_paid then 'paid' else 'open' end"},
    },
}
TABLES = dict.fromkeys(("visits", "day"), Relation("shop", "raw", "visits"))  # or else ORDERS
_EDIT = re.compile(r"«([^|»]*)\|([^»]*)»")


@dataclass(frozen=True)
class Case:
    name: str
    files: dict[str, str]
    change: str = "rename"
    lineage: str = ""  # the DAG and the view that the catalog knows to read the table
    settings: str = "{}"  # of the repository, as YAML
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


def check_case(shop, folder, case):
    repairs = shop.repair(folder, case)
    found = {finding.consumer.name: finding for finding in repairs.findings}
    told = [(name, f.reason, f.detail, f.line) for name, f in found.items()]
    assert set(found) == {line.split()[0] for line in case.expected}, told
    for name, *expected in map(str.split, case.expected):
        finding = found[name]
        assert [finding.verdict, finding.reason, str(finding.line)][: len(expected)] == expected, (
            told
        )
        assert bool(finding.next_step) == (finding.verdict is Verdict.HELD)
        assert finding.verdict is not Verdict.REPAIRED or Proof.BUILDS in finding.proofs
    assert case.before | {patch.path: patch.after for patch in repairs.patches} == case.after
    assert {patch.path for patch in repairs.patches} <= set(repairs.files_read.get("code", ()))


class Models(ConsumerSource):
    """Takes dbt's place: one model survives the change, and one is held."""

    def discover(self, upstream):
        names = ("stg_orders", "fragile")
        yield [Discovered(f"model.shop.{n}", n, builds=Relation("shop", "mart", n)) for n in names]

    def candidates(self, consumer, upstream, rejected):
        held = Repair.held(Reason.NO_SAFE_EDIT, "")
        yield held if consumer.name == "fragile" else Repair(Reason.NOT_USED)

    def report(self, draft, earlier):
        return earlier


@dataclass(frozen=True)
class ChangedShop:
    known: Schemas
    today: Clone
    changed: Clone
    stored: Warehouse | None = None

    def keys(self, relation):
        return read_keys(self.stored, self.known.dialect, relation)

    def schemas(self, upstream):
        return self.known

    def clones(self, relations, upstream):
        return self.today, self.changed


def loop_over(context: RepairContext) -> RepairLoop:
    sources = [Models(), *open_sources(context)]
    return RepairLoop(sources, context.warehouse.known.diffs, lambda message: None)


class Shop:
    """One sandbox for each kind of change, made on first use."""

    def __init__(self, folder: Path, target=None, settings=None):
        self.home = Home(folder / "home")
        self._target = target or duckdb_target(folder / "dbt", WAREHOUSE)
        self._settings = settings or Settings().sandbox
        self._stored = open_warehouse([self._target], self._settings)
        self._tables = self._stored.tables()
        self._warehouses = {}

    def warehouse(self, change: str) -> ChangedShop:
        if change not in self._warehouses:
            table = TABLES.get(change, ORDERS)
            diff = TableDiff(table, self._tables[table], **CHANGES[change])
            today = Clone(open_sandbox([self._target], self.home, self._settings))
            today.load(list(self._tables))
            changed = today.fork("after")
            apply_diff(changed, diff)
            path = (today.engine.rules.default_schema,)
            schemas = Schemas(today.dialect, "shop", path, self._tables, {table: diff})
            self._warehouses[change] = ChangedShop(schemas, today, changed, self._stored)
        return self._warehouses[change]

    def repair(self, folder: Path, case: Case, files=None):
        return loop_over(self.context(folder, case, files)).verify()

    def repair_later(self, folder: Path, case: Case, later):
        """Plans again after a commit of these files."""
        context = self.context(folder, case)
        pins = {"reference": context.impact.commits, "commits": {"code": commit(folder, later)}}
        return loop_over(replace(context, impact=context.impact.model_copy(update=pins))).verify()

    def context(self, folder: Path, case: Case, files=None) -> RepairContext:
        make_repo(folder, files or case.before)
        folders = {"airflow": ("dags",), "lookml": ("looker",), "sql": ("reports",)}
        used = {path.partition("/")[0] for path in case.files}
        folders |= {tool: (tool,) for tool in ("python", "superset") if tool in used}
        settings = yaml.safe_load(case.settings)
        repository = RepositorySettings(name="code", location=str(folder), **folders, **settings)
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
        return RepairContext(services, impact, 0.0, self.warehouse(case.change))

    def close(self):
        for warehouse in self._warehouses.values():
            warehouse.today.sandbox.close()
