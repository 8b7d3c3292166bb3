"""The audit, against statements that are wrong in ways that the script's own conditions hide."""

from types import SimpleNamespace

import duckdb
import pytest

from remediation_defs.kinds.erasure.audit import Audit
from remediation_defs.kinds.erasure.identifier_map import (
    IdentifierColumn,
    IdentifierMap,
    Link,
    Table,
)
from remediation_defs.model.relation import Relation

ROWS = """
create table people as from (values ('eu', 7, 'Ann@x.io'), ('us', 7, 'uma@x.io'))
    t(shop, id, email);
create table notes as from (values ('eu', 7, 'person', 'a'), ('us', 7, 'person', 'a'),
    ('eu', 7, 'vendor', 'a')) t(shop, owner, kind, body);
"""
PERSON = ("kind = 'person'",)


def table(name, columns, *holders, **more):
    return Table(
        relation=Relation("memory", "main", name),
        columns=dict.fromkeys(columns.split(), "TEXT"),
        holders=[IdentifierColumn(role="owns", evidence="", **each) for each in holders],
        **more,
    )


@pytest.mark.parametrize(
    ("statement", "untraced"),
    [
        ("delete from notes where shop = 'eu' and kind = 'person'", 0),
        ("update notes set body = 'erased'", 0),
        ("delete from notes where kind = 'person'", 1),
        ("delete from notes where shop = 'eu'", 1),
        ("delete from notes where owner = 7", 2),
    ],
)
def test_rows_of_another_tenant_or_type_are_noticed(statement, untraced):
    email, key = {"column": "email", "identity": "email"}, {"identity": "id", "also": ["shop"]}
    people = table("people", "shop id email", email, key | {"column": "id", "resolved": True})
    owner = key | {"column": "owner", "where": PERSON}
    notes = table("notes", "shop owner kind body", owner, texts=["body"])
    pairs = [("owner", "id"), ("shop", "shop")]
    link = Link(child=notes.key, parent=people.key, pairs=pairs, child_filter=PERSON, evidence="")
    id_map = IdentifierMap(
        dialect="duckdb",
        anchor=(people.key, "email"),
        subject="email",
        address=True,
        tables={each.key: each for each in (people, notes)},
        links=[link],
    )
    with duckdb.connect() as connection:
        connection.execute(ROWS)

        def query(sql, parameters=(), database=""):
            return connection.execute(sql, parameters).fetchall()

        # Even a wrong key among the subject's values does not make a row theirs.
        values = {"email": ["ann@x.io"], "id": ["7\x1fus"]}
        audit = Audit(SimpleNamespace(query=query, locate=lambda table: table.sql), id_map, values)
        audit.keep_copies([notes])
        connection.execute(statement)
        said = audit.objection(notes)
    assert f"take {untraced} row" in said if untraced else said == ""
