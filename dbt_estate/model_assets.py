"""A dbt project of the estate, as assets on dagster-dbt."""

import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dagster as dg
from dagster_dbt import DagsterDbtTranslator, DbtCliResource, dbt_assets
from packaging.version import Version

from remediation_defs.model.home import Home
from resources.scratch import Scratch

_DBT = str(Path(sys.executable).with_name("dbt"))


class _Dbt(DbtCliResource):
    @cached_property
    def _cli_version(self) -> Version:
        """The original runs `dbt --version`, which goes online to look for updates."""
        return Version(version("dbt-core"))


class _ByRelation(DagsterDbtTranslator):
    """Keys are schema and table, so that one project's source is another's model."""

    def get_asset_key(self, dbt_resource_props: Mapping[str, Any]) -> dg.AssetKey:
        return dg.AssetKey([dbt_resource_props["schema"], dbt_resource_props["name"]])

    def get_group_name(self, dbt_resource_props: Mapping[str, Any]) -> str:
        return str(dbt_resource_props["package_name"])


def model_assets(project: Path, manifest: Path, home: Home) -> dg.AssetsDefinition:
    @dbt_assets(manifest=manifest, name=project.name, dagster_dbt_translator=_ByRelation())
    def models(context: dg.AssetExecutionContext) -> Iterator[Any]:
        folder = str(project)
        dbt = _Dbt(project_dir=folder, profiles_dir=folder, target="dev", dbt_executable=_DBT)
        with Scratch(home, "estate") as target:
            yield from dbt.cli(["build"], context=context, target_path=target).stream()

    return models
