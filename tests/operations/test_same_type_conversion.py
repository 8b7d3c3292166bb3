"""A conversion that keeps its column's type is not mistaken for one that has run."""

import pytest

from tests.consumers.dbt.harness import Estate
from tests.kinds.schema_change.test_reference import BARE
from tests.support.operations import changes_in
from tests.support.stages import verify_change

pytestmark = pytest.mark.slow

TABLES = """
create table raw.orders as select 1 id, 5::decimal(12,2) amount;
create table raw.refunds as select 1 id, 5 amount;
create table main.refunded as select amount from raw.refunds;
create table main.total as select sum(amount) as amount from raw.orders;
create table main.joined as select r.amount from raw.orders join raw.refunds r using (id);
"""
FILES = BARE | {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: refunds}, "
    "{name: orders, columns: [{name: amount, data_type: numeric}]}]}]",
    "models/refunded.sql": "select amount from raw.refunds",
    "models/total.sql": "select sum(amount) as amount from raw.orders",
    "models/joined.sql": "select r.amount from raw.orders join raw.refunds r using (id)",
}


def test_a_namesake_a_sum_and_a_type_without_its_size_are_no_earlier_type(tmp_path):
    changes = changes_in("""
- {retype: raw.orders.amount, to: "decimal(12,2)", using: amount * 100}
- {retype: raw.refunds.amount, to: bigint}
""")
    found = verify_change(*Estate.create(tmp_path, FILES, TABLES).request(*changes))

    assert "amount * 100" in " ".join(sql for step in found.steps for sql in step.sql)
    assert not [note for note in found.notes if "taken as done" in note]


def test_a_plan_says_so_when_a_documented_type_makes_it_skip_the_conversion(tmp_path):
    files = FILES | {"models/sources.yml": FILES["models/sources.yml"].replace("numeric", "int")}
    changes = changes_in('{retype: raw.orders.amount, to: "decimal(12,2)", using: amount / 100}')

    found = verify_change(*Estate.create(tmp_path, files, TABLES).request(*changes))

    assert any("taken as done" in note for note in found.notes)
