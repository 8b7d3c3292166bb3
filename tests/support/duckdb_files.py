"""DuckDB warehouses for tests."""

from pathlib import Path

import duckdb

from resources.engines.interface import Target


def duckdb_target(folder: Path, script: str | None = "", name: str = "shop", **output) -> Target:
    """A project folder whose profile opens `name`.duckdb. With no script, it was never built."""
    folder.mkdir(parents=True, exist_ok=True)
    if script is not None:
        with duckdb.connect(folder / f"{name}.duckdb") as connection:
            connection.execute(script or "select 1")
    output = {"type": "duckdb", "path": f"{name}.duckdb", **output}
    return Target("dev", "duckdb", name, "main", folder, output)
