"""The rebuild list, run by a shell with real dbt and compared with a clean build."""

import os
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import pytest

from remediation_defs.impact.sync import sync_catalog
from remediation_defs.kinds.incident.impact import whole_impact
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.kinds.incident.manual import raise_incident
from remediation_defs.kinds.incident.targets import Exposure
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from resources.dbt.reader import describe_checkout
from resources.services import Services
from tests.support.repos import commit, make_repo

pytestmark = pytest.mark.slow

YEAR = datetime.now(UTC).year - 2
OLD, NEW = datetime(YEAR, 6, 1), datetime.now(UTC).replace(tzinfo=None) - timedelta(days=1)
APPENDS = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}"
STAGED = "select * from {{ ref('staged') }}"


def model(materialized, sql, more=""):
    return "{{ config(materialized='" + materialized + "'" + more + ") }}\n" + sql


def project(name, source_schema, source_table):
    return {
        ".gitignore": "target/\nlogs/\n.user.yml\n",
        "dbt_project.yml": f"name: {name}\nprofile: shop\n",
        "profiles.yml": "shop:\n  target: live\n  outputs:\n"
        "    live: {type: duckdb, path: ../shop.duckdb}\n",
        "models/sources.yml": f"sources:\n- name: up\n  schema: {source_schema}\n"
        f"  tables: [{{name: {source_table}}}, {{name: events}}]\n",
    }


SHOP = project("shop", "raw", "prices") | {
    "models/staged.sql": model(
        "view", "select * from {{ source('up', 'prices') }}", ", event_time='sold'"
    ),
    "models/inlined.sql": model("ephemeral", STAGED),
    "models/ledger.sql": model("incremental", "select * from {{ ref('inlined') }}" + APPENDS),
    # The name `ledger` also selects this folder, whose model has rows that nothing can restore.
    "models/ledger/archive.sql": model(
        "incremental", "select * from {{ source('up', 'events') }}" + APPENDS
    ),
    "models/totals.sql": model(
        "table", "select sum(cost) * {{ var('rate').euro }} as cost from {{ ref('ledger') }}"
    ),
    "models/it's.sql": model("table", STAGED, ", alias='odd'"),
    "models/batched.sql": model(
        "incremental",
        STAGED,
        ", incremental_strategy='microbatch', event_time='sold', batch_size='year', "
        f"begin='{YEAR}-01-01', full_refresh=false",
    ),
    "models/protected.sql": model("incremental", STAGED + APPENDS, ", full_refresh=false"),
    "snapshots/versions.sql": "{% snapshot versions %}{{ config(unique_key='id', "
    "strategy='check', check_cols=['cost']) }}" + STAGED + "{% endsnapshot %}",
    "models/peak.sql": model("table", "select max(cost) as cost from {{ ref('versions') }}"),
}
FINANCE = project("finance", "main", "totals") | {
    "models/report.sql": model("table", "select cost from {{ source('up', 'totals') }}"),
}
LATE = {"models/late.sql": model("table", "select cost from {{ ref('report') }}")}


def shell(folder, script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "DO_NOT_TRACK": "1"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def load(folder, cost, event):
    with duckdb.connect(folder / "shop.duckdb") as db:
        db.execute("create schema if not exists raw")
        db.execute(
            "create or replace table raw.prices as "
            "select * from (values (1, ?, ?), (2, 7, ?)) as t(id, cost, sold)",
            [cost, OLD, NEW],
        )
        db.execute("create or replace table raw.events as select ? as id", [event])


def build(folder, cost):
    (folder / "shop.duckdb").unlink(missing_ok=True)
    load(folder, cost, event=1)
    shell(folder, "cd shop; dbt build --vars 'rate: {euro: 2}'; cd ../finance; dbt build")


def rows(folder):
    with duckdb.connect(folder / "shop.duckdb") as db:
        names = [name for (name,) in db.execute("show tables").fetchall()]
        kept = "columns(lambda c: c not like 'dbt_%')"
        return {n: db.execute(f"select {kept} from {n} order by all").fetchall() for n in names}


def test_the_commands_heal_all_but_what_the_list_leaves_to_a_person(tmp_path):
    estate = tmp_path / "it's $HOME"
    make_repo(estate / "shop", SHOP)
    make_repo(estate / "finance", FINANCE | LATE)
    build(estate, cost=5)
    wanted = rows(estate)
    build(estate, cost=500)
    commit(estate / "finance", dict.fromkeys(LATE))
    repositories = (
        describe_checkout(estate / "finance"),
        describe_checkout(estate / "shop", target="live", vars={"rate": {"euro": 2}}),
    )
    services = Services(Home(tmp_path / "home"), Settings(repositories=repositories))
    sync_catalog(services)
    commit(estate / "finance", LATE)  # the catalog has not heard of it
    incident = raise_incident(services, ["raw.prices"], [], "Cents", "high")
    steps = Exposure.of(whole_impact(services, Activation(incident=incident))).rebuild

    load(estate, cost=5, event=2)
    shell(tmp_path, "\n".join(command for step in steps for command in step.commands))

    healed = rows(estate)
    assert healed.keys() == wanted.keys() >= {"batched", "odd", "late", "archive"}
    assert {name for name in wanted if healed[name] != wanted[name]} == {
        "protected",
        "versions",
        "peak",
    }
    step_of = {id_.split(".")[2]: step for step in steps for id_ in step.consumers}
    assert (step_of["protected"].name, step_of["protected"].commands) == ("protected", ())
    assert "no dbt command heals" in step_of["versions"].description
    assert (
        "Still bad after this, unless you first corrected versions: peak." in step_of["peak"].notes
    )
    assert "loses rows" in step_of["ledger"].notes[0]
    assert not {"inlined", "archive"} & step_of.keys()
