"""Models that dbt-duckdb writes to a file."""

import pytest

from remediation_defs.model.change import Change
from tests.consumers.dbt.harness import Estate, bundle
from tests.support import migrations

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("strategy", ["contain", "propagate"])
def test_a_model_that_is_read_back_from_csv_is_repaired(tmp_path, strategy):
    small = bundle("small.txt")
    files = {path: small[path] for path in ("profiles.yml", ".gitignore", "dbt_project.yml")} | {
        "models/export.sql": "{{ config(materialized='external', location='export.csv') }}"
        "select id, note from raw.orders",
        "models/reader.sql": "select id, upper(note) as loud from {{ ref('export') }}",
        "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]",
    }
    estate = Estate.create(tmp_path, files, "create table raw.orders as select 1 id, 'a' note;")
    rename = Change(action="rename", relation="raw.orders", column="note", to="remark")

    plan = migrations.Change.open(*estate.request(rename, strategy=strategy)).plan()

    reader = "inputs_unchanged" if strategy == "contain" else "edited"
    assert migrations.reasons(plan) == {"export": "edited", "reader": reader}
