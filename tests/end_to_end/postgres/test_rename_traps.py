"""The gauntlet's rename traps that PostgreSQL can express, judged by plain dbt and by rows."""

import re

import pytest
import yaml

from remediation_defs.report.diff import unified_diff
from tests.support.needs import CHECKOUT
from tests.support.postgres_projects import PostgresProject, files_in

pytestmark = pytest.mark.slow

# DuckDB's own syntax is the very point of these.
INEXPRESSIBLE = {
    *("capture_alias", "columns_regex", "group_by_all", "lateral_alias", "pivot_group"),
    *("star_exclude", "star_replace", "struct_field", "union_by_name", "window_qualify"),
}
SPELLINGS = {
    b'"User_Id"': b"User_Id",
    b"json_extract_string(payload, '$.user_id')": b"json_extract_path_text(payload, 'user_id')",
}
NEW_ORDERS = """
INSERT INTO raw.orders (order_id, user_id, account_id, status, referrer_user_id)
VALUES (102, 1, 20, 'paid', 2), (106, NULL, 30, 'paid', 2), (109, 5, 20, 'fx', 1);
UPDATE raw.orders SET user_id = 3 WHERE order_id = 1;
"""


@pytest.fixture(scope="module")
def suite():
    return CHECKOUT / "tests" / "gauntlet" / "open"


@pytest.fixture(scope="module")
def project(suite, postgres_source, tmp_path_factory):
    files = {}
    for path, data in files_in(suite / "project").items():
        words = set(re.split(r"[/.]", path))
        if not words & {*INEXPRESSIBLE, "amounts", "coupons"}:
            for theirs, ours in SPELLINGS.items():
                data = data.replace(theirs, ours)
            files[path] = data
    sql = re.sub(r"\bdouble\b", "double precision", (suite / "setup.sql").read_text())
    sql = re.sub(r"struct\(.*\)", "text", sql)  # dbt's unit tests cannot mock a composite type
    project = PostgresProject.create(postgres_source, tmp_path_factory.mktemp("traps"), files, sql)
    project.build("--exclude-resource-types", "test", "unit_test")
    return project


def next_runs(copy, ddl):
    """New orders and a scheduled run, then the incremental models from empty."""
    copy.run(NEW_ORDERS, ddl)
    results = copy.dbt("build")
    stored = copy.tables()
    again = copy.dbt("run", "--full-refresh", "-s", "config.materialized:incremental")
    failed = {
        key.split(".")[2]
        for key, result in (*results.items(), *again.items())
        if result["status"] not in ("success", "pass")
    }
    return failed, len(results), (stored, copy.tables())


@pytest.fixture(scope="module")
def baseline(project):
    failed, count, states = next_runs(project.copy("baseline"), "SELECT")
    assert not failed
    return count, states


def faults(expected, actual, choices):
    """Whether a table is wrong, and whether it kept a name that should have changed."""
    if not actual or expected[1] != actual[1] or len(expected[0]) != len(actual[0]):
        return True, False
    pairs = list(zip(expected[0], actual[0], strict=True))
    wrong = any(
        old_type != new_type or new not in (old, *choices.get(old, ()))
        for (old, old_type), (new, new_type) in pairs
    )
    return wrong, any(new not in choices.get(old, [old]) for (old, _), (new, _) in pairs)


def lost_text(suite, project, copy):
    cases = yaml.safe_load((suite / "cases.yml").read_text())
    before, after = (
        b"\n".join(data for path, data in files_in(p.folder).items() if not path.startswith(".git"))
        for p in (project, copy)
    )
    return {
        name
        for name, case in cases.items()
        for text in case.get("keep", ())
        if text.encode() in before and text.encode() not in after
    }


@pytest.mark.parametrize("strategy", ["contain", "propagate"])
def test_no_repair_is_false_and_none_is_missed(suite, project, baseline, strategy):
    scenario = yaml.safe_load((suite / "scenarios" / f"rename-{strategy}.yml").read_text())
    traps = {*scenario["repair"], *scenario["either"]} - INEXPRESSIBLE
    assert len(traps) >= 50
    plan = project.plan("rename", "raw.orders.user_id", "customer_id", strategy=strategy)
    held = {f.consumer.name: f.detail for f in plan.findings if f.verdict == "held"}
    copy = project.copy(strategy, unified_diff(plan.patches))
    false, count, states = next_runs(copy, "ALTER TABLE raw.orders RENAME user_id TO customer_id")
    missed = held.keys() - set(scenario["either"])
    for expected, actual in zip(baseline[1], states, strict=True):
        for name, table in expected.items():
            choices = scenario.get("columns", {}).get(name, {})
            wrong, stayed = faults(table, actual.get(name), choices)
            false |= {name} if wrong else set()
            missed |= {name} if stayed and name not in held else set()
    edited = {f.consumer.name for f in plan.findings if f.verdict == "repaired"}
    false |= (edited & baseline[1][0].keys()) - traps
    false = (false - held.keys()) | lost_text(suite, project, copy)
    print(f"{len(traps)} traps: false {sorted(false)}, missed {sorted(missed)}, held {held}")
    assert not false
    assert count >= baseline[0], "a test was lost"
    assert missed == set()
