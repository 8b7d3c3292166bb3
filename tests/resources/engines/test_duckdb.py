import subprocess
import sys
from dataclasses import replace

import pytest

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.interface import SqlError, TimeLimit
from resources.engines.registry import open_warehouse
from tests.support.duckdb_files import duckdb_target

ORDERS = Relation("shop", "raw", "Orders")
SHOP = """
    create schema raw; create schema spare;
    create table raw."Orders" as select 1 as id, 'a' as note;
    create view raw.recent as select id from shop.raw."Orders";
"""
WRITER = """
import duckdb, os, sys
connection = duckdb.connect(sys.argv[1])
connection.execute("insert into raw.orders values (2, 'b')")
print("ready", flush=True)
sys.stdin.read()
os._exit(0)
"""


@pytest.fixture
def shop(tmp_path):
    return duckdb_target(tmp_path / "it's a project", SHOP)


def warehouse(*targets):
    return open_warehouse(targets, SandboxSettings())


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def test_the_warehouse_lists_tables_and_views_and_cannot_be_written(shop):
    assert warehouse(shop).tables() == {
        ORDERS: (Column("id", "INTEGER"), Column("note", "VARCHAR")),
        Relation("shop", "raw", "recent"): (Column("id", "INTEGER"),),
    }
    assert warehouse(shop).query("select note from raw.orders where id = $1", [1]) == [("a",)]
    with pytest.raises(SqlError, match="read-only"):
        warehouse(shop).query("delete from raw.orders")


def test_a_locked_warehouse_says_so_and_a_crashed_writers_log_is_read_untouched(shop, sandboxes):
    stamp = warehouse(shop).stamp()
    command = [sys.executable, "-c", WRITER, shop.folder / "shop.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        with pytest.raises(Failure, match="open for writing"):
            warehouse(shop).tables()
    before = contents(shop.folder)
    assert shop.folder / "shop.duckdb.wal" in before
    sandbox = sandboxes(shop)
    sandbox.load([ORDERS])
    assert sandbox.execute("select count(*) from raw.orders") == [(2,)]
    assert contents(shop.folder) == before
    assert warehouse(shop).stamp() != stamp


def test_a_warehouse_that_was_never_built_is_an_error_unless_that_is_expected(tmp_path, sandboxes):
    target = duckdb_target(tmp_path / "new", None)
    with pytest.raises(BadInput, match="dbt build"):
        warehouse(target).tables()
    assert warehouse(target).tables(missing_ok=True) == {}
    sandboxes(target).load([ORDERS])
    assert not list(target.folder.iterdir())


def test_a_file_that_is_no_database_is_bad_input(tmp_path):
    target = duckdb_target(tmp_path, None)
    (tmp_path / "shop.duckdb").write_text("not a database\n" * 999)
    with pytest.raises(BadInput, match="Cannot read the warehouse"):
        warehouse(target).tables()


def test_an_adapter_without_a_sandbox_is_named(shop, sandboxes):
    with pytest.raises(BadInput, match="no sandbox for the snowflake adapter"):
        sandboxes(replace(shop, adapter="snowflake"))


def test_views_and_files_arrive_as_tables_and_missing_relations_are_skipped(shop, sandboxes):
    (shop.folder / "rates.csv").write_text("code,rate\nEUR,2\n")
    recent, rates = Relation("shop", "raw", "recent"), Relation("shop", "files", "rates")
    lost = Relation("shop", "files", "lost")
    sandbox = sandboxes(shop)
    files = {rates: "'rates.csv'", lost: "'lost.csv'"}
    sandbox.load([recent, Relation("shop", "raw", "absent"), Relation("no", "such", "db")], files)
    assert set(sandbox.tables()) == {recent, rates}
    sandbox.execute(
        "insert into raw.recent select rate from files.rates; create table spare.t(a int)"
    )
    assert sandbox.execute("from raw.recent order by 1") == [(1,), (2,)]
    assert any("shop.files.lost could not be read" in note for note in sandbox.notes)


def test_macros_types_sequences_and_defaults_come_along(tmp_path, sandboxes):
    script = """
        create type mood as enum ('up', 'down'); create sequence ids start 5;
        create macro plus(x, y := 2) as x + y;
        create table parent(id int primary key); create table child(id int references parent(id));
        create table log(id int default nextval('ids'), m mood, twice int as (id * 2));
        create macro logged() as table from log;
        create table gone(a int); create view broken as from gone; drop table gone;
    """
    sandbox = sandboxes(duckdb_target(tmp_path / "p", script))
    log = Relation("shop", "main", "log")
    sandbox.load([log])
    sandbox.load([log, Relation("shop", "main", "broken")])
    sandbox.execute("insert into log(m) values ('up'::mood)")
    assert sandbox.execute("select plus(id), m from logged()") == [(7, "up")]
    assert set(sandbox.tables()) == {log}


def test_clones_are_independent_and_captures_outlive_them(shop, sandboxes, tmp_path):
    sandbox = sandboxes(shop)
    sandbox.load([ORDERS])
    before = sandbox.capture("from raw.orders")
    path = sandbox.profile(shop, tmp_path, ())["path"]
    sandbox.fork("after")
    sandbox.execute("update raw.orders set note = $1", ["b"])
    assert sandbox.profile(shop, tmp_path, ())["path"] == path
    assert sandbox.compare(before, sandbox.capture("from raw.orders")).columns == ("note",)
    sandbox.use("main")
    assert sandbox.compare(before, sandbox.capture("from raw.orders")).same
    sandbox.fork("after")
    assert sandbox.execute("select note from raw.orders") == [("a",)]
    with pytest.raises(Failure, match="no copy named"):
        sandbox.use("elsewhere")


def test_projects_share_an_attached_database(shop, sandboxes, tmp_path):
    attach = [{"path": str(shop.folder / "shop.duckdb"), "read_only": True}]
    script = "create schema raw; create table raw.orders as select 9 as id"
    finance = duckdb_target(tmp_path / "finance", script, "finance", attach=attach)
    sandbox = sandboxes(shop, finance)
    sandbox.load(warehouse(shop, finance).tables())
    assert sandbox.execute("select id from raw.orders") == [(1,)]
    sandbox.focus(finance)
    assert sandbox.execute("select a.id, b.id from raw.orders a, shop.raw.orders b") == [(9, 1)]


def test_one_file_under_two_names_is_read_under_both_and_noted(shop, sandboxes, tmp_path):
    attach = [{"path": str(shop.folder / "shop.duckdb"), "alias": "upstream"}]
    finance = duckdb_target(tmp_path / "finance", "", "finance", attach=attach)
    sandbox = sandboxes(shop, finance)
    sandbox.load([ORDERS, Relation("upstream", "raw", "orders")])
    assert sandbox.execute("select id from upstream.raw.orders") == [(1,)]
    assert any("one file under two names" in note for note in sandbox.notes)


def test_two_files_under_one_name_are_refused(shop, tmp_path):
    with pytest.raises(BadInput, match="both named shop"):
        warehouse(shop, duckdb_target(tmp_path / "other"))


def test_a_project_in_memory_gets_a_sandbox_that_lasts(shop, sandboxes):
    sandbox = sandboxes(replace(shop, database="memory", output={"type": "duckdb"}))
    sandbox.load([])
    sandbox.execute("create table t as select 1")
    sandbox.fork("next")
    assert list(sandbox.tables()) == [Relation("memory", "main", "t")]


def test_a_long_query_is_stopped_and_a_failed_script_leaves_no_transaction(shop, sandboxes):
    sandbox = sandboxes(shop, timeout_seconds=1)
    with pytest.raises(TimeLimit, match="timeout_seconds"):
        sandbox.capture("select sum(hash(i)) from range(10000000000000) t(i)")
    with pytest.raises(SqlError):
        sandbox.execute("begin; create table t(a int); select error('no'); commit")
    assert sandbox.tables() == {}


def test_closing_leaves_nothing(shop, sandboxes, tmp_path):
    sandbox = sandboxes(shop)
    sandbox.load([ORDERS])
    sandbox.capture("from raw.orders")
    sandbox.close()
    assert not list((tmp_path / "home" / "scratch").iterdir())
