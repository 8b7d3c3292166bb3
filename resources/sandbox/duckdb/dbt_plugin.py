"""A dbt-duckdb plugin that contains dbt's own connections.

A profile cannot do it: its `config_options` apply in no fixed order, and its `settings` apply
again to each cursor, after the lock.
"""

from typing import Any

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

from resources.sandbox.duckdb.containment import Fence, contain


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self._fence = Fence(**plugin_config["fence"])

    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        contain(conn, self._fence)
