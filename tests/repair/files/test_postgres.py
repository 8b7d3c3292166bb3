"""The cases that only PostgreSQL can run."""

from contextlib import closing
from pathlib import Path

import pytest

from remediation_defs.model.consumer import Proof
from tests.support.file_cases import Case, Shop, check_case, load_cases
from tests.support.postgres import postgres_source, settings_for  # noqa: F401

pytestmark = pytest.mark.slow
CASES = {case.name: case for case in load_cases(Path(__file__).with_name("postgres_cases.txt"))}
WAREHOUSE = """
create schema raw;
create table raw.users (user_id int, name text);
create table raw.visits (id serial primary key, user_id int default 0, hits int default 1);
create unique index one_each on raw.visits (user_id);
insert into raw.visits values (1, 10, 1), (2, 11, 1);
create schema old;
create table old.visits as table raw.visits;
"""


@pytest.fixture(scope="module")
def shop(postgres_source, tmp_path_factory):  # noqa: F811
    target = postgres_source.target(postgres_source.create(WAREHOUSE, "shop"))
    with closing(Shop(tmp_path_factory.mktemp("shop"), target, settings_for("local"))) as shop:
        yield shop


@pytest.mark.parametrize("name", CASES)
def test_each_case_gets_its_verdict_and_only_its_marked_edits(shop, tmp_path, name):
    check_case(shop, tmp_path, CASES[name])


def test_a_merged_patch_of_a_temporary_copy_is_migrated(shop, tmp_path):
    case = CASES["load through a temporary table that is like the changed one"]
    (finding,) = shop.repair_later(tmp_path, case, case.after).findings
    assert finding.reason == "already_migrated", finding.detail


@pytest.mark.parametrize(("key", "reason"), [("id", "already_migrated"), ("hits", "build_fails")])
def test_a_fixed_upsert_meets_the_warehouses_own_keys(shop, tmp_path, key, reason):
    sql = "insert into raw.visits (id, {0}) values (1, 12) on conflict ({1}) do update set {0} = 3"
    case = Case("", {"reports/a.sql": sql.format("user_id", "id")}, "visits")
    later = {"reports/a.sql": sql.format("customer_id", key)}
    (finding,) = shop.repair_later(tmp_path, case, later).findings
    assert (finding.reason, Proof.SAME_ROWS in finding.proofs) == (reason, key == "id")


@pytest.mark.parametrize(
    ("step", "reason"), [("+ 1", "already_migrated"), ("+ 2", "differs_from_reference")]
)
def test_a_merged_routine_must_keep_its_logic(shop, tmp_path, step, reason):
    case = CASES["trigger function"]
    later = {path: text.replace("+ 1", step) for path, text in case.after.items()}
    (finding,) = shop.repair_later(tmp_path, case, later).findings
    assert finding.reason == reason, finding.detail


@pytest.mark.parametrize(
    ("item", "reason"),
    [("customer_id as user_id", "already_migrated"), ("customer_id", "differs_from_reference")],
)
def test_a_hand_fix_must_keep_the_names_of_its_outputs(shop, tmp_path, item, reason):
    sql = "select {}, hits from raw.visits"
    case = Case("", {"reports/a.sql": sql.format("user_id")}, "visits")
    (finding,) = shop.repair_later(tmp_path, case, {"reports/a.sql": sql.format(item)}).findings
    assert finding.reason == reason, finding.detail


@pytest.mark.parametrize(
    ("into", "reason"), [("INTO STRICT", "already_migrated"), ("into", "differs_from_reference")]
)
def test_a_fixed_routine_still_insists_on_one_row(shop, tmp_path, into, reason):
    sql = """create function one() returns int language plpgsql as $$ declare n int; begin
        select hits {} n from raw.visits where {} = 10; return n; end $$;"""
    case = Case("", {"reports/a.sql": sql.format("into strict", "user_id")}, "visits")
    later = {"reports/a.sql": sql.format(into, "customer_id")}
    (finding,) = shop.repair_later(tmp_path, case, later).findings
    assert finding.reason == reason, finding.detail


@pytest.mark.parametrize(
    ("sql", "option"),
    [
        ("create temp table t {} as select {} from raw.visits; select * from t", "on commit drop"),
        ("create view raw.v {} as select {} from raw.visits", "with (security_invoker = true)"),
        ("create view raw.v as select {1} from raw.visits where id > 0 {0}", "with check option"),
    ],
)
@pytest.mark.parametrize("is_kept", [True, False])
def test_a_fix_keeps_the_options_of_what_it_creates(shop, tmp_path, sql, option, is_kept):
    case = Case("", {"reports/a.sql": sql.format(option, "user_id")}, "visits")
    later = {"reports/a.sql": sql.format(option * is_kept, "customer_id as user_id")}
    (finding,) = shop.repair_later(tmp_path, case, later).findings
    assert finding.reason == ("already_migrated" if is_kept else "differs_from_reference")
