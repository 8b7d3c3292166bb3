"""What PostgreSQL refuses or tells apart, where DuckDB does not."""

import pytest

from remediation_defs.report.diff import unified_diff
from tests.support.postgres import settings_for
from tests.support.postgres_projects import PostgresProject, profiles
from tests.support.repos import commit

pytestmark = pytest.mark.slow

WAREHOUSE = """
CREATE SCHEMA raw;
CREATE TABLE raw."Visits" AS
SELECT n AS id, n % 7 AS "UserId", n % 5 + 100 AS userid FROM generate_series(1, 400) n;
CREATE TABLE raw.parcels AS
SELECT n AS id, (n * 11)::text AS code, n * 3 AS grams FROM generate_series(1, 20) n;
CREATE SCHEMA reports;
CREATE VIEW reports.weights AS SELECT id, grams FROM raw.parcels;
CREATE VIEW reports.heavy AS SELECT id, grams FROM reports.weights WHERE grams > 30;
CREATE TABLE raw.depots AS SELECT n AS id, n * 2 AS bays FROM generate_series(1, 5) n;
CREATE FUNCTION raw.all_bays() RETURNS bigint LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT sum(bays) FROM raw.depots); END';
"""
VISITS, PARCELS = "{{ source('raw', 'Visits') }}", "{{ source('raw', 'parcels') }}"
NEWER = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
FILES = {
    "models/sources.yml": """
sources:
  - name: raw
    tables:
      - name: Visits
        columns:
          - {name: UserId, quote: true, data_tests: [not_null]}
          - {name: userid, data_tests: [not_null]}
      - name: parcels
""",
    "models/quoted.sql": f'select id, "UserId" from {VISITS}\n',
    "models/folded.sql": f"select id, UserId from {VISITS}\n",
    "models/both.sql": f'select "UserId", userid from {VISITS} where "UserId" < USERID\n',
    "models/refreshed.sql": "{{ config(materialized='materialized_view') }}\n"
    f"select id, userid from {VISITS}\n",
    "models/after_refreshed.sql": "select userid from {{ ref('refreshed') }}\n",
    "models/everything.sql": f"select * from {VISITS}\n",
    "models/visit_log.sql": "{{ config(materialized='incremental', unique_key='id') }}\n"
    f'select id, "UserId", userid from {VISITS} {NEWER}\n',
    "snapshots/visit_history.sql": "{% snapshot visit_history %}\n"
    "{{ config(unique_key='id', strategy='check', check_cols='all') }}\n"
    f"select * from {VISITS}\n{{% endsnapshot %}}\n",
    "models/parcel_log.sql": "{{ config(materialized='incremental', unique_key='code') }}\n"
    f"select id, code from {PARCELS} {NEWER}\n",
    "models/parcel_weights.sql": f"select id, grams from {PARCELS}\n",
    "models/capacity.sql": "select raw.all_bays() as total\n",
}


@pytest.fixture(scope="module")
def project(postgres_source, tmp_path_factory):
    parent = tmp_path_factory.mktemp("rules")
    project = PostgresProject.create(postgres_source, parent, FILES, WAREHOUSE)
    project.build()
    return project


@pytest.fixture(scope="module")
def renamed(project):
    return project.plan("rename", "raw.Visits.UserId", "VisitorId")


def by_name(verification):
    return {finding.consumer.name: finding for finding in verification.findings}


def test_a_quoted_name_is_renamed_and_its_lower_case_twin_is_not(project, renamed):
    findings = by_name(renamed)
    assert not [name for name, finding in findings.items() if finding.verdict == "held"]
    assert findings["folded"].verdict == "unaffected"
    assert {findings[n].verdict for n in ("quoted", "both", "everything")} == {"repaired"}
    repaired = project.patched("quoted", renamed)
    assert [name for name, _ in repaired.tables("raw")["Visits"][0]] == [
        "id",
        "VisitorId",
        "userid",
    ]
    repaired.build()
    assert repaired.tables() == project.tables()


def test_stored_history_is_rehearsed(renamed):
    for name in ("visit_log", "visit_history"):
        assert {"same_rows", "same_history"} <= set(by_name(renamed)[name].proofs)


def test_the_lower_case_twin_is_renamed_alone_and_a_sample_is_declared(project):
    sandbox = settings_for("local", sample_rows=100)
    plan = project.plan("rename", "raw.Visits.userid", "account_id", sandbox, strategy="propagate")
    findings = by_name(plan)
    assert findings["quoted"].verdict == "unaffected"
    assert findings["folded"].outputs == {"userid": "account_id"}
    assert "same_rows" in findings["folded"].proofs
    assert any("sample" in note for note in findings["folded"].notes)
    assert any("Visits" in note and "400" in note for note in plan.notes)
    assert findings["refreshed"].outputs == {}, "dbt would only refresh it, under its old names"
    repaired = project.patched("twin", plan)
    repaired.build()
    now, then = repaired.tables(), project.tables()
    assert now["folded"][1] == then["folded"][1]
    assert all(now[name] == then[name] for name in ("quoted", "visit_log", "visit_history"))


def test_text_to_bigint_on_a_built_incremental_model_is_reported(project):
    plan = project.plan("retype", "raw.parcels.code", "bigint")
    finding = by_name(plan)["parcel_log"]
    assert finding.verdict != "unaffected"
    unrepaired = project.copy("unrepaired")
    unrepaired.run(*(sql for step in plan.steps for sql in step.sql))
    assert unrepaired.dbt("run", "-s", "parcel_log")["model.shop.parcel_log"]["status"] == "error"
    assert (finding.verdict, finding.reason) == ("repaired", "cast_added"), unified_diff(
        plan.patches
    )
    repaired = project.patched("cast", plan)
    repaired.run("INSERT INTO raw.parcels VALUES (21, 5000000000, 1)")
    repaired.build("-s", "parcel_log")
    assert repaired.run("SELECT code FROM analytics.parcel_log WHERE id = 21") == [("5000000000",)]


def test_a_retype_under_a_view_on_a_view_applies_and_rolls_back(project):
    plan = project.plan("retype", "raw.parcels.grams", "bigint")
    assert not [note for note in plan.notes if "needs work" in note]
    assert "cascade" not in " ".join(sql for step in plan.steps for sql in step.sql).lower()
    changed = project.patched("views", plan)
    columns, rows = changed.tables("reports")["heavy"]
    assert (columns[1], rows) == (("grams", "bigint"), project.tables("reports")["heavy"][1])
    changed.run(*(sql for step in reversed(plan.steps) for sql in step.rollback))
    for schema in ("raw", "reports", "analytics"):
        assert changed.tables(schema) == project.tables(schema)


def test_a_model_that_reads_the_column_through_a_stored_function_is_held(project):
    findings = by_name(project.plan("rename", "raw.depots.bays", "docks"))
    reasons = {name: finding.reason for name, finding in findings.items()}
    assert reasons == {"raw.all_bays()": "warehouse_view", "capacity": "upstream_held"}


def test_a_detected_drop_is_not_taken_for_the_surviving_twin(project):
    dropped = project.copy("dropped")
    dropped.run('ALTER TABLE raw."Visits" DROP "UserId" CASCADE')
    commit(dropped.folder, {"profiles.yml": profiles(project.cluster.output(dropped.database))})
    findings = by_name(dropped.plan("drop", "raw.Visits.UserId", detected=True))
    assert (findings["folded"].verdict, findings["folded"].outputs) == ("unaffected", {})
    assert findings["both"].reason == "used_in_logic"
