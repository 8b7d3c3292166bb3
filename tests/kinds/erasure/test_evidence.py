"""Two subjects in a warehouse with tenants, typed references, households, copies and a ledger.

The tests of one engine share a case.
"""

import hashlib
from types import SimpleNamespace

import pytest

from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from tests.kinds.erasure import driver
from tests.support.repos import make_repo

pytestmark = pytest.mark.slow

TYPED = "\ufeffann@example.com\r\n\r\nnobody@example.com\r\n ANN@example.com\r\ncy@example.com\r\n"
HASH = hashlib.sha1(b"ann@example.com").hexdigest().upper()
TABLES = f"""
create schema raw; create schema backup;
create table backup.old (note text);
create table raw.people (shop text, id int, email text, phone text, home_id int, country_id int);
insert into raw.people values ('a', 1, 'Ann@example.com', '+44 7700 900123', 50, 1),
    ('b', 1, 'bob@example.com', null, 50, 1), ('b', 2, 'cy@example.com', null, null, 1),
    ('a', 2, 'dee@example.com', null, null, 1), ('a', 3, 'eve@example.com', null, null, 2);
create table raw.countries (id int, name text);
insert into raw.countries values (1, 'x'), (2, 'y');
create table raw.visits (id int, shop text, person_id int, status text, seconds int);
insert into raw.visits values (1, 'a', 1, 'ok', 5), (2, 'b', 1, 'ok', 7), (3, 'b', 2, 'ok', 11),
    (4, 'a', 2, 'ok', 13), (5, 'a', 1, 'failed', 17);
create table raw.notes (shop text, owner_type text, owner_id int);
insert into raw.notes values ('a', 'person', 1), ('a', 'vendor', 1), ('b', 'person', 1);
create table raw.calls (shop text, caller_ref int, day int);
insert into raw.calls values ('a', 1, 0);
create table raw.ratings (person_id int);
insert into raw.ratings values (1);
create table raw.homes (id int, payer text);
insert into raw.homes values (50, 'ann@example.com');
create table raw.meters (home_id int);
insert into raw.meters values (50);
create table raw.orders (id int, shop text, person_id int, ship_name text, total numeric(8, 2));
insert into raw.orders values (10, 'a', 1, 'Ann', 2.5), (11, 'b', 1, 'Bob', 4);
create table raw.lines (order_id int, quantity int);
insert into raw.lines values (10, 3), (11, 4);
create table raw.ledger (shop text, person_id int not null, amount int);
insert into raw.ledger values ('a', 1, 9), ('a', 2, 8);
create table raw.fees (shop text, person_id int not null, amount int);
insert into raw.fees values ('a', 1, 9);
create table raw.email_changes (shop text, person_id int, old_email text);
insert into raw.email_changes values ('a', 1, 'ann.old@example.com');
create table raw.log (line text);
insert into raw.log values ('1 to ann.old@example.com'), ('2 to ann+news@example.com'),
    ('3 hash {HASH}'), ('4 rang 07700 900123'), ('5 rang 447700900123'), ('6 to bob@example.com');
create table raw.dialled (phone bigint);
insert into raw.dialled values (7700900123);
create table raw.events (payload json);
insert into raw.events values ('{{"email": "cy@example.com", "street": "1 High St"}}');
create table raw.waitlist (email text, referred_by text);
insert into raw.waitlist values ('fay@example.com', 'ann@example.com');
create table raw.leads (email text, budget int);
insert into raw.leads values ('cy@example.com', 3);
"""


def source(name):
    return f"{{{{ source('raw', '{name}') }}}}"


def joined(name, on="t.person_id = p.id and t.shop = p.shop", outputs="count(*) as n"):
    return f"select {outputs} from {source(name)} t join {source('people')} p on {on}"


KEEP = "{{ config(materialized='incremental') }}"
ONCE = " {{ 'limit 0' if is_incremental() }}"
COUNTS = [
    joined("notes", "t.owner_id = p.id and t.shop = p.shop and t.owner_type = 'person'"),
    joined("calls", "t.caller_ref = p.id and t.shop = p.shop and t.day > p.country_id"),
    joined("ratings", "t.person_id = p.id"),
    joined("countries", "t.id = p.country_id"),
    joined("homes", "t.payer = lower(p.email)"),
    joined("homes", "t.id = p.home_id"),
    *map(joined, ["orders", "ledger", "fees", "email_changes"]),
    f"select count(*) from {source('lines')} l join {source('orders')} o on l.order_id = o.id",
    f"select count(*) from {source('meters')} m join {source('homes')} h on m.home_id = h.id",
]
SOURCES = "people visits notes calls ratings countries homes meters orders lines ledger fees"
MODELS = {
    "counts": " union all ".join(COUNTS),
    "time_spent": joined("visits", outputs="sum(seconds) as seconds") + " where t.status = 'ok'",
    "revenue": f"select sum(total) as revenue from {source('orders')}",
    "known_revenue": joined("orders", outputs="sum(total) as revenue"),
    "all_visits": f"{KEEP} select shop, person_id, seconds from {source('visits')}{ONCE}",
    "all_orders": f"{KEEP} select * from {source('orders')}{ONCE}",
}
FILES = {f"models/{name}.sql": sql for name, sql in MODELS.items()} | {
    "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
    "models/sources.yml": "sources: [{name: raw, tables: ["
    + ", ".join(f"{{name: {name}}}" for name in [*SOURCES.split(), "email_changes"])
    + "]}]",
}
ERASURE = {
    "anchor": "raw.people.email",
    "identifiers": ["phone"],
    "anonymise": {"raw.orders": ["ship_name"], "raw.ledger": [], "raw.fees": []},
    "placeholders": {"raw.ledger.person_id": 0},
}


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with driver.empty_warehouse(request.param, folder) as warehouse:
        warehouse.sql(TABLES)
        project = make_repo(folder / "shop", FILES | {"profiles.yml": driver.profile(warehouse)})
        driver.dbt(warehouse, project, "run")
        shop = RepositorySettings(name="shop", location=str(project), dbt=[DbtSettings()])
        services = driver.make_services(
            folder / "home", repositories=[shop], erasure=ERASURE, **warehouse.settings()
        )
        received = driver.receive(services, TYPED)
        key = received.migration.id
        planned = driver.plan(services, key)
        assert planned.plan.verification.blockers == ()
        driver.approve(services, key)
        warehouse.operate(driver.bound(services, key))
        yield SimpleNamespace(
            id=key,
            services=services,
            received=received,
            planned=planned,
            rows=lambda query: sorted(warehouse.sql(f"select {query}"), key=repr),
        )


def test_each_line_of_the_request_is_answered_once(case):
    answers = [(each.line, each.status) for each in case.received.answers]
    assert answers == [(1, "planned"), (3, "no_match"), (5, "planned")]
    assert driver.receive(case.services, "cy@example.com").migration.id == case.id
    assert driver.files_with(case.services.home.root, "ann@", "cy@", "nobody@", HASH) == []


def test_each_table_gets_the_action_that_its_evidence_allows(case):
    assert driver.reasons(case.planned) == {
        **dict.fromkeys(["people", "visits", "notes", "email_changes", "all_visits"], "delete"),
        **dict.fromkeys(["orders", "ledger", "all_orders"], "anonymise"),
        **dict.fromkeys(["counts", "time_spent", "revenue"], "rebuild"),
        **dict.fromkeys(["calls", "ratings"], "link_not_followed"),
        **dict.fromkeys(["homes", "meters"], "other_people"),
        **dict.fromkeys(["raw.log", "raw.waitlist"], "mask"),
        **dict.fromkeys(["raw.events", "raw.leads"], "shared_rows"),
        "raw.dialled": "possible_match",
        "lines": "nothing_to_erase",
        "fees": "statement_failed",
        "known_revenue": "totals_move",
    }


def test_only_the_subjects_rows_go(case):
    assert case.rows("shop, id, home_id from raw.people") == [
        ("a", 2, None),
        ("a", 3, None),
        ("b", 1, 50),
    ]
    assert case.rows("id from raw.visits") == [(2,), (4,)]
    assert case.rows("seconds from analytics.all_visits") == [(13,), (7,)]
    assert case.rows("* from raw.notes") == [("a", "vendor", 1), ("b", "person", 1)]
    assert case.rows("* from raw.waitlist") == [("fay@example.com", None)]
    for table in ("homes", "meters", "calls", "ratings", "leads"):
        assert case.rows(f"count(*) from raw.{table}") == [(1,)]


def test_ordinary_copies_are_masked(case):
    assert [line for (line,) in case.rows("* from raw.log")] == [
        *("1 to erased", "2 to erased", "3 hash erased", "4 rang erased", "5 rang erased"),
        "6 to bob@example.com",
    ]


def test_anonymised_rows_stay_with_their_children_and_their_totals(case):
    for table in ("raw.orders", "analytics.all_orders"):
        found = case.rows(f"id, person_id, ship_name, total from {table}")
        assert found == [(10, None, None, 2.5), (11, 1, "Bob", 4)]
    assert case.rows("* from raw.lines") == [(10, 3), (11, 4)]
    assert case.rows("* from raw.ledger") == [("a", 0, 9), ("a", 2, 8)]


def test_the_plan_shows_paths_counts_totals_and_what_it_left_out(case):
    plan = case.planned.plan
    (visits,) = (f.detail for f in plan.verification.findings if f.consumer.name == "visits")
    assert "Path: raw.people.email -> raw.visits.(person_id, shop)." in visits
    assert "3 of 5 rows deleted" in visits
    assert {
        "The total of analytics.time_spent.seconds moves by -16, from 36 to 20.",
        "raw.orders keeps its 2 rows, and the totals of total.",
    } <= set(plan.verification.notes)
    assert any("raw.countries" in note for note in plan.impact.notes)
    assert any("not searched: backup" in each for each in plan.impact.blind_spots)
    gate = driver.gate(case.services, case.id)
    assert gate.open and "not searched: backup" in gate.summary
