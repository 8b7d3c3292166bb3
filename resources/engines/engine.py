"""What depends on the warehouse. The folder of each engine overrides whatever differs."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from remediation_defs.model.relation import Column
from resources.engines.interface import Target

# What a project may read from `target` while parsing, to name its schemas for example.
_PUBLIC_KEYS = ("user", "port", "role", "account", "warehouse", "method", "location", "http_path")


@dataclass(frozen=True)
class Rules:
    """How a warehouse reads names and SQL. The defaults serve one that we know nothing about."""

    # Names
    case_sensitive: bool = False  # `id` and `"ID"` can be two columns of one table
    ignores_quoted_case: bool = False  # `"Orders"` is sure to be the same table as `orders`
    default_database: str = ""  # of a table for which dbt's manifest gives none
    default_schema: str = "main"  # where a table that is named without a schema is looked for

    # Queries
    lateral_aliases: bool = True  # `select a as b, b + 1 from t where b > 0` is valid
    lateral_subqueries: bool = False  # `from t, (select t.a)` needs no LATERAL
    join_keys_come_first: bool = True  # `select * from t join u using (k)` starts with `k`
    numbers_duplicate_columns: bool = False  # `from (select a, a)` has `a` and `a_1`
    names_casts_after_column: bool = False  # `select a::text` gives a column named `a`
    names_expressions_after_function: bool = False  # `select sum(a)` gives `sum`, not `sum(a)`
    copy_writes_header: bool = False  # `copy t to 'f.csv'` writes column names unless told not to

    # Stored views
    views_search_own_schema: bool = False  # `from t` in the view `s.v` means `s.t` first
    views_follow_renames: bool = False  # a view keeps working when a column it reads is renamed

    # Writes
    connects_to_one_database: bool = False  # a connection cannot reach a second database
    foreign_keys_wait_for_commit: bool = False  # a reference holds until its removal is committed
    microbatch_deletes_rows: bool = True  # dbt deletes a batch's rows before it writes them again


class Engine:
    """A warehouse whose SQL we can read and write. A `SandboxEngine` can also run it."""

    rules = Rules()
    has_sandbox = False
    has_stamp = False  # whether `Warehouse.stamp` can tell that the data has not changed
    extra = ""  # the extra of this package that installs its dbt adapter

    def __init__(self, name: str) -> None:
        self.name = name  # dbt's name for the adapter, which is also sqlglot's for the dialect

    def fold(self, name: str) -> str:
        """A stored name, in the form to compare by.

        sqlglot's rules are for names in code, where a stored name is a quoted one. On Snowflake
        they would keep a column stored as `ID` apart from one that a YAML file calls `id`.
        """
        return name if self.rules.case_sensitive else name.lower()

    def quote(self, name: str) -> str:
        from sqlglot import exp  # Commands that read no SQL start faster without it.

        return exp.to_identifier(name, quoted=True).sql(self.name)

    def as_written(self, column: Column) -> Column:
        """A column of the warehouse's catalog, under the name that code writes for it."""
        return column

    def respell(self, sql: str, columns: Collection[str]) -> str:
        """SQL that was written with the names of `as_written`, as the warehouse needs it."""
        return sql

    def database_and_schema(self, output: Mapping[str, Any]) -> tuple[str, str]:
        """Where an output of a dbt profile builds its models. Either is empty if it is not set."""
        database = first_set(output, "dbname", "database", "project", "catalog")
        return database, first_set(output, "schema", "dataset")

    def offline_options(self, target: Target) -> dict[str, Any]:
        """Options that satisfy the dbt adapter, but hold no secret and connect to nothing."""
        public = {key: target.output[key] for key in _PUBLIC_KEYS if key in target.output}
        return {**public, "host": os.devnull}


def first_set(output: Mapping[str, Any], *keys: str) -> str:
    return next((str(output[key]) for key in keys if output.get(key)), "")
