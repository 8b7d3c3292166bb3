"""What a join says about two stored tables. No database is involved."""

import pytest

from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.identifier_map import Table
from remediation_defs.kinds.erasure.joins import JoinReader
from remediation_defs.kinds.erasure.tracing import trace
from remediation_defs.model.relation import Relation

COLUMNS = {
    "people": "id shop email since",
    "notes": "id owner_id owner_type shop status at",
    "shops": "id",
    "us_notes": "owner_id",
    "us_people": "id",
    "own_notes": "who",
}
MODELS = {"own_notes": "select owner_id as who from notes where owner_type = 'person'"}
TABLES = {
    name: Table(
        relation=Relation("db", "raw", name),
        columns={c: "DATE" if c in ("at", "since") else "TEXT" for c in columns.split()},
    )
    for name, columns in COLUMNS.items()
}
JOIN = "select 1 from notes n join people p on n.owner_id = p.id"
PLAIN, SHOP = "owner_id=id", "owner_id=id shop=shop"
TYPED = "owner_id=id \"owner_type\" = 'person'"
UNIONS = """
with n as (select 'eu' as r, owner_id from notes union all select 'us', owner_id from us_notes),
p as (select 'eu' as r, id from people union all select 'us', id from us_people)
select 1 from n join p on n.owner_id = p.id
"""
BY_NAME = """
with n as (select owner_id, 'x' as id from us_notes union all by name select * from notes)
select 1 from n join people p on n.owner_id = p.id
"""


def links(sql, child="notes"):
    def read(text):
        return trace(text, "duckdb", lambda table: TABLES.get(table.name))

    flows = {TABLES[name].key: read(text) for name, text in MODELS.items()}
    reader, flow = JoinReader({t.key: t for t in TABLES.values()}, flows, "duckdb"), read(sql)
    found = (k for join in flow.joins for k in reader.links(join, flow, "", declared=False))
    wanted = (TABLES[child].key, TABLES["people"].key, "owner_id")
    return [link for link in found if (link.child, link.parent, link.child_key) == wanted]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (JOIN, PLAIN),
        (f"{JOIN} and p.shop = n.shop", SHOP),
        (f"{JOIN} join shops s on s.id = n.shop and s.id = p.shop", SHOP),
        ("select 1 from notes n join people p on (n.owner_id, n.shop) = (p.id, p.shop)", SHOP),
        ("select 1 from notes where (owner_id, shop) in (select id, shop from people)", SHOP),
        ("from notes n join people p on md5(n.owner_id || n.shop) = md5(p.id || p.shop)", SHOP),
        (
            "select 1 from people p where exists"
            " (select 1 from notes n where n.owner_id = p.id and n.shop = p.shop)",
            SHOP,
        ),
        (f"{JOIN} where n.owner_type = 'person'", TYPED),
        ("select 1 from own_notes o join people p on o.who = p.id", TYPED),
        (
            f"with j as ({JOIN.replace('1', 'n.*')}) select 1 from j where owner_type = 'person'",
            TYPED,
        ),
        (
            "from notes join people p on case when owner_type = 'person' then owner_id end = p.id",
            TYPED,
        ),
        (
            "select 1 from notes n left join people p on n.owner_id = p.id"
            " and n.owner_type = 'person'"
            " left join shops s on n.owner_id = s.id and n.owner_type = 'shop'",
            TYPED,
        ),
        (f"{JOIN} and n.owner_type = 'person' or n.shop = 'x'", TYPED),
        (f"{JOIN} where n.status = 'paid' and n.at > '2024-01-01' and p.email <> 'a@b.c'", PLAIN),
        (f"{UNIONS} and n.r = p.r", PLAIN),
        (BY_NAME, PLAIN),
    ],
)
def test_a_link_has_the_conditions_that_say_whose_a_row_is(sql, expected):
    (link,) = links(sql)
    said = [*("=".join(pair) for pair in link.pairs), *link.child_filter, *link.parent_filter]
    assert (" ".join(said), link.doubt, link.rivals) == (expected, "", ())


@pytest.mark.parametrize(
    "condition",
    ["n.at >= p.since", "n.shop <> p.shop", "left(n.shop, 2) = p.shop", "length(n.shop) = 2"],
)
def test_a_condition_that_cannot_be_carried_is_a_doubt(condition):
    (link,) = links(f"{JOIN} and {condition}")
    assert link.doubt


def test_branches_of_unions_meet_only_where_their_labels_agree():
    assert links(f"{UNIONS} and n.r = p.r", "us_notes") == []
    (unlabelled,) = links(UNIONS, "us_notes")
    assert unlabelled.rivals == ((TABLES["us_people"].key, "id"),)


@pytest.mark.parametrize(
    "name",
    [
        "customer_id",
        "CustomerId",
        "customerID",
        "CUSTOMERID",
        "Customer Id",
        "fk_customer",
        "cust_no",
    ],
)
def test_a_key_is_recognised_in_any_naming_style(name):
    def table(called):
        return Table(relation=Relation("db", "raw", called), columns={})

    assert naming.names_table(name, table("raw_customers"))
    assert not naming.names_table(name, table("orders"))
