"""Everything that depends on the warehouse. Each engine's folder overrides what differs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import Home
from remediation_defs.model.relation import Column
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.interface import Sandbox, Target, Warehouse


@dataclass(frozen=True)
class Rules:
    """How a warehouse reads names and SQL. The defaults serve one that we know nothing about."""

    case_sensitive: bool = False  # `id` and `"ID"` can be two columns of one table
    default_schema: str = "main"  # where a table that is named without a schema is looked for
    views_follow_renames: bool = False  # a stored view keeps working when its column is renamed
    script_recreates_views: bool = False  # the producer's script drops and re-creates views
    names_expressions_after_function: bool = False  # `select sum(a)` gives `sum`, not `sum(a)`
    copy_writes_header: bool = False  # `copy t to 'f.csv'` writes column names unless told not to
    microbatch_deletes_rows: bool = True  # dbt deletes a batch's rows before it writes them again


class Engine:
    """An engine without a sandbox, whose SQL is read but never run."""

    rules = Rules()
    has_sandbox = False
    has_stamp = False  # whether `Warehouse.stamp` can tell that the data has not changed

    def __init__(self, name: str) -> None:
        self.name = name  # dbt's name for the adapter, which is also sqlglot's for the dialect

    def quote(self, name: str) -> str:
        from sqlglot import exp

        return exp.to_identifier(name, quoted=True).sql(self.name)

    def as_written(self, column: Column) -> Column:
        """A column of the warehouse's catalog, under the name that code writes for it."""
        return column

    def respell(self, sql: str, columns: Collection[str]) -> str:
        """SQL that was written with the names of `as_written`, as the warehouse needs it."""
        return sql

    def open_warehouse(self, targets: tuple[Target, ...], settings: SandboxSettings) -> Warehouse:
        raise self.no_sandbox()

    def open_sandbox(
        self,
        targets: tuple[Target, ...],
        home: Home,
        settings: SandboxSettings,
        progress: Callable[[str], None],
    ) -> Sandbox:
        raise self.no_sandbox()

    def no_sandbox(self) -> BadInput:
        return BadInput(
            "no_sandbox",
            f"There is no sandbox for the {self.name} adapter.",
            "Choose a DuckDB or PostgreSQL target for this project in remediation.yml.",
        )
