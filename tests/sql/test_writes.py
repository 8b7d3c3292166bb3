"""A write that relies on its column's type to round the value."""

import pytest

from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.search import refusal_for
from remediation_defs.sql.bind import bind
from remediation_defs.sql.schemas import Schemas

TABLE = Relation("db", "public", "t")
TYPES = {"price": "numeric(10,2)", "n": "integer", "day": "date", "id": "integer"}
COLUMNS = tuple(Column(*each) for each in TYPES.items())
RETYPED = {"price": "numeric(14,4)", "n": "numeric", "day": "timestamp", "id": "bigint"}
DIFFS = {TABLE: TableDiff(TABLE, COLUMNS, retyped=RETYPED)}
SCHEMAS = Schemas("postgres", "db", ("public",), {TABLE: COLUMNS}, DIFFS)


@pytest.mark.parametrize(
    ("sql", "is_held"),
    [
        ("update t set price = price * 1.1", True),
        ("update t set price = price * n", True),
        ("insert into t (price) select avg(price) from t", True),
        ("insert into t (n) values (1.5)", True),
        ("insert into t (day) values (now())", True),
        ("update t set price = round(price * 1.1, 2)", False),
        ("update t set price = price * 2 + 0.25", False),
        ("update t set id = id / 2", False),
        ("insert into t (day) values (current_date)", False),
    ],
)
def test_a_value_that_would_no_longer_be_cut_is_held(sql, is_held):
    hold = refusal_for(bind(sql, SCHEMAS), SCHEMAS)

    assert (hold and hold.reason) == ("values_change" if is_held else None)
