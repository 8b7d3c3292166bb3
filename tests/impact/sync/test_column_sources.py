"""Which columns a query reads. DuckDB judges: without a column that matters, its rows change."""

import duckdb
import pytest

from remediation_defs.impact.column_sources import trace_query
from remediation_defs.model.relation import Relation

TABLES = {"orders": ("id", "User_Id", "amount"), "users": ("user_id", "name"), "unlisted": ()}
ROWS = """
create table orders (id int, User_Id int, amount int);
insert into orders values (1, 7, 10), (1, 8, 10), (3, 8, 5), (4, null, 2);
create table users as from (values (7, 'Ann'), (9, 'Bo')) users (user_id, name);
"""
COLUMN = (Relation("shop", "main", "orders"), "user_id")
STAR = "with o as (select * from orders) "
# A query, and the outputs that orders.user_id feeds. None if it does not matter at all.
CASES = [
    ("select * from orders", {"user_id"}),
    ('select "USER_ID" as Buyer from shop.main.orders;', {"buyer"}),
    ("(select main.orders.user_id + 1 as next, id from main.orders)", {"next"}),
    (STAR + "select id from o", None),
    (STAR + ", p as (select o.* from o) select user_id as u, u + 1 as v from p", {"u", "v"}),
    (STAR + "select id from o where user_id > 7", set()),
    (STAR + "select name from o join users using (user_id)", set()),
    (STAR + "select name from o natural join users", set()),
    (STAR + "select u.user_id from o join users u on u.user_id = o.id + 6", None),
    (STAR + "select sum(amount) as total from o group by user_id", set()),
    (STAR + "select id from o order by user_id desc nulls last, id limit 1", set()),
    (STAR + "select id from o qualify count(*) over (partition by user_id) = 1", set()),
    (STAR + "select count(*) as n from o", None),
    ("with orders as (select * from users) select user_id from orders", None),
    ("with o (a, b, c) as (select * from orders) select b from o", {"b"}),
    ("select id from (select distinct * from orders)", set()),
    ("select id from (select * from orders union select * from orders)", set()),
    ("select id from (select * from orders union all select * from orders)", None),
    ("select 1 as a, 2 as b union all select id, user_id from orders", {"b"}),
    ("select 1 as a, 2 as b union all by name select user_id as a, id as c from orders", {"a"}),
    ("select id from orders union all by name select user_id from orders", {"user_id"}),
    (
        "select name from users u where exists (select * from orders where user_id = u.user_id)",
        set(),
    ),
    ("select name from users where exists (select * from orders)", None),
    ("select id from orders o where exists (from users u where u.user_id = o.user_id)", set()),
    ("select (select max(user_id) from orders) as top from users", {"top"}),
    ("select * exclude (user_id) from orders", set()),
    ("select * rename (user_id as buyer) from orders", {"buyer"}),
    ("select * replace (user_id as amount) from orders", {"user_id", "amount"}),
    ("select to_json(o) as document from orders o", {"document"}),
    (STAR + "select id, md5(o::text) as digest from o", {"digest"}),
    ("select id from orders o where o::text like '%7%'", set()),
    ("select (select o::text) as line from orders o", {"line"}),
    ("select to_json(u) as document from orders o, users u", None),
    ("select (select max(name) || o.user_id from users) as label from orders o", {"label"}),
    ("select (select (select user_id + 1)) as next from orders", {"next"}),
    ("select count(*) as n from orders", None),
    (
        "from (select id, user_id from orders) pivot (count(*) for user_id in (7 as a, 8 as b))",
        {"a", "b"},
    ),
    ("from orders pivot (sum(amount) as total for user_id in (7 as a))", {"a_total"}),
    ("from orders pivot (max(user_id) for amount in (10 as ten))", {"ten"}),
    ("select ten from orders pivot (max(id) for amount in (10 as ten))", set()),
    ("select 'user_id' as user_id from orders -- user_id", None),
    ("select n from orders, unnest([user_id]) t (n)", {"n"}),
    ("select list_transform([1], lambda user_id: user_id + id) as l from orders", None),
    (
        "with recursive r as (select user_id as n from orders"
        " union all select n + 1 from r where n < 9) from r",
        {"n"},
    ),
]


def lookup(parts):
    name = parts[-1]
    return (Relation("shop", "main", name), TABLES[name]) if name in TABLES else None


@pytest.fixture(scope="module")
def engine():
    with duckdb.connect() as connection:
        yield connection.execute(f"attach ':memory:' as shop; use shop; {ROWS}")


def matters(engine, sql):
    """Whether the result differs with the column gone, or with other values in it."""
    results = []
    for change in ("select 1", "update orders set user_id = 1", "alter table orders drop user_id"):
        engine.execute(f"begin; {change}")
        try:
            results.append(sorted(map(repr, engine.execute(sql).fetchall())))
        except duckdb.Error:
            results.append(None)
        engine.execute("rollback")
    assert results[0] is not None
    return results[1:] != results[:1] * 2


@pytest.mark.parametrize(("sql", "fed"), CASES)
def test_a_column_is_found_exactly_where_it_matters(engine, sql, fed):
    lineage = trace_query(sql, "duckdb", lookup)
    outputs = {name for name, sources in lineage.outputs.items() if COLUMN in sources}
    assert lineage.bound
    assert outputs == (fed or set())
    assert bool(outputs or COLUMN in lineage.uses) == (fed is not None) == matters(engine, sql)


@pytest.mark.parametrize(
    "sql",
    [
        STAR + "select gone from o",
        "select columns('user.*') from orders",
        "select * from orders, unlisted",
        "select * from (pivot orders on user_id using sum(amount))",
        "select * from orders, read_csv('more.csv')",
    ],
)
def test_what_cannot_be_bound_has_tables_but_no_columns(sql):
    lineage = trace_query(sql, "duckdb", lookup)
    assert COLUMN[0] in lineage.tables
    assert not (lineage.bound or lineage.outputs or lineage.uses)


@pytest.mark.parametrize("sql", ["", "select (", "select 1; select 2", "drop table orders"])
def test_what_is_not_one_query_is_not_bound(sql):
    assert not trace_query(sql, "duckdb", lookup).bound


@pytest.mark.parametrize(
    ("dialect", "sql", "column"),
    [
        ("postgres", 'select "User_Id" as buyer from ORDERS', "User_Id"),
        ("snowflake", "select USER_ID as buyer from SHOP.MAIN.ORDERS", "user_id"),
        ("bigquery", "select user_id as buyer from `shop.main.orders`", "user_id"),
        ("databricks", "select `user_id` as buyer from `shop`.`main`.`orders`", "user_id"),
    ],
)
def test_names_are_read_as_each_engine_reads_them(dialect, sql, column):
    assert trace_query(sql, dialect, lookup).outputs == {"buyer": {(COLUMN[0], column)}}


@pytest.mark.parametrize(
    ("dialect", "row"), [("postgres", "row_to_json(o.*)"), ("snowflake", "hash(*)")]
)
def test_a_star_in_a_function_feeds_its_output(dialect, row):
    outputs = trace_query(f"select {row} as whole from orders o", dialect, lookup).outputs
    assert {column.lower() for _, column in outputs["whole"]} == {"id", "user_id", "amount"}
