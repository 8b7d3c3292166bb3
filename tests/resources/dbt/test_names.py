from pathlib import Path

import pytest

from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation
from resources.dbt.names import find_relation
from resources.dbt.project import Node, Project
from resources.engines.interface import Target


def node(unique_id, name, relation, **details):
    kind = unique_id.partition(".")[0]
    return Node(unique_id, name, kind, "shop", "", relation=Relation(*relation), details=details)


NODES = [
    node("source.shop.app.orders", "orders", ("db", "raw", "orders"), source_name="app"),
    node("model.shop.orders", "orders", ("db", "marts", "orders")),
    node("seed.shop.rates", "rates", ("db", "raw", "rates")),
    node("source.shop.app.rates", "rates", ("db", "RAW", "Rates"), source_name="app"),
    node("model.shop.sales", "sales", ("db", "marts", "a.b")),
    node("model.shop.kpi.v1", "kpi", ("db", "marts", "kpi_v1"), version=1, latest_version=2),
    node("model.shop.kpi.v2", "kpi", ("db", "marts", "kpi_v2"), version=2, latest_version=2),
]
TARGET = Target("dev", "duckdb", "db", "marts", Path(), {})
PROJECTS = [Project("shop", "shop", "", "", TARGET, {n.unique_id: n for n in NODES}, {}, {})]
OTHERS = [
    Relation("db", "old", "rates"),
    Relation("db", "old", "logs"),
    Relation("DB", "raw", "orders"),
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("raw.orders", "db.raw.orders"),
        (' DB."Raw".`ORDERS` ', "db.raw.orders"),
        ("app.orders", "db.raw.orders"),
        ("model.shop.orders", "db.marts.orders"),
        ("rates", "db.raw.rates"),
        ("app.rates", "db.raw.rates"),
        ("sales", "db.marts.a.b"),
        ('marts."a.b"', "db.marts.a.b"),
        ("kpi", "db.marts.kpi_v2"),
        ("kpi.v1", "db.marts.kpi_v1"),
        ("logs", "db.old.logs"),
        ("old.rates", "db.old.rates"),
    ],
)
def test_every_way_to_name_a_relation_finds_it(text, expected):
    assert str(find_relation(text, PROJECTS, OTHERS)) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("orders", "db.marts.orders or db.raw.orders"),
        ("raw.ordres", "Did you mean raw.orders"),
        ("", "schema.table"),
    ],
)
def test_an_unclear_name_is_answered_with_the_choices(text, words):
    with pytest.raises(BadInput, match=words):
        find_relation(text, PROJECTS, OTHERS)
