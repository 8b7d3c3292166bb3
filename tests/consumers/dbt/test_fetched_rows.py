"""Jinja that takes values from the rows of `select *`, in a table that has none today."""

import pytest

from tests.consumers.dbt.harness import Estate
from tests.kinds.schema_change.test_reference import BARE, ORDERS, SHOP
from tests.support.operations import changes_in, reasons_of
from tests.support.stages import verify_change

pytestmark = pytest.mark.slow

FETCH = "{% set found = run_query('select * from ' ~ source('raw', 'orders') ~ 'TAIL') %}"
FILES = BARE | {
    "models/sources.yml": SHOP["models/sources.yml"],
    "models/by_row.sql": FETCH.replace("TAIL", "") + "select 1 as n where true "
    "{% for row in found or [] %} and {{ row.amount }} > 0 {% endfor %}",
    "models/by_columns.sql": FETCH.replace("TAIL", " limit 0") + f"select id from {ORDERS}",
}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("{rename: raw.orders.amount, to: total}", "compatibility_model"),
        ("{drop: raw.orders.amount}", "used_in_logic"),
        ("{retype: raw.orders.amount, to: bigint}", "not_used"),
        ("{retype: raw.orders.amount, to: bigint, using: amount * 100}", "no_safe_edit"),
    ],
)
def test_it_keeps_todays_rows_or_is_held(tmp_path, text, reason):
    estate = Estate.create(tmp_path, FILES, "create table raw.orders (id int, amount int);")

    found = reasons_of(verify_change(*estate.request(*changes_in(text))))

    assert (found["by_row"], found["by_columns"]) == (reason, "not_used")
