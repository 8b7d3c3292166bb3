"""Functions that dbt creates, and the models that call them."""

from contextlib import closing

import pytest

from remediation_defs.kinds import open_kind
from remediation_defs.model.change import Change, SchemaChange
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from resources.dbt.reader import describe_checkout
from resources.services import Services
from tests.support import migrations
from tests.support.postgres import settings_for
from tests.support.postgres_projects import PostgresProject
from tests.support.repos import commit

pytestmark = pytest.mark.slow

WAREHOUSE = """
CREATE SCHEMA raw;
CREATE TABLE raw.orders AS SELECT n AS id, n % 3 AS user_id FROM generate_series(1, 9) n;
CREATE SCHEMA analytics;
CREATE FUNCTION analytics.order_count(uid integer) RETURNS bigint LANGUAGE sql
AS 'select count(*) from raw.orders where user_id = uid';
"""
COUNT = "select count(*) from {{ source('raw', 'orders') }}\nwhere %s = uid\n"
FILES = {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
    "models/counts.sql": "select {{ function('order_count') }}(1) as n",
    "models/known.sql": "select {{ function('is_known') }}(1) as n",
    "functions/order_count.sql": COUNT % "user_id",
    "functions/is_known.sql": COUNT % "id",
    "functions/functions.yml": """
functions:
  - {name: order_count, arguments: &uid [{name: uid, data_type: int}], returns: {data_type: bigint}}
  - {name: is_known, arguments: *uid, returns: {data_type: bigint}}
""",
}


def test_a_function_is_held_with_its_callers_until_it_builds(postgres_source, tmp_path):
    project = PostgresProject.create(postgres_source, tmp_path, FILES, WAREHOUSE)
    repositories = (describe_checkout(project.folder),)
    settings = Settings(repositories=repositories, sandbox=settings_for("local"))
    services = Services(Home(tmp_path / "home"), settings)
    rename = Change(action="rename", relation="raw.orders", column="user_id", to="customer_id")
    migration = migrations.Change.open(services, SchemaChange(changes=(rename,)))

    findings = migration.plan()
    assert migrations.reasons(findings) == {
        "order_count": "not_run",
        "counts": "upstream_held",
        "is_known": "not_used",
        "known": "inputs_unchanged",
    }
    held = findings["order_count"]
    assert (held.file, held.line) == ("functions/order_count.sql", 2)

    def problems(files):
        head = commit(project.folder, files)
        with closing(open_kind("schema_change", services)) as kind:
            delivery = migration.delivery
            return kind.recheck(delivery.plan, {"shop": head}, delivery.decisions)

    migration.approve(order_count="handled", counts="handled")
    (problem,) = problems({})
    assert problem.startswith("order_count: It fails on the final schema")
    assert problems({held.file: COUNT % "customer_id"}) == ()
