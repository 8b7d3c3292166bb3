"""A warehouse with foreign keys, holds, hashes, JSON, a seed and awkward people, on both engines.

The tests of one engine share a case, and run in order.
"""

import json
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import pytest

from remediation_defs.kinds.erasure.checking import erasure_plan_of
from remediation_defs.kinds.erasure.evidence import script_of
from remediation_defs.kinds.erasure.intake import Intake
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.queries import bind
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.kinds.erasure.secrecy import Censor
from remediation_defs.kinds.erasure.statements import compile_script
from remediation_defs.kinds.erasure.subject import is_address, normalise
from remediation_defs.model.errors import BadInput, Refused
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from tests.kinds.erasure import driver
from tests.support.repos import commit, git, make_repo

pytestmark = pytest.mark.slow

SUBJECT = "o'brien@example.com"
AWKWARD = {4: "%", 5: "Zoë@Exämple.com", 6: "x'); DROP TABLE raw.people; --", 7: '$1 \\ :a"@x.io'}
TABLES = """
create schema raw;
create table raw.people (id int primary key, email text not null, seen timestamp);
create table raw."Order; Book" (
    id int primary key, "person ""id" int not null references raw.people (id),
    gift_for int references raw.people (id), note text);
create table raw.lines (order_ref int not null references raw."Order; Book" (id), quantity int);
create table raw.visits (visitor double precision, page text);
create table raw.events (payload json, tags text[]);
create table raw.newsletter (address text, topic text);
create table raw.tickets (people_id int, body text);
create table raw.invoices (buyer int, billed_to text);
create table raw.leads (full_name text);
create table raw.offers (stock int, label text, unit text);
create view raw.recent_people as select id as who, email from raw.people;
insert into raw.people values (1, 'old.brien@example.com', '2025-01-01'),
    (2, 'brien@example.com', '2025-01-01'), (3, 'mo''brien@example.com', '2025-01-01');
insert into raw."Order; Book" values (10, 1, null, null), (11, 2, 1, 'For O''Brien@example.com'),
    (12, 3, null, null);
insert into raw.lines values (10, 1), (12, 10);
insert into raw.visits values (1, 'a'), (2, 'b');
insert into raw.events values
    ('{"to": ["O''BRIEN@example.com", "brien@example.com"], "n": 1}',
    array['old.brien@example.com']);
insert into raw.newsletter values (' O''Brien@Example.com', 'tea'), ('brien@example.com', 'tea');
insert into raw.tickets values (1, 'Hello');
insert into raw.invoices values (1, 'o''brien@example.com'), (2, 'brien@example.com');
insert into raw.offers values (1, '10 % off', '%');
"""
KEEP = "{{ config(materialized='incremental') }}"
ONCE = " {{ 'limit 0' if is_incremental() }}"
FILES = {
    "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
    "models/sources.yml": """
sources:
  - name: raw
    tables:
      - {name: people}
      - {name: recent_people}
      - {name: visits}
      - {name: leads, columns: [{name: full_name, config: {meta: {contains_pii: true}}}]}
      - name: invoices
        config: {tags: [Legal-Hold]}
        columns:
          - name: buyer
            data_tests: [{relationships: {arguments: {to: "source('raw', 'people')", field: id}}}]
""",
    "models/tidy.sql": "{{ config(materialized='ephemeral') }}"
    "select who, lower(email) as mail from {{ source('raw', 'recent_people') }}",
    "models/hashes.sql": KEEP + "select md5('salt' || mail) as token from {{ ref('tidy') }}" + ONCE,
    "models/totals.sql": KEEP + "select count(*) as n from {{ ref('tidy') }}" + ONCE,
    "models/pages.sql": "select v.page, p.id from {{ source('raw', 'visits') }} v"
    " join {{ source('raw', 'people') }} p on p.id = v.visitor",
    "models/billing.sql": "select * from {{ source('raw', 'invoices') }}",
    "snapshots/past.sql": "{% snapshot past %}"
    "{{ config(unique_key='id', strategy='timestamp', updated_at='seen') }}"
    "select * from {{ source('raw', 'people') }}{% endsnapshot %}",
    "seeds/vips.csv": f"mail\n{SUBJECT}\nbrien@example.com\n",
}


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with driver.empty_warehouse(request.param, folder) as warehouse:
        warehouse.sql(TABLES)
        for number, text in AWKWARD.items():
            quoted = text.replace("'", "''")
            warehouse.sql(f"insert into raw.people values ({number}, '{quoted}', '2025-01-01')")
        project = make_repo(folder / "shop", FILES | {"profiles.yml": driver.profile(warehouse)})
        driver.dbt(warehouse, project, "build")
        moved = "email = 'o''brien@example.com', seen = '2025-02-01'"
        warehouse.sql(f"update raw.people set {moved} where id = 1")
        git(folder, "init", "--quiet", "--bare", "records.git")
        services = driver.make_services(
            folder / "home",
            repositories=[
                RepositorySettings(name="shop", location=str(project), dbt=[DbtSettings()])
            ],
            erasure={
                "anchor": "raw.people.email",
                "evidence_repository": str(folder / "records.git"),
            },
            **warehouse.settings(),
        )
        key = driver.receive(services, SUBJECT).migration.id
        planned = driver.plan(services, key)
        yield SimpleNamespace(
            id=key, services=services, warehouse=warehouse, project=project, planned=planned
        )


def test_each_asset_gets_its_action_or_its_blocker(case):
    assert case.planned.plan.verification.blockers == ()
    assert driver.reasons(case.planned) == {
        **dict.fromkeys(["people", "raw.Order; Book", "raw.lines", "visits"], "delete"),
        **dict.fromkeys(["hashes", "past"], "delete"),
        **dict.fromkeys(["recent_people", "pages"], "rebuild"),
        "raw.events": "mask",
        "raw.newsletter": "shared_rows",
        "tidy": "nothing_to_erase",
        "invoices": "legal_hold",
        "billing": "reads_kept_rows",
        "leads": "unreachable_personal_data",
        "raw.tickets": "possible_link",
        "totals": "no_identifier",
        "vips": "seed_file",
    }
    assert not any("without the constraints" in n for n in case.planned.plan.verification.notes)
    transactions = len(script_of(case.planned.plan).transactions)
    assert (transactions == 1) is (case.warehouse.name == "postgres")
    assert driver.files_with(case.services.home.root, "brien") == []


def test_a_subject_that_matches_nobody_says_so_and_opens_nothing(case):
    for typed in ("%@example.com", "_", "' OR 1=1 --", "rien@example.com"):
        received = driver.receive(case.services, typed)
        assert received.migration is None and "matches nobody" in received.message
    assert driver.receive(case.services, " O'BRIEN@example.com").migration.id == case.id


def test_an_anchor_has_to_be_a_stored_column(case):
    for anchor, code in (("pages.id", "anchor_is_derived"), ("people.mail", "unknown_column")):
        with pytest.raises(BadInput) as caught:
            Intake(case.services, anchor)
        assert caught.value.code == code


def test_awkward_subjects_stay_data_in_the_search_and_in_the_bound_script(case):
    plan, sql = case.planned.plan, case.warehouse.sql
    searcher = Searcher(Inventory(case.services).warehouse, Censor())
    for number, typed in AWKWARD.items():
        subject = normalise(typed.upper() if number == 5 else typed)
        id_map = erasure_plan_of(plan).id_map.model_copy(update={"address": is_address(subject)})
        values = searcher.resolve(id_map, {id_map.subject: [subject]})
        script = compile_script(id_map, erasure_plan_of(plan).changed)
        case.warehouse.operate(script.bound(partial(bind, id_map, values=values)))
        left = [1, 2, 3, *(n for n in AWKWARD if n > number)]
        assert sql("select id from raw.people order by 1") == [(n,) for n in left]
    assert sql("select * from raw.offers") == [(1, "10 % off", "%")]


def test_a_hold_that_came_after_the_plan_stops_the_approval(case):
    held = FILES["models/sources.yml"].replace("visits}", "visits, config: {tags: [legal_hold]}}")
    commit(case.project, {"models/sources.yml": held})
    with pytest.raises(Refused, match=r"raw\.visits is under a legal hold"):
        driver.approve(case.services, case.id)
    commit(case.project, {"models/sources.yml": FILES["models/sources.yml"]})


def test_the_script_takes_the_subject_and_leaves_the_others(case):
    services, sql = case.services, case.warehouse.sql
    driver.approve(services, case.id, decide=False)
    case.warehouse.operate(driver.bound(services, case.id))
    assert sql("select id from raw.people order by 1") == [(2,), (3,)]
    orders = sql('select * from raw."Order; Book" order by 1')
    assert orders == [(11, 2, None, "For erased"), (12, 3, None, None)]
    assert sql("select * from raw.lines") == [(12, 10)]
    assert sql("select * from raw.visits") == [(2, "b")]
    assert set(sql("select address from raw.newsletter")) == {(None,), ("brien@example.com",)}
    ((payload, tags),) = sql("select cast(payload as text), tags from raw.events")
    assert (json.loads(payload)["to"], tags) == (["erased", "brien@example.com"], ["erased"])
    assert sql("select count(*) from analytics.hashes") == [(2,)]
    assert sql("select id from analytics.past order by 1") == [(2,), (3,)]
    assert sql("select count(*) from raw.invoices") == [(2,)]


def test_a_key_that_someone_else_now_has_is_not_bound(case):
    case.warehouse.sql("insert into raw.people values (1, 'new@example.com', null)")
    with pytest.raises(Refused) as caught:
        driver.bound(case.services, case.id)
    assert caught.value.code == "key_reassigned"
    case.warehouse.sql("delete from raw.people where id = 1")


def test_it_commits_once_clean_and_decided_and_says_what_stays(case):
    services = case.services
    waiting = driver.gate(services, case.id).waiting
    assert waiting == ("analytics.pages.id still holds the subject in 1 row.",)
    case.warehouse.sql("delete from analytics.pages where id = 1")
    assert "invoices is held and undecided." in driver.gate(services, case.id).waiting
    decided = driver.approve(services, case.id)
    gate = driver.gate(services, case.id)
    assert gate.open and "outside invoices, billing, where it stays" in gate.summary
    path = f"erasure/{case.id}:{case.id}/{decided.plan.digest[:12]}/outcome.json"
    assert (
        json.loads(git(case.project.parent / "records.git", "show", path))["state"] == "COMMITTED"
    )
    assert driver.receive(services, SUBJECT).migration.id == case.id


def test_new_lineage_opens_a_follow_up_whose_residue_and_errors_fail_it_in_private(case):
    if case.warehouse.name == "postgres":
        case.warehouse.sql("alter table raw.offers enable row level security")
    # The address is put together, so that only the database ever sees it whole.
    address = "'o''br' || 'ien@example.com'"
    people = " from {{ source('raw', 'people') }}"
    case.warehouse.sql(
        f"create table analytics.leaky as select {address} as contact;"
        "create table analytics.broken as select 1 as n"
    )
    models = {"leaky": f"select {address} as contact", "broken": f"select ({address})::int as n"}
    commit(case.project, {f"models/{name}.sql": sql + people for name, sql in models.items()})
    said = []
    services = replace(case.services, progress=said.append)
    received = driver.receive(services, SUBJECT)
    assert f"follows up {case.id}" in received.message and "is downstream" in received.message
    planned = driver.plan(services, received.migration.id)
    assert planned.plan.verification.blockers == (
        "After the script and a rebuild, "
        "analytics.leaky.contact still holds the subject in 2 rows.",
    )
    reasons = driver.reasons(planned)
    assert reasons["broken"] == "build_failed"
    assert reasons.get("raw.offers") == {"postgres": "unreadable"}.get(case.warehouse.name)
    with pytest.raises(Refused, match="failed verification"):
        driver.approve(services, received.migration.id)
    assert driver.files_with(services.home.root, "brien@") == [] and "brien" not in "".join(said)
