import json
from dataclasses import replace

import pytest

from remediation_defs.model.relation import Relation
from resources.dbt.project import Rendering
from resources.engines.clone import Clone
from tests.resources.dbt.projects import BASE, services_for, session_for, statuses
from tests.support.postgres import settings_for, source_cluster
from tests.support.repos import make_repo

pytestmark = pytest.mark.slow

FILES = BASE | {
    "models/a.sql": "{{ config(materialized='incremental', schema=target.user) }}"
    "select * from {{ source('app', 'Orders') }}",
    "models/b.sql": "select * from {{ ref('a') }}",
    "models/schema.yml": """
sources: [{name: app, schema: raw, tables: [{name: Orders, quoting: {identifier: false}}]}]
models: [{name: b, columns: [{name: id, data_tests: [unique]}]}]
""",
}
MODELS = ["model.shop.a", "model.shop.b"]
COLUMNS = Rendering(MODELS[1], "{{ adapter.get_columns_in_relation(ref('a')) | length }}")


def test_a_postgres_project_renders_builds_and_tests_in_each_clone(tmp_path):
    with source_cluster() as source:
        database = source.create("create schema raw; create table raw.orders as select 1 as id")
        profile = {"shop": {"target": "dev", "outputs": {"dev": source.output(database)}}}
        folder = make_repo(tmp_path / "shop", FILES | {"profiles.yml": json.dumps(profile)})
        services = services_for(folder, tmp_path / "home")
        settings = services.settings.model_copy(update={"sandbox": settings_for("local")})
        with session_for(replace(services, settings=settings)) as (project, sandbox, session):
            orders = project.nodes["source.shop.app.Orders"].relation
            assert orders == Relation(database, "raw", "orders")
            sandbox.load([orders])
            sandbox.fork("built")
            changed = session.parse({"models/a.sql": FILES["models/a.sql"] + " where true"})
            assert changed.nodes[MODELS[0]].relation == Relation(database, "analytics_reader", "a")
            tests = [key for key in project.nodes if key.startswith("test.")]
            for expected in ("pass", "fail"):
                built = session.build(MODELS, full_refresh=False)
                assert statuses(built) == {"a": "success", "b": "success"}
                assert statuses(session.test(tests)) == {"unique_b_id": expected}
            assert session.render([COLUMNS])[0].sql == "1"
            others = "select count(*) from pg_stat_activity where application_name = 'dbt'"
            assert sandbox.execute(others) == [(0,)]
            assert session.render([COLUMNS], clone=Clone(sandbox))[0].sql == "0"
        assert source.run(database, "select to_regclass('analytics.b')") == [(None,)]
