"""A dbt-duckdb plugin that contains dbt's own connections.

A profile cannot do it: its `config_options` apply in no fixed order, and its `settings` apply
again to each cursor, after the lock.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import duckdb
from dbt.adapters.duckdb.plugins import BasePlugin

from resources.engines.duckdb.containment import Fence, contain
from resources.engines.duckdb.threads import ONE_THREAD, is_small
from resources.engines.duckdb.writes import refuse_outside_writes


class _Guarded:
    """A cursor that reads each statement before it runs."""

    def __init__(self, cursor: Any, fence: Fence) -> None:
        self._cursor, self._fence = cursor, fence

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def execute(self, sql: str, *bindings: Any) -> Any:
        refuse_outside_writes(sql, self._fence)
        return self._cursor.execute(sql, *bindings)


class Plugin(BasePlugin):  # type: ignore[misc]
    def initialize(self, plugin_config: dict[str, Any]) -> None:
        self._fence = Fence(**plugin_config["fence"])

    def configure_connection(self, conn: duckdb.DuckDBPyConnection) -> None:
        contain(conn, self._fence)
        if is_small(Path(self._fence.folders[0])):
            with suppress(duckdb.Error):  # an older DuckDB locks every setting
                conn.execute(ONE_THREAD)

    def modify_cursor(self, cursor: Any) -> Any:
        return _Guarded(cursor, self._fence) if self._fence.files else cursor
