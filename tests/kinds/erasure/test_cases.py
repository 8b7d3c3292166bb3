"""Small warehouses on which a script could take other people's rows, or miss the subject's."""

import re
import shutil
from pathlib import Path

import pytest

from tests.kinds.erasure import driver
from tests.kinds.erasure.generated.trial import erase, one_dbt_process, reason_for_hold
from tests.support.repos import make_repo

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def _dbt(tmp_path_factory):
    with one_dbt_process(tmp_path_factory.mktemp("dbt")):
        yield


class Case:
    def __init__(self, name, folder):
        stored = Path(__file__).with_name("cases") / name
        self.warehouse = driver.DuckDB(folder / "shop.duckdb")
        self.sql = self.warehouse.sql
        self.sql((stored / "setup.sql").read_text())
        self.project = shutil.copytree(stored / "project", folder / "shop")
        make_repo(self.project, {"profiles.yml": driver.profile(self.warehouse)})
        driver.dbt(self.warehouse, self.project, "run")

    def erase(self, subject, anchor, **settings):
        plan = erase(subject, self.warehouse, self.project, anchor=anchor, **settings)
        assert not plan.verification.blockers
        return plan

    def ids(self, table):
        return [key for (key,) in self.sql(f"select id from {table} order by id")]


def test_customer_7_of_one_region_is_not_customer_7_of_another(tmp_path):
    case = Case("compound_join", tmp_path)
    plan = case.erase("ann@example.com", "eu.customers.email")
    assert (case.ids("us.customers"), case.ids("us.orders")) == ([7, 8], [501, 502])
    assert case.ids("eu.customers") == [8]
    assert case.ids("eu.orders") == ([1, 2] if reason_for_hold(plan, "eu.orders") else [2])


def test_someone_elses_second_row_does_not_stop_the_subjects_key_being_followed(tmp_path):
    case = Case("duplicate_key", tmp_path)
    case.erase("meg@example.com", "raw.members.email")
    assert (case.ids("raw.members"), case.ids("raw.visits")) == ([2, 2], [11])


def test_a_row_that_only_mentions_the_subject_stays_with_its_children(tmp_path):
    case = Case("mention", tmp_path)
    plan = case.erase("ann@example.com", "raw.customers.email")
    tables = ("customers", "waitlist", "companies", "invoices")
    assert [case.ids(f"raw.{table}") for table in tables] == [[8], [1, 2], [1, 2], [1, 2, 3]]
    for table in ("raw.waitlist", "raw.companies"):
        assert "ann@" not in str(case.sql(f"from {table}")) or reason_for_hold(plan, table)


def test_ordinary_copies_are_cleared_or_held_and_an_unsearched_schema_is_named(tmp_path):
    case = Case("near_copies", tmp_path)
    tables = [f"raw.{name}" for name in ("ads", "news", "sms", "logins", "mail_log")]
    before = {table: set(case.sql(f"from {table}")) for table in tables}
    plan = case.erase("ann@example.com", "raw.customers.email", identifiers=["phone"])
    unchanged = [table for table in tables if before[table] & set(case.sql(f"from {table}"))]
    assert [table for table in unchanged if not reason_for_hold(plan, table)] == []
    blind_spots = " ".join((*plan.impact.blind_spots, *plan.verification.blind_spots))
    assert re.search(r"\bbackup\b", blind_spots)
