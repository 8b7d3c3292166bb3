from dataclasses import replace

import pytest

from remediation_defs.model.errors import Failure
from remediation_defs.model.home import Home
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.interface import SqlError, TimeLimit
from resources.engines.registry import open_sandbox, open_warehouse
from tests.support.postgres import OWNER, settings_for, source_cluster

pytestmark = pytest.mark.slow

SHOP = r"""
    create schema raw; create schema spare; create extension citext;
    create type raw.mood as enum ('up', 'it''s down');
    create domain raw.cents as int check (value >= 0);
    create type raw.place as (city text, m raw.mood);
    create function raw.twice(n int) returns int language sql as 'select n * 2';
    create table raw."Orders" (id serial primary key, "Note" varchar(20) default 'none',
        note citext,
        m raw.mood, price raw.cents, ratio float8, at timestamptz, p raw.place, tags text[],
        double_id int generated always as (id * 2) stored);
    insert into raw."Orders" ("Note", note, m, price, ratio, at, p, tags) values
        (E'a\tb\\\n"é,', '', 'it''s down', 5, 0.1::float8 + 0.2, now(), ('x', 'up'), '{a,"b c"}'),
        (null, null, null, null, 'NaN', 'infinity', null, null);
    create table raw.orders as select 9 as id;
    create view raw.recent as select id from raw."Orders";
    create table raw.secret as select 1 as id; revoke all on raw.secret from reader;
    create table raw.customers as select i as id from generate_series(1, 3000) i;
    create table raw.sales (id int primary key, customer_id int);
    insert into raw.sales select i, i * 7 % 3000 + 1 from generate_series(1, 6000) i;
    create table raw.lines (n int, sale int references raw.sales);
    insert into raw.lines select i, i % 6000 + 1 from generate_series(1, 12000) i;
"""
ORDERS = Relation("Shop", "raw", "Orders")


def raw(*names):
    return [Relation("Shop", "raw", name) for name in names]


@pytest.fixture(scope="module")
def source():
    with source_cluster() as cluster:
        cluster.create(SHOP, "Shop")
        cluster.create("create table ledger as select 1 as id", "finance")
        yield cluster


@pytest.fixture(scope="module")
def started(source, tmp_path_factory):
    settings = settings_for("local", sample_rows=500)
    targets = [source.target("Shop"), source.target("finance")]
    sandbox = open_sandbox(targets, Home(tmp_path_factory.mktemp("home")), settings)
    sandbox.load([*raw("Orders", "recent", "absent"), Relation("finance", "public", "ledger")])
    yield sandbox
    sandbox.close()


@pytest.fixture
def sandbox(started, source):
    started.focus(source.target("Shop"))
    started.use("main")
    started.fork("test")
    return started


def test_the_warehouse_keeps_letter_case_and_binds_parameters(source):
    warehouse = open_warehouse([source.target("Shop"), source.target("finance")], SandboxSettings())
    tables = warehouse.tables()
    assert tables[Relation("Shop", "raw", "orders")] == (Column("id", "integer"),)
    assert tables[ORDERS][1:3] == (
        Column("Note", "character varying(20)"),
        Column("note", "citext"),
    )
    assert warehouse.query("select $2, '$1 100%', $1 % 2", [7, "it's"]) == [("it's", "$1 100%", 1)]
    assert warehouse.query("select id from ledger", database="finance") == [(1,)]


def test_the_warehouse_is_read_only_and_timed_even_for_its_owner(source):
    target = replace(source.target("Shop"), output=source.output("Shop", user=OWNER))
    warehouse = open_warehouse([target], SandboxSettings(timeout_seconds=1))
    with pytest.raises(SqlError, match="read-only"):
        warehouse.query("delete from raw.orders")
    with pytest.raises(TimeLimit):
        warehouse.query("select pg_sleep(30)")


def test_the_environment_can_name_a_role_that_only_reads(source, monkeypatch):
    target = replace(source.target("Shop"), output=source.output("Shop", user=OWNER))
    monkeypatch.setenv("REMEDIATION_POSTGRES_USER", "reader")
    assert open_warehouse([target], SandboxSettings()).query("select user") == [("reader",)]


def test_a_failed_connection_keeps_the_password_to_itself(source):
    output = source.output("Shop", user="nobody") | {"password": "hunter2"}
    warehouse = open_warehouse([replace(source.target("Shop"), output=output)], SandboxSettings())
    with pytest.raises(Failure, match="Cannot connect to the warehouse Shop") as caught:
        warehouse.tables()
    assert "hunter2" not in str(caught.value)


def test_rows_types_defaults_extensions_and_functions_are_copied(sandbox, source):
    everything = 'select t::text from raw."Orders" t order by id'
    assert sandbox.execute(everything) == source.run("Shop", everything)
    tables = open_warehouse([source.target("Shop")], SandboxSettings()).tables()
    assert {r: c for r, c in sandbox.tables().items() if r.database == "Shop"} == {
        relation: tables[relation] for relation in raw("Orders", "recent")
    }
    insert = """insert into raw."Orders" (note) values ('A') returning "Note", note = 'a'"""
    assert sandbox.execute(insert) == [("none", True)]
    assert sandbox.execute("create table spare.t(); select raw.twice(2)") == [(4,)]


def test_a_table_that_cannot_be_read_arrives_empty_with_a_note(sandbox):
    sandbox.load(raw("secret", "orders"))
    assert sandbox.execute("select id from raw.secret union all table raw.orders") == [(9,)]
    assert any("Shop.raw.secret could not be read" in note for note in sandbox.notes)


def test_a_sample_is_repeatable_and_keeps_declared_and_guessed_joins_whole(sandbox):
    tables = raw("customers", "sales", "lines")
    sandbox.load(tables)
    first = sandbox.capture("table raw.lines")
    joined = "raw.lines join raw.sales s on s.id = sale join raw.customers c on c.id = customer_id"
    assert 250 < first.rows < 1000
    assert sandbox.execute(f"select count(*) from {joined}") == [(first.rows,)]
    assert sandbox.sampled == set(tables)
    assert f"Shop.raw.lines was sampled: {first.rows} of 12,000 rows." in sandbox.notes
    sandbox.load(tables)
    assert sandbox.compare(first, sandbox.capture("table raw.lines")).same


def test_sampling_can_be_turned_off(source, sandboxes):
    sandbox = sandboxes(source.target("Shop"), **settings_for("local", sample_rows=0).model_dump())
    sandbox.load(raw("lines"))
    assert sandbox.execute("select count(*) from raw.lines") == [(12000,)]
    assert sandbox.notes[-1] == "No table was sampled."


def test_every_clone_has_the_warehouses_database_names(sandbox, source):
    before = sandbox.capture('table "Shop".raw."Orders"')
    sandbox.execute('update raw."Orders" set price = $1 where id = 1', [8])
    found = sandbox.compare(before, sandbox.capture('table "Shop".raw."Orders"'))
    assert (found.lost, found.columns, found.largest) == (1, ("price",), 3)
    sandbox.use("main")
    assert sandbox.compare(before, sandbox.capture('table "Shop".raw."Orders"')).same
    sandbox.focus(source.target("finance"))
    assert sandbox.execute("table finance.public.ledger") == [(1,)]


def test_a_query_is_described_without_running(sandbox):
    query = 'select (1 / (id - id))::numeric(12,2) as a, price as a from raw."Orders"; -- end'
    assert sandbox.describe(query) == (Column("a", "numeric(12,2)"), Column("a", "raw.cents"))
    with pytest.raises(SqlError, match="division by zero"):
        sandbox.capture(query)
    assert sandbox.capture("select row(1, 2), null::int where false").all_null == {0, 1}


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("1.50", "1.5::float8", True),
        ("1.50", "1.5", True),
        ("100.0", "100::smallint", True),
        ("'NaN'::numeric", "'NaN'::float8", True),
        ("1234567890123456.78", "1234567890123456.78::float8", False),
        ("1234567890123.40", "1234567890123.4::float8", True),
        ("0.1::float8 + 0.2", "0.3::float8", True),
        ("'a'::varchar(3)", "'a'::text", True),
        ("null::int", "null::text", True),
        ("date '2024-01-01'", "timestamp '2024-01-01'", True),
        ("repeat(E'x\\r\\n', 1000000)", "repeat(E'x\\r\\n', 1000000)", True),
        ("'1'", "1", False),
        ("'1'", "1.0::numeric(1)", False),
        ("''", "null", False),
        ("'A'::citext", "'a'::citext", False),
        ("1e40 + 1", "1e40", False),
        ("array[1]", "array['1']", False),
        ("""'{"a": 1}'::json""", """'{"b": 1}'::json""", False),
    ],
)
def test_values_compare_as_they_do_on_duckdb(started, source, first, second, same):
    started.focus(source.target("Shop"))
    captures = [started.capture(f"select {value}") for value in (first, second)]
    assert [capture.rows for capture in captures] == [1, 1]
    assert started.compare(*captures).same is same


@pytest.mark.parametrize(
    "statement",
    [
        "copy (select 1) to program 'true'",
        "copy (select 1) to '{}/out.csv'",
        "select pg_read_file('postgresql.conf')",
        "create extension dblink",
    ],
)
def test_the_sandbox_role_reaches_no_program_or_file(sandbox, statement, tmp_path):
    with pytest.raises(SqlError, match=r"permission denied|must be superuser"):
        sandbox.execute(statement.format(tmp_path))
