"""The Dagster code location."""

from importlib import import_module
from pkgutil import iter_modules

import dagster as dg

import sensors
from remediation_defs.assets.graph import graph
from remediation_defs.kinds import open_kind
from resources.dagster_wiring import runtime_resource


def _sensors() -> list[dg.SensorDefinition]:
    modules = [import_module(f"sensors.{each.name}") for each in iter_modules(sensors.__path__)]
    values = (value for module in modules for value in vars(module).values())
    return list({v.name: v for v in values if isinstance(v, dg.SensorDefinition)}.values())


defs = dg.Definitions.merge(graph(runtime_resource(open_kind)), dg.Definitions(sensors=_sensors()))
