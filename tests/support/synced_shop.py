"""A small dbt project with a DuckDB warehouse, for the catalog and sensor tests."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb

from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.catalog import CatalogSettings
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from resources.catalog.urns import dataset_urn
from resources.services import Services
from tests.support.repos import make_repo

PROFILE = """
shop:
  target: dev
  outputs:
    dev: {{type: duckdb, path: '{path}'}}
"""
FILES = {
    "dbt_project.yml": "name: shop\nprofile: shop\n",
    "models/sources.yml": """
sources:
  - name: raw
    tables:
      - name: orders
        description: One row for each order.
        columns: [{name: user_id, description: Who ordered.}]
""",
    "models/stg_orders.sql": "select id, user_id, amount from {{ source('raw', 'orders') }}\n",
    "models/paid.sql": "{{ config(materialized='ephemeral') }}\n"
    "select * from {{ ref('stg_orders') }} where amount > 0\n",
    "models/totals.sql": "{{ config(materialized='table', alias='UserTotals', tags=['daily'], "
    "meta={'owner': 'finance@example.com'}) }}\n"
    "select user_id, sum(amount) as total from {{ ref('paid') }} group by 1\n",
    "models/exposures.yml": """
exposures:
  - name: revenue
    type: dashboard
    owner: {name: Finance Team}
    depends_on: ["ref('totals')"]
""",
}
RAW = """
create schema raw;
create table raw.orders (id integer, user_id integer, amount decimal(10, 2));
insert into raw.orders values (1, 7, 10.5), (2, 7, 4), (3, 8, 1);
create table raw.stores (id integer, city varchar);
"""


def urn(platform: str, name: str) -> str:
    return dataset_urn(platform, f"shop.{name}")


def run_sql(warehouse: Path, sql: str) -> None:
    with duckdb.connect(warehouse) as connection:
        connection.execute(sql)


@contextmanager
def in_use(warehouse: Path):
    """Another process has the file open for writing, as `dbt run` does."""
    code = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    arguments = [sys.executable, "-c", code, str(warehouse)]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        yield
        holder.communicate(b"\n")


def make_project(folder: Path, warehouse: Path, files=FILES) -> RepositorySettings:
    make_repo(folder, {**files, "profiles.yml": PROFILE.format(path=warehouse)})
    return RepositorySettings(name=folder.name, location=str(folder), dbt=(DbtSettings(),))


def services_for(home: Path, *repositories: RepositorySettings, **settings) -> Services:
    home.mkdir(parents=True, exist_ok=True)
    settings.setdefault("catalog", CatalogSettings(backend="embedded"))
    return Services(Home(home), Settings(repositories=repositories, **settings))


def with_settings(services: Services, **sections) -> Services:
    """Other settings, on the catalog that is already open."""
    changed = Services(services.home, services.settings.model_copy(update=sections))
    vars(changed)["catalog"] = services.catalog
    return changed
