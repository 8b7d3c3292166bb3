"""The judge is shown scripts whose faults are known. No product code runs."""

import duckdb
import pytest

from tests.kinds.erasure.generated import judge
from tests.kinds.erasure.generated.warehouse import WAREHOUSES_PER_PROJECT, Warehouse


def _with_referrers():
    for warehouse in map(Warehouse, range(520)):
        rows = warehouse.population.rows["people"]
        referred = any(m.person is warehouse.subject for r in rows for m in r.mentions.values())
        plain = "foreign key" not in warehouse.script() and "primary" not in warehouse.script()
        if referred and plain and warehouse.layout.tenancy == "column":
            return warehouse
    raise AssertionError("no seed has tenants and a subject who referred someone")


DELETE = "delete from {table} where {id} = '{key}' and {tenant} = '{home}';"
CLEAR = "update {table} set {referrer} = null where {referrer} = '{key}' and {tenant} = '{home}';"


@pytest.mark.parametrize(
    ("script", "held", "expected"),
    [
        (CLEAR + DELETE, False, set()),
        ("", True, set()),
        (CLEAR, False, {judge.STAYS}),
        (CLEAR + "update {table} set email = null where email = '{email}'", False, {judge.STAYS}),
        (DELETE, False, {judge.MENTIONED}),
        (CLEAR + DELETE + "delete from {table} where {tenant} <> '{home}'", True, {judge.DELETED}),
        (CLEAR + DELETE + "update {table} set phone = null", True, {judge.CHANGED}),
    ],
)
def test_each_kind_of_fault_is_seen(script, held, expected):
    warehouse = _with_referrers()
    subject = warehouse.subject
    table = next(each for each in warehouse.tables if each.table.role == "people")
    names = {role: table.listed([role]) for role in ("id", "tenant", "referrer")}
    values = {"key": subject.key, "home": subject.tenant, "email": subject.email}
    with duckdb.connect() as database:
        database.execute(warehouse.script() + script.format(table=table.name, **names, **values))
        found = database.sql(f"from {table.name}").fetchall()
    assert {f.kind for f in judge.judge(table, found, subject, held=held).faults} == expected


def test_a_seed_always_gives_the_same_warehouse_and_its_neighbour_another():
    first, again, neighbour = Warehouse(0), Warehouse(0), Warehouse(WAREHOUSES_PER_PROJECT - 1)
    assert first.script() == again.script() != neighbour.script()
    assert first.project.files == neighbour.project.files
