"""The estate's raw tables, as assets on dagster-duckdb."""

import re
from pathlib import Path

import dagster as dg
from dagster_duckdb import DuckDBResource
from pydantic import Field

_LOADS = Path(__file__).with_name("raw")


class LoadConfig(dg.Config):
    replace: bool = Field(
        default=False,
        description="Load a table that exists afresh. This undoes renames and erasures in it.",
    )


def raw_assets() -> list[dg.AssetsDefinition]:
    script = "\n".join(file.read_text(encoding="utf-8") for file in sorted(_LOADS.glob("*.sql")))
    return [_raw_asset(name, script) for name in re.findall(r"create table raw\.(\w+)", script)]


def _raw_asset(name: str, script: str) -> dg.AssetsDefinition:
    @dg.asset(
        key=["raw", name],
        group_name="raw",
        kinds={"duckdb"},
        description=f"The table raw.{name}. If it is missing, it is loaded with the sample rows.",
    )
    def table(config: LoadConfig, warehouse: DuckDBResource) -> dg.MaterializeResult[None]:
        target = f'"{Path(warehouse.database).stem}".raw.{name}'
        create = "create or replace table" if config.replace else "create table if not exists"
        with warehouse.get_connection() as connection:
            try:
                connection.execute("create schema if not exists raw")
                # The sample tables are made from one another, so all are built aside.
                connection.execute(f"attach ':memory:' as samples; use samples; {script}")
                connection.execute(f"{create} {target} as from samples.raw.{name}")
                ((rows,),) = connection.execute(f"select count(*) from {target}").fetchall()
            finally:
                connection.close()  # or a traceback would keep the file locked
        return dg.MaterializeResult(metadata={"dagster/row_count": rows})

    return table
