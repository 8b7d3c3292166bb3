"""What sets PostgreSQL apart. Its driver is an extra, imported only when a database is opened."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation, quote
from resources.engines.engine import Rules
from resources.engines.postgres import listings
from resources.engines.sandbox_engine import SandboxEngine
from resources.engines.structure import FOREIGN_KEY, Structure

if TYPE_CHECKING:
    from remediation_defs.model.settings.sandbox import SandboxSettings
    from remediation_defs.model.table_diff import TableDiff
    from resources.engines.clone import Clone
    from resources.engines.ddl.casts import Converter
    from resources.engines.ddl.script import Writer
    from resources.engines.interface import Row, Target, Warehouse
    from resources.engines.sandbox import Sandbox


class PostgresEngine(SandboxEngine):
    rules = Rules(
        case_sensitive=True,
        default_schema="public",
        lateral_aliases=False,
        names_casts_after_column=True,
        names_expressions_after_function=True,
        views_follow_renames=True,
        connects_to_one_database=True,
        microbatch_deletes_rows=False,
    )
    extra = "postgres"
    stored_code_query = listings.STORED_CODE
    dependents_query = listings.DEPENDENTS
    children_query = listings.CHILDREN
    definitions_query = listings.DEFINITIONS
    constraints_query = listings.CONSTRAINTS
    table_catalogs = ("pg_attribute", "pg_class", "pg_tables")
    column_catalog = "pg_catalog"
    stop_on_error = ("\\set ON_ERROR_STOP on",)

    def offline_options(self, target: Target) -> dict[str, Any]:
        return {"user": "", **super().offline_options(target), "port": 5432, "password": ""}

    def open_warehouse(self, targets: Sequence[Target], settings: SandboxSettings) -> Warehouse:
        with _extra():
            from resources.engines.postgres.warehouse import PostgresWarehouse
        return PostgresWarehouse(targets, settings)

    @property
    def sandbox_class(self) -> type[Sandbox]:
        with _extra():
            from resources.engines.postgres.sandbox import PostgresSandbox
        return PostgresSandbox

    def remove_leftovers(self) -> None:
        with suppress(ImportError):  # without the extra, there never was a server
            from resources.engines.postgres.server import private_folder

            private_folder().close()

    @property
    def converter(self) -> type[Converter]:
        from resources.engines.postgres.ddl.casts import PostgresConverter

        return PostgresConverter

    @property
    def ddl_writer(self) -> type[Writer]:
        from resources.engines.postgres.ddl.writer import PostgresWriter

        return PostgresWriter

    def constraints_script(
        self, clone: Clone, structure: Structure, table: Relation, required: Sequence[str]
    ) -> str:
        own = structure.constraints[table]
        changes = [f"ADD {c.sql}" for c in own if c.sql and c.kind != FOREIGN_KEY]
        changes += [f"ALTER {quote(column)} SET NOT NULL" for column in required]
        return f"ALTER TABLE {clone.locate(table)} {', '.join(changes)}" if changes else ""

    def count_changed(self, run: Callable[[str], Sequence[Row]], statement: str) -> int:
        return len(run(f"{statement} RETURNING 1"))

    def text_from_hex(self, digits: str) -> str:
        return f"convert_from(decode('{digits}', 'hex'), 'UTF8')"

    def schema_name(self, relation: Relation) -> str:
        return quote(relation.schema)

    def views_kept(self, clone: Clone, diff: TableDiff) -> AbstractContextManager[None]:
        from resources.engines.postgres.ddl.views import views_kept

        return views_kept(clone, diff)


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
