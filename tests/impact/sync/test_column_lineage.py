"""`impact --column` after a sync, on a project that dbt has built."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from remediation_defs.impact.code_graph import code_graph
from remediation_defs.impact.merged_lineage import Subject, merge_lineage
from remediation_defs.impact.query import ask
from remediation_defs.impact.sync import sync_catalog
from remediation_defs.model.relation import Relation
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from resources.catalog.port import Proposal
from resources.catalog.urns import field_urn
from resources.dbt.reader import open_projects
from tests.support.postgres import source_cluster
from tests.support.repos import commit, make_repo
from tests.support.synced_shop import FILES, RAW, make_project, run_sql, services_for, urn

pytestmark = pytest.mark.slow

ORDERS = "{{ source('raw', 'orders') }}"
MODELS = {
    "buyers": "select user_id as buyer, total from {{ ref('totals') }}",
    "everyone": "select 0 as person union all select buyer from {{ ref('buyers') }}",
    "amounts": f"with o as (select * from {ORDERS}) select amount, 'user_id' as label from o",
    "filtered": "select id from {{ ref('paid') }} where user_id = 7",
    "after_filtered": "select * from {{ ref('filtered') }}",
    "from_history": "select user_id, dbt_valid_to from {{ ref('history') }}",
    "later_runs": "{{ config(materialized='incremental') }}"
    f" select id from {ORDERS} {{% if is_incremental() %}}"
    " where user_id > (select max(id) from {{ this }}) {% endif %}",
    "listed": "select {% for c in adapter.get_columns_in_relation(source('raw', 'orders')) %}"
    f" {{{{ c.name }}}} as o_{{{{ c.name }}}}, {{% endfor %}} 1 as one from {ORDERS}",
    "queried": "{% do run_query('create or replace table raw.touched as select 1') %}"
    " select * from {{ ref('stg_orders') }}",
    "unnamed": f"select max(user_id) from {ORDERS}",
    "after_unnamed": "select \"max(user_id)\" as top from {{ ref('unnamed') }}",
    "hard_coded": "select user_id from raw.orders",
}
SNAPSHOT = """{% snapshot history %}
{{ config(unique_key='id', strategy='check', check_cols='all') }}
select * from {{ ref('stg_orders') }}
{% endsnapshot %}"""
VIEWS = """
drop table raw.touched;
create view raw.renamed (a, b) as select id, user_id from orders;
create view raw.on_view as select a from raw.renamed where b > 0;
create view raw.on_model as select total from main."UserTotals";
create view raw.by_pattern as select columns('user.*') from raw.orders;
"""


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder = tmp_path_factory.mktemp("columns")
    warehouse = folder / "shop.duckdb"
    files = FILES | {f"models/{name}.sql": sql for name, sql in MODELS.items()}
    repository = make_project(
        folder / "shop", warehouse, files | {"snapshots/history.sql": SNAPSHOT}
    )
    run_sql(warehouse, RAW)
    copy = shutil.copytree(folder / "shop", folder / "built")
    subprocess.run([Path(sys.executable).with_name("dbt"), "build", "-q"], cwd=copy, check=True)
    run_sql(warehouse, VIEWS)
    before = hashlib.sha256(warehouse.read_bytes()).digest()
    services = services_for(folder / "home", repository)
    synced = sync_catalog(services)
    untouched = hashlib.sha256(warehouse.read_bytes()).digest() == before
    return SimpleNamespace(services=services, synced=synced, untouched=untouched, folder=folder)


def impact(services, target="raw.orders"):
    """Each consumer's columns that derive from user_id, or None for table evidence."""
    consumers = ask(services, target, "user_id").lineage.consumers
    return {a.name.rpartition(".")[2]: a.columns if a.reads_column else None for a in consumers}


def lineage(services, entity):
    return services.catalog.get([entity], ["upstreamLineage"])[entity]["upstreamLineage"].value


@pytest.mark.parametrize("target", ["raw.orders", urn("duckdb", "raw.orders")])
def test_exactly_the_users_of_the_column_have_column_evidence(shop, target):
    assert impact(shop.services, target) == {
        **dict.fromkeys(["stg_orders", "paid", "totals", "history"], ("user_id",)),
        **dict.fromkeys(["from_history", "hard_coded"], ("user_id",)),
        "buyers": ("buyer",),
        "everyone": ("person",),
        "listed": ("o_user_id",),
        "renamed": ("b",),
        "unnamed": ("max(user_id)",),
        "after_unnamed": ("top",),
        **dict.fromkeys(["filtered", "later_runs", "on_view"], ()),
        **dict.fromkeys(["amounts", "after_filtered", "on_model", "revenue"]),
        **dict.fromkeys(["queried", "by_pattern"]),
    }


def test_a_model_that_queries_while_rendering_is_named_and_reaches_no_warehouse(shop):
    assert shop.untouched
    assert str(shop.synced).endswith("could not be rendered or bound: by_pattern, queried.")
    notes = ask(shop.services, "raw.orders", "user_id").notes
    assert "The last sync has no column lineage for today's code of: queried." in notes


def test_a_plan_sees_the_lineage_that_it_saw_before_columns_were_synced(
    shop, tmp_path, monkeypatch
):
    shutil.copytree(shop.services.home.cache, tmp_path / "cache")
    services = services_for(tmp_path, *shop.services.settings.repositories)
    with monkeypatch.context() as patched:
        patched.setattr("remediation_defs.impact.sync._add_columns", lambda *_: [])
        sync_catalog(services)
    report, buyers = urn("tableau", "report"), urn("duckdb", "main.buyers")
    entry = {"upstreamType": "FIELD_SET", "upstreams": [field_urn(buyers, "buyer")]}
    loaded = {
        "upstreams": [{"dataset": buyers, "type": "TRANSFORMED"}],
        "fineGrainedLineages": [
            entry | {"downstreamType": "FIELD", "downstreams": [field_urn(report, "who")]}
        ],
    }
    services.catalog.emit([Proposal(report, "upstreamLineage", loaded)])
    orders = Relation("shop", "raw", "orders")
    code = code_graph([orders], open_projects(services))

    def pinned():
        subjects = [Subject(relation=orders, columns=("user_id",))]
        return merge_lineage(services.catalog, services.settings, subjects, code)

    before = pinned()
    assert sync_catalog(services).changed
    assert impact(services)["report"] == ("who",)
    assert pinned() == before


def test_a_later_sync_removes_stale_edges_and_keeps_loaded_ones(shop):
    services, buyers = shop.services, urn("dbt", "main.buyers")
    assert sync_catalog(services).changed == 0
    stored = lineage(services, buyers)
    theirs = {
        k: v for k, v in stored["fineGrainedLineages"][1].items() if k != "transformOperation"
    }
    stored["fineGrainedLineages"].append(theirs)
    services.catalog.emit([Proposal(buyers, "upstreamLineage", stored)])
    changed = {
        "models/buyers.sql": "select 1 as buyer from {{ ref('totals') }}",
        "models/filtered.sql": "select id from {{ ref('paid') }}",
        "models/hard_coded.sql": "select 1 as user_id",
    }
    commit(shop.folder / "shop", changed)
    run_sql(shop.folder / "shop.duckdb", "create or replace view raw.on_view as select 1")
    sync_catalog(services)
    found = impact(services)
    assert [found[name] for name in ("buyers", "everyone", "filtered")] == [None] * 3
    assert not {"hard_coded", "on_view"} & found.keys()
    assert lineage(services, buyers)["fineGrainedLineages"] == [theirs]


def test_on_postgresql_unbuilt_models_and_views_are_traced(tmp_path):
    views = """
    create table public.copies as select * from raw.orders;
    create view raw.renamed as select id, user_id as "Buyer" from raw.orders;
    create view public.known as select id from raw.renamed where "Buyer" > 0;
    create view raw.on_known as select known.id from known, copies where user_id > 0;
    """
    with source_cluster() as cluster:
        output = cluster.output(cluster.create(RAW + views))
        files = {f"models/{name}.sql": MODELS[name] for name in ("queried", "listed")}
        files["profiles.yml"] = json.dumps({"shop": {"outputs": {"default": output}}})
        checkout = make_repo(tmp_path / "shop", FILES | files)
        repository = RepositorySettings(name="shop", location=str(checkout), dbt=(DbtSettings(),))
        services = services_for(tmp_path / "home", repository)
        sync_catalog(services)
    assert impact(services) == {
        **dict.fromkeys(["stg_orders", "paid", "totals"], ("user_id",)),
        "listed": ("o_user_id",),
        "renamed": ("Buyer",),
        "known": (),
        **dict.fromkeys(["queried", "on_known", "revenue"]),
    }
