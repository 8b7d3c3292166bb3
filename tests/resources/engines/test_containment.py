"""What a project does by accident stays in the sandbox, in dbt's connections and in ours."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from remediation_defs.model.relation import Relation
from resources.engines.interface import SqlError
from tests.support.duckdb_files import duckdb_target
from tests.support.postgres import settings_for, source_cluster

ESCAPES = {
    "copy_out": "copy (select 1) to '{outside}/out.csv'",
    "copy_up": "copy (select 1) to '../out.csv'",
    "copy_over_a_source": "copy (select 1 as n) to '{outside}/data/a.csv'",
    "copy_in_place": "copy (select 1 as n) to '{outside}/data/a.csv' (use_tmp_file false)",
    "copy_beside_a_source": "copy (select 1 as n) to '{outside}/data/c.csv'",
    "attach_the_warehouse": "attach '{outside}/shop.duckdb' as real",
    "export": "export database '{outside}/dump'",
    "install": "install spatial from '{outside}'",
    "unlock": "set enable_external_access = true",
    "log_to_a_file": "set log_query_path = '{outside}/log'",
}
IN_PLACE = [
    "copy (select 'é') to '{data}/a.csv' (use_tmp_file false)",
    'COPY /* a /* b */ \' */ main.t (n, m) TO "{data}/a.csv" WITH (USE_TMP_FILE 0)',
    "select 1; copy t to $x${data}/./a.csv$x$ (use_tmp_file false)",
    "copy t to 'file://{data}/a.csv' (use_tmp_file false)",
    "copy t to e'{data}/a.csv' (use_tmp_file false)",
    "copy t to ('{data}/' || 'a.csv') (use_tmp_file false)",
    "copy t to '.'\n'./project/data/a.csv' (use_tmp_file false)",
    "copy t to '../project/data/a.csv' (use_tmp_file false)",
    "copy t to '{data}/a.csv' (partition_by n, overwrite)",
    "copy t to '{data}/a.csv' (per_thread_output, overwrite)",
    "copy t to '{data}/*.csv'",
    "explain analyze copy t to '{data}/a.csv' (use_tmp_file false)",
    "prepare p as copy t to '{data}/a.csv' (use_tmp_file false); execute p",
    "with c as (copy t to '{data}/a.csv' (use_tmp_file false)) from c",
    "attach if not exists '{data}/*.csv' as made (type duckdb)",
]
HARMLESS = [
    "copy t from '{data}/pairs.csv'",
    "copy (from '{data}/a.csv') to 'out.csv' (use_tmp_file false)",
    "copy t to out.csv",
    "attach ':memory:' as spare; copy from database spare to shop",
    "select 'copy t to ''{data}/a.csv''' -- copy t to '{data}/a.csv'",
    "select copy similar to '/a%' from (select 'a' as copy)",
    "create table copy (n int); alter table copy rename n to m",
]


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    duckdb_target(folder, "create table prices as select 3 as price", "archive")
    (folder / "data").mkdir()
    for name in ("a", "b"):
        (folder / "data" / f"{name}.csv").write_text("n\n7\n")
    return duckdb_target(
        folder,
        "create table orders as select 1 as id",
        attach=[{"path": "archive.duckdb", "alias": "old"}],
        extensions=["json"],
        settings={
            "TimeZone": "Asia/Tokyo",
            "temp_directory": str(folder),
            "s3_session_token": "hunter2",
        },
        secrets=[{"type": "s3", "key_id": "id", "secret": "hunter2"}],
        external_root=str(folder),
    )


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work" / "models").mkdir(parents=True)
    return tmp_path / "work"


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def dbt_run(workspace, output, models):
    """Each model's status and message."""
    project = {"name": "shop", "profile": "shop", "flags": {"send_anonymous_usage_stats": False}}
    (workspace / "dbt_project.yml").write_text(json.dumps(project))
    profiles = {"shop": {"target": "dev", "outputs": {"dev": output}}}
    (workspace / "profiles.yml").write_text(json.dumps(profiles))
    for name, sql in models.items():
        (workspace / "models" / f"{name}.{'py' if sql.startswith('def') else 'sql'}").write_text(
            sql
        )
    run = subprocess.run(
        [Path(sys.executable).with_name("dbt"), "run"], cwd=workspace, capture_output=True
    )
    results = workspace / "target" / "run_results.json"
    assert results.exists(), run.stdout.decode()
    return {
        result["unique_id"].rpartition(".")[2]: f"{result['status']}: {result['message']}"
        for result in json.loads(results.read_text())["results"]
    }


def hooked(statement):
    return f'{{{{ config(post_hook="{statement}") }}}} select 1 as n'


def test_our_queries_read_the_projects_files_and_write_none(project, workspace, sandboxes):
    before, sandbox = files_in(project.folder), sandboxes(project)
    output = sandbox.profile(project, workspace, ["data/a.csv", f"{project.folder}/data/*.csv"])
    assert "hunter2" not in json.dumps(output)
    assert sandbox.execute("from 'data/a.csv'") == [(7,)]
    assert sandbox.execute(f"select sum(n) from '{project.folder}/data/*.csv'") == [(14,)]
    assert sandbox.execute("select current_setting('TimeZone')") == [("Asia/Tokyo",)]
    for statement in ESCAPES.values():
        with pytest.raises(SqlError, match=r"disabled|locked"):
            sandbox.execute(statement.format(outside=project.folder))
    assert files_in(project.folder) == before


@pytest.fixture
def reading(project, workspace, sandboxes):
    """Runs a statement in a sandbox that may read the project's files where they are."""
    data, sandbox = project.folder / "data", sandboxes(project)
    (data / "pairs.csv").write_text("n,m\n1,2\n")
    sandbox.profile(project, workspace, [f"{data}/*.csv"])
    sandbox.execute("create table t as select 1 as n, 2 as m")
    return lambda statement: sandbox.execute(statement.format(data=data))


@pytest.mark.parametrize("statement", IN_PLACE)
def test_a_file_that_may_be_read_cannot_be_written(project, reading, statement):
    before = files_in(project.folder)
    with pytest.raises(SqlError, match="disabled"):
        reading(statement)
    assert files_in(project.folder) == before


def test_statements_that_write_nothing_outside_still_run(reading):
    for statement in HARMLESS:
        reading(statement)
    assert reading("select count(*) from t, 'out.csv'") == [(4,)]


def test_a_file_outside_the_project_is_read_only_once_the_settings_name_it(
    project, workspace, sandboxes, tmp_path
):
    rates = tmp_path / "rates.csv"
    rates.write_text("rate\n2\n")
    closed, opened = sandboxes(project), sandboxes(project, readable=[str(rates)])
    for sandbox in (closed, opened):
        sandbox.profile(project, workspace, ())
    assert opened.execute(f"from '{rates}'") == [(2,)]
    with pytest.raises(SqlError, match="disabled"):
        closed.execute(f"from '{rates}'")


@pytest.mark.slow
def test_dbt_on_duckdb_builds_in_the_sandbox_and_nowhere_else(project, workspace, sandboxes):
    before, sandbox = files_in(project.folder), sandboxes(project)
    sandbox.load([Relation("shop", "main", "orders"), Relation("old", "main", "prices")])
    output = sandbox.profile(project, workspace, ["data/b.csv", f"{project.folder}/data/a.csv"])
    sandbox.fork("after")
    external = "{{{{ config(materialized='external'{}) }}}} select 1 as n"
    allowed = {
        "joined": "{{ config(materialized='table') }} select *, current_setting('TimeZone') as zone"
        " from orders, old.prices, 'data/b.csv'",
        "exported": external.format(""),
        "writes_to_the_attachment": "{{ config(database='old') }} select 1 as n",
        "in_python": "def model(dbt, session):\n    return dbt.ref('joined').limit(1)",
        "sets_a_limit": hooked("set memory_limit = '1GB'"),
    }
    escapes = {name: hooked(sql.format(outside=project.folder)) for name, sql in ESCAPES.items()}
    escapes["exported_outside"] = external.format(f", location='{project.folder}/out.parquet'")
    results = dbt_run(workspace, output, allowed | escapes)
    assert {name for name, result in results.items() if result.startswith("success")} == {*allowed}
    assert all("disabled" in results[name] or "locked" in results[name] for name in escapes)
    assert sandbox.execute("from joined, exported") == [(1, 3, 7, "Asia/Tokyo", 1)]
    assert files_in(project.folder) == before
    sandbox.use("main")
    assert len(sandbox.tables()) == 2


@pytest.mark.slow
def test_dbt_on_postgresql_builds_in_a_container_by_its_socket(workspace, sandboxes):
    settings = settings_for("container")
    with source_cluster() as source:
        database = source.create('create table orders as select 1 as id, 2 as "ID"')
        target = source.target(database)
        target = replace(target, output={**target.output, "password": "hunter2"})
        sandbox = sandboxes(target, **settings.model_dump())
        sandbox.load([Relation(database, "public", "orders")])
    output = sandbox.profile(target, workspace, ())
    assert "hunter2" not in json.dumps(output)
    sandbox.fork("after")
    granted = "{{ config(grants={'select': ['builder']}) }} select \"ID\" from orders"
    models = {"granted": granted, "shell": hooked("copy (select 1) to program 'true'")}
    results = dbt_run(workspace, output, models)
    assert results["granted"].startswith("success") and "program" in results["shell"]
    assert sandbox.execute("table analytics.granted") == [(2,)]
    sandbox.use("main")
    assert len(sandbox.tables()) == 1
