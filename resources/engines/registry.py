"""Picks the engine for a set of dbt targets. Each is imported only when it is needed."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import Home
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.interface import Sandbox, Target, Warehouse, announce

ADAPTERS = ("duckdb", "postgres")  # those that have a sandbox


def open_warehouse(targets: Iterable[Target], settings: SandboxSettings) -> Warehouse:
    """Connects to nothing until it is asked something."""
    targets = tuple(targets)
    if _check_adapter(targets) == "postgres":
        with _postgres_extra():
            from resources.engines.postgres.warehouse import PostgresWarehouse
        return PostgresWarehouse(targets, settings)
    from resources.engines.duckdb.warehouse import DuckDBWarehouse

    return DuckDBWarehouse(targets, settings)


def open_sandbox(
    targets: Iterable[Target],
    home: Home,
    settings: SandboxSettings,
    progress: Callable[[str], None] = announce,
) -> Sandbox:
    """An empty sandbox for all of these targets. The caller closes it."""
    targets = tuple(targets)
    if _check_adapter(targets) == "postgres":
        with _postgres_extra():
            from resources.engines.postgres.sandbox import PostgresSandbox
        return PostgresSandbox(targets, home, settings, progress)
    from resources.engines.duckdb.sandbox import DuckDBSandbox

    return DuckDBSandbox(targets, home, settings)


def _check_adapter(targets: tuple[Target, ...]) -> str:
    adapters = sorted({target.adapter for target in targets})
    if not adapters:
        raise BadInput(
            "no_warehouse",
            "No dbt project is configured, so there is no warehouse to read.",
            "Run `remediate init --dbt DIR`.",
        )
    for adapter in adapters:
        if adapter not in ADAPTERS:
            raise BadInput(
                "no_sandbox",
                f"There is no sandbox for the {adapter} adapter.",
                "Choose a DuckDB or PostgreSQL target for this project in remediation.yml.",
            )
    if len(adapters) > 1:
        raise BadInput(
            "mixed_adapters",
            "One sandbox cannot hold both DuckDB and PostgreSQL projects.",
            "Give each engine's projects a REMEDIATION_HOME of their own.",
        )
    return adapters[0]


@contextmanager
def _postgres_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInput(
            "missing_extra",
            f"PostgreSQL projects need the {error.name} package.",
            "Install `remediation-graph[postgres]`.",
        ) from error
