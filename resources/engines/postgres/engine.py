"""What sets PostgreSQL apart. Its driver is an extra, imported only when a database is opened."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import Home
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.engine import Engine, Rules
from resources.engines.interface import Sandbox, Target, Warehouse


class PostgresEngine(Engine):
    rules = Rules(
        case_sensitive=True,
        default_schema="public",
        views_follow_renames=True,
        script_recreates_views=True,
        names_expressions_after_function=True,
        microbatch_deletes_rows=False,
    )
    has_sandbox = True

    def open_warehouse(self, targets: tuple[Target, ...], settings: SandboxSettings) -> Warehouse:
        with _extra():
            from resources.engines.postgres.warehouse import PostgresWarehouse
        return PostgresWarehouse(targets, settings)

    def open_sandbox(
        self,
        targets: tuple[Target, ...],
        home: Home,
        settings: SandboxSettings,
        progress: Callable[[str], None],
    ) -> Sandbox:
        with _extra():
            from resources.engines.postgres.sandbox import PostgresSandbox
        return PostgresSandbox(targets, home, settings, progress)


@contextmanager
def _extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInput(
            "missing_extra",
            f"PostgreSQL projects need the {error.name} package.",
            "Install `remediation-graph[postgres]`.",
        ) from error


ENGINE = PostgresEngine("postgres")
