"""People with similar addresses and a shared phone.

The tests of one engine share a case, and run in order.
"""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from remediation_defs.model.errors import Refused
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from tests.kinds.erasure import driver
from tests.support.repos import commit, make_repo

pytestmark = pytest.mark.slow

TABLES = """
create schema raw;
create table raw.people (id text primary key, email text, mobile text, landline text);
create table raw.notes (body text);
create table raw.chat (line text);
insert into raw.people values
    ('AB123456', 'ann@example.co', '+44 7700 900123', '+44 20 7946 0958'),
    ('AB123456-2', 'ann@example.co-op.uk', null, '+442079460958'),
    ('CD123456', '_ann@example.co', null, null), ('EF123456', 'r&ann@example.co', null, null);
insert into raw.notes values ('ann@example.co or r&ann@example.co'), ('Ring +447700900123'),
    ('Ring +44 20 7946 0958');
"""
PEOPLE = " from {{ source('raw', 'people') }}"
FILES = {
    "dbt_project.yml": "{name: shop, profile: shop, models: {+materialized: table}}",
    "models/sources.yml": "sources: [{name: raw, tables: [{name: people}]}]",
    "models/contacts.sql": "select id, email" + PEOPLE,
}
OTHERS = "select * from raw.people where id <> 'AB123456' order by email"


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def case(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with driver.empty_warehouse(request.param, folder) as warehouse:
        warehouse.sql(TABLES)
        project = make_repo(folder / "shop", FILES | {"profiles.yml": driver.profile(warehouse)})
        driver.dbt(warehouse, project, "run")
        services = driver.make_services(
            folder / "home",
            repositories=[
                RepositorySettings(name="shop", location=str(project), dbt=[DbtSettings()])
            ],
            erasure={"anchor": "raw.people.email", "identifiers": ["mobile", "landline"]},
            **warehouse.settings(),
        )
        key = driver.receive(services, "ann@example.co").migration.id
        driver.plan(services, key)
        driver.approve(services, key)
        yield SimpleNamespace(id=key, services=services, warehouse=warehouse, project=project)


def test_text_that_may_be_someone_elses_is_held(case):
    reasons = driver.reasons(driver.delivery_of(case.services, case.id))
    assert (reasons["people"], reasons["raw.notes"]) == ("delete", "possible_match")


def test_a_script_whose_models_or_settings_have_changed_is_not_bound(case):
    commit(case.project, {"models/contacts.sql": "select id, mobile as email" + PEOPLE})
    with pytest.raises(Refused, match=r"contacts\.sql in shop has changed"):
        driver.bound(case.services, case.id)
    commit(case.project, {"models/contacts.sql": FILES["models/contacts.sql"]})
    settings = case.services.settings
    spared = settings.erasure.model_copy(update={"manual": ("raw.notes",)})
    services = replace(case.services, settings=settings.model_copy(update={"erasure": spared}))
    with pytest.raises(Refused, match=r"erasure\.manual lists raw\.notes"):
        driver.bound(services, case.id)


def test_the_script_leaves_the_neighbours_as_they_are(case):
    sql = case.warehouse.sql
    others = sql(OTHERS)
    case.warehouse.operate(driver.bound(case.services, case.id))
    assert sql("select * from raw.people order by email") == others
    assert {body for (body,) in sql("select * from raw.notes")} == {
        "erased or r&ann@example.co",
        "Ring erased",
        "Ring +44 20 7946 0958",
    }


def test_doubtful_text_that_came_after_the_plan_keeps_the_gate_shut(case):
    driver.dbt(case.warehouse, case.project, "run")
    case.warehouse.sql("insert into raw.chat values ('Saved as export_ann@example.co.csv')")
    waiting = driver.gate(case.services, case.id).waiting
    assert [sentence.split()[0] for sentence in waiting] == ["raw.chat.line"]
    case.warehouse.sql("delete from raw.chat")
    assert driver.gate(case.services, case.id).open
