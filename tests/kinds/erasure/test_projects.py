"""Erasure across dbt projects that share a warehouse."""

import shutil
from contextlib import closing

import pytest

from remediation_defs.kinds import open_kind
from remediation_defs.kinds.erasure.checking import erasure_plan_of
from remediation_defs.model.settings.repositories import DbtSettings, RepositorySettings
from tests.kinds.erasure import driver
from tests.kinds.erasure.test_cases import Case
from tests.support.repos import commit
from tests.support.stages import plan_stages

pytestmark = pytest.mark.slow


def test_models_that_share_a_unique_id_are_each_rebuilt_by_their_own_project(tmp_path):
    case = Case("mention", tmp_path)
    other = shutil.copytree(case.project, tmp_path / "other")
    model = "{{ config(alias='copied') }} select * from {{ source('raw', 'customers') }}"
    commit(other, {"models/stg_customers.sql": model})
    driver.dbt(case.warehouse, other, "run")
    repositories = [
        RepositorySettings(name=folder.name, location=str(folder), dbt=[DbtSettings()])
        for folder in (case.project, other)
    ]
    erasure = {"anchor": "raw.customers.email"}
    services = driver.make_services(tmp_path / "home", repositories=repositories, erasure=erasure)
    with closing(open_kind("erasure", services)) as kind:
        plan = plan_stages(services, kind, driver.receive(services, "ann@example.com").migration.id)
    rebuilt = {
        asset.table: asset.consumer.repository
        for asset in erasure_plan_of(plan).assets
        if asset.action == "rebuild" and not asset.blocker
    }
    assert not plan.verification.blockers
    assert rebuilt == {
        '"shop"."analytics"."stg_customers"': "shop",
        '"shop"."analytics"."copied"': "other",
    }
