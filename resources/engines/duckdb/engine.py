"""What sets DuckDB apart. The library is imported only when a database is opened."""

from collections.abc import Callable

from remediation_defs.model.home import Home
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.engine import Engine, Rules
from resources.engines.interface import Sandbox, Target, Warehouse


class DuckDBEngine(Engine):
    rules = Rules(copy_writes_header=True)
    has_sandbox = True
    has_stamp = True

    def open_warehouse(self, targets: tuple[Target, ...], settings: SandboxSettings) -> Warehouse:
        from resources.engines.duckdb.warehouse import DuckDBWarehouse

        return DuckDBWarehouse(targets, settings)

    def open_sandbox(
        self,
        targets: tuple[Target, ...],
        home: Home,
        settings: SandboxSettings,
        progress: Callable[[str], None],
    ) -> Sandbox:
        from resources.engines.duckdb.sandbox import DuckDBSandbox

        return DuckDBSandbox(targets, home, settings)


ENGINE = DuckDBEngine("duckdb")
