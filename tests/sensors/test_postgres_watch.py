"""A database server gives no sign of having changed, so the sensor reads it at an interval."""

import json

import pytest

from remediation_defs.impact.sync import sync_catalog
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from tests.support.postgres import postgres_source  # noqa: F401
from tests.support.repos import make_repo
from tests.support.synced_shop import FILES, RAW, services_for

pytestmark = pytest.mark.slow


def test_a_change_on_postgresql_is_found_at_the_next_visit(postgres_source, watch, tmp_path):  # noqa: F811
    database = postgres_source.create(RAW)
    profile = {"shop": {"target": "dev", "outputs": {"dev": postgres_source.output(database)}}}
    checkout = make_repo(tmp_path / "shop", {**FILES, "profiles.yml": json.dumps(profile)})
    repository = RepositorySettings(name="shop", location=str(checkout), dbt=(DbtSettings(),))
    watcher = watch(services_for(tmp_path / "home", repository))
    sync_catalog(watcher.services)
    watcher.tick()
    postgres_source.run(database, 'alter table raw.orders rename user_id to "User_ID"')
    watcher.tick()
    assert watcher.detected == []
    watcher.now += watcher.services.settings.sensor.warehouse_seconds
    watcher.tick()
    assert watcher.detected == [f"rename {database}.raw.orders.user_id to User_ID"]
