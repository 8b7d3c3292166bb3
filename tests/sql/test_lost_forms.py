"""Which code depends on a part of a value that its new type does not store."""

import pytest

from remediation_defs.sql.lost_forms import follow, lost_form, setting_problem

DIGITS, JSON, DAY = ("text", "integer"), ("json", "jsonb"), ("timestamp", "date")


@pytest.mark.parametrize(
    ("types", "sql", "depends"),
    [
        (DIGITS, "select a, count(a) from t join u on u.a = t.a group by a order by a", False),
        (DIGITS, "select nullif(trim(a), '')::int + 1 from t where a in ('7', '0')", False),
        (DIGITS, "select 1 from t where a = '007'", True),
        (DIGITS, "select 1 from t where a > '5'", True),
        (DIGITS, "with s as (select a::text as b from t) select left(b, 2) from s", True),
        (JSON, "select a, a -> 'x' ->> 'y', json_array_length(a) from t where a is null", False),
        (JSON, "select (a -> 'x')::text from t", True),
        (JSON, "select json_object_keys(a) from t", True),
        (DAY, "select date_trunc('month', a) from t where a > '2024-01-01'", False),
        (DAY, "select extract(hour from a) from t", True),
    ],
)
def test_a_use(types, sql, depends):
    assert bool(follow(sql, ["a"], lost_form(*types), "postgres")[0]) == depends


@pytest.mark.parametrize(
    ("types", "config", "depends"),
    [
        (DAY, {"strategy": "timestamp", "updated_at": "modified_at"}, True),
        (DAY, {"updated_at": "coalesce(MODIFIED_AT, created_at)"}, True),
        (DAY, {"updated_at": "last_modified_at", "cluster_by": "modified_at"}, False),
        (DAY, {"updated_at": None}, False),
        (DIGITS, {"updated_at": "modified_at"}, False),
    ],
)
def test_a_snapshot_needs_the_time_of_day_of_its_updated_at(types, config, depends):
    assert bool(setting_problem(config, {"modified_at"}, lost_form(*types))) is depends


def test_a_pivot_names_its_columns_after_the_text():
    sql = "pivot t on a using sum(v) group by id"

    assert "leading zeros" in follow(sql, ["a"], lost_form("varchar", "integer"), "duckdb")[0]
