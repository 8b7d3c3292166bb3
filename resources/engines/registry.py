"""Picks the engine for a set of dbt targets. Each is imported only when it is needed."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from remediation_defs.model.errors import BadInput
from resources.engines.engine import Engine
from resources.engines.sandbox_engine import SandboxEngine

if TYPE_CHECKING:
    from remediation_defs.model.home import Home
    from remediation_defs.model.settings.sandbox import SandboxSettings
    from resources.engines.interface import Target, Warehouse
    from resources.engines.sandbox import Sandbox

ADAPTERS = ("duckdb", "postgres")  # those that have a sandbox
COMPILED_ADAPTERS = ("snowflake", "bigquery", "databricks")  # those planned from dbt's artifacts


@cache
def engine_for(name: str) -> Engine:
    """The engine of a dbt adapter or a sqlglot dialect. An unknown one has no sandbox."""
    if name not in (*ADAPTERS, *COMPILED_ADAPTERS):
        return Engine(name)
    engine: Engine = import_module(f"resources.engines.{name}.engine").ENGINE
    return engine


def sandbox_engines() -> list[SandboxEngine]:
    """For a caller that has to recognise what belongs to any of them."""
    return list(map(sandbox_engine, ADAPTERS))


def sandbox_engine(name: str) -> SandboxEngine:
    """The engine, for a caller that has to run SQL on it."""
    engine = engine_for(name)
    if not isinstance(engine, SandboxEngine):
        raise BadInput(
            "no_sandbox",
            f"There is no sandbox for the {name} adapter.",
            "Choose a DuckDB or PostgreSQL target for this project in remediation.yml.",
        )
    return engine


def open_warehouse(targets: Iterable[Target], settings: SandboxSettings) -> Warehouse:
    """Connects to nothing until it is asked something."""
    targets = tuple(targets)
    return _shared_engine(targets).open_warehouse(targets, settings)


def _announce(message: str) -> None:
    """Where a download is announced if the caller has no place of its own for progress."""
    print(message, file=sys.stderr, flush=True)


def open_sandbox(
    targets: Iterable[Target],
    home: Home,
    settings: SandboxSettings,
    progress: Callable[[str], None] = _announce,
) -> Sandbox:
    """An empty sandbox for all of these targets. The caller closes it."""
    targets = tuple(targets)
    return _shared_engine(targets).sandbox_class(targets, home, settings, progress)


def _shared_engine(targets: tuple[Target, ...]) -> SandboxEngine:
    adapters = sorted({target.adapter for target in targets})
    if not adapters:
        raise BadInput(
            "no_warehouse",
            "No dbt project is configured, so there is no warehouse to read.",
            "Run `remediate init --dbt DIR`.",
        )
    engines = [sandbox_engine(adapter) for adapter in adapters]
    if len(adapters) > 1:
        raise BadInput(
            "mixed_adapters",
            "One sandbox cannot hold both DuckDB and PostgreSQL projects.",
            "Give each engine's projects a REMEDIATION_HOME of their own.",
        )
    return engines[0]
