"""What fails or loses rows once a column may be NULL."""

import pytest

from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.search import refusal_for
from remediation_defs.sql.bind import bind
from remediation_defs.sql.null_failures import null_in_result
from remediation_defs.sql.schemas import Schemas

TABLE, LOG, OTHER = (Relation("db", "public", name) for name in ("t", "log", "other"))
COLUMNS = (Column("id", "integer"), Column("k", "text"))
SCHEMAS = Schemas(
    "postgres",
    "db",
    ("public",),
    dict.fromkeys((TABLE, LOG, OTHER), COLUMNS),
    {TABLE: TableDiff(TABLE, COLUMNS, nullable=frozenset({"k"}))},
)
MERGE = "merge into {} o using t on o.{key} = t.{key} when "


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("insert into log (id, k) select id, k from t", "NULL to log"),
        ("insert into log select * from t", "NULL to log"),
        ("insert into log select 1, 'a' union all select id, upper(k) from t", "NULL to log"),
        ("insert into other (id) select length(k) from t", "NULL to other"),
        (
            "with c as (select k || '!' as x from t) insert into log select 1, x from c",
            "NULL to log",
        ),
        ("update log s set k = t.k from t where t.id = s.id", "NULL to log"),
        ("insert into made_here select id, k from t", "NULL to made_here"),
        ("create table made_here as select id, k from t", "NULL to made_here"),
        ("select k into made_here from t", "NULL to made_here"),
        (MERGE.format("log", key="id") + "matched then update set k = t.k", "NULL to log"),
        (MERGE.format("log", key="id") + "not matched then insert values (1, t.k)", "NULL to log"),
        (MERGE.format("other", key="k") + "not matched then insert values (1, t.k)", "MERGE"),
        ("alter table t add primary key (k)", "constraint"),
        ("select jsonb_object_agg(k, id) from t", "a key"),
        ("select json_object_agg(lower(k), id) from t", "a key"),
        ("select json_build_object('a', 1, k, id) from t", "a key"),
        ("select format('select * from %I', k) from t", "format()"),
        ("select id, unnest(string_to_array(k, ',')) from t", "expands"),
        ("select id from t, regexp_split_to_table(k, ',') as part", "lose those rows"),
        ("select 1 where not ('a' in (select k from t))", "match no row"),
        ("select 1 where not (1 = 2 or 'a' in (select k from t))", "match no row"),
        ("select 1 where ('a' in (select k from t)) is false", "match no row"),
        ("select 1 where 'a' <> all (select k from t)", "match no row"),
        ("select 1 where not ('a' = any (select k from t))", "match no row"),
        ("select 1 where 'a' <> all (array(select k from t))", "its array"),
        ("select reports.count_tags(k) from t", "count_tags()"),
        ("select k::public.email from t", "public.email"),
        ("select sum(id) over (rows (select max(length(k)) from t) preceding) from t", "window"),
        ("select array_agg(k) from t", "its array"),
        ("select coalesce(k, 'all'), count(*) from t group by rollup (k)", "the total"),
        ("delete from t where k < 'a'", "never remove"),
        ("insert into t select * from log on conflict (k) do update set id = 1", "ON CONFLICT"),
        ("insert into t select * from log on conflict do nothing", "ON CONFLICT"),
        ("select 1 from t, lateral (select 1 from other o where o.k <= t.k) x", "its join"),
        ("select 1 from t, other o where t.k between o.k and 'z'", "its join"),
        ("select distinct on (k) id from t", "duplicates"),
        ("select row_number() over (partition by k order by id) from t", "duplicates"),
        ("select row_number() over (partition by id order by k desc) from t", "sort first"),
        ("select id from t order by k desc limit 1", "sort first"),
        ("select id from t where k > (select max(k) from other)", "last one loaded"),
        ("select 1 from (select lower(k) x from t) c join other on other.k = c.x", "its join"),
    ],
)
def test_what_cannot_take_a_null_is_held(sql, cause):
    assert cause in refusal_for(bind(sql, SCHEMAS), SCHEMAS).detail


@pytest.mark.parametrize(
    "sql",
    [
        "insert into t select * from t",
        "update t set k = upper(k)",
        "insert into t select * from log on conflict (id) do update set k = excluded.k",
        "create table made_here as select id from t where k > 'a'",
        "insert into log select id, coalesce(k, '') from t",
        "insert into log select id, k from t where k is not null",
        "insert into log select id, 'a' from t where k > 'b'",
        "insert into t values (1, 'a')",
        "select row_number() over (order by k), sum(id) over (partition by k) from t",
        "select distinct k from t order by k desc",
        "update log set k = (select 'a' from t where t.k = 'b')",
        "select jsonb_object_agg(id, k), json_build_object('k', max(k)) from t",
        "select jsonb_object_agg(k, id) from t where k is not null",
        "select 1 from (select coalesce(k, '') x from t) c join other on other.k = c.x",
    ],
)
def test_what_can_is_not(sql):
    assert refusal_for(bind(sql, SCHEMAS), SCHEMAS) is None


@pytest.mark.parametrize(
    ("sql", "name"),
    [
        ("select * from t", "k"),
        ("select upper(k) from t", "k"),
        ("select count(*) = 0 from t where k is null", "k"),
        ("select id from t where k > 'a' order by k", ""),
        ("select coalesce(k, '') from t", ""),
        ("select k from t where k is not null", ""),
    ],
)
def test_a_null_in_the_result_is_found(sql, name):
    assert null_in_result(bind(sql, SCHEMAS), SCHEMAS) == name
