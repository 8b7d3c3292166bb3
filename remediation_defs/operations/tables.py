"""The table that an operation is compared with: as catalog.json lists it, or in a sandbox."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import ClassVar

from remediation_defs.model.change import Change
from remediation_defs.model.errors import BadInput, did_you_mean
from remediation_defs.model.relation import Column, quote
from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone
from resources.engines.ddl import canonical_type, same_values
from resources.engines.interface import SqlError

# What the project and its built models remember of a column: None if nothing, else its type or "".
Memory = Callable[[str], str | None]


class Progress(StrEnum):
    PENDING = "pending"
    EXPANDED = "expanded"  # the old and the new column are both there
    APPLIED = "applied"


@dataclass
class Undo:
    """What would put a table back as it was before the request. Keys are its present columns."""

    freed: frozenset[str]  # the columns whose names the request takes away
    renamed: dict[str, str] = field(default_factory=dict)  # to the earlier name
    retyped: dict[str, str] = field(default_factory=dict)  # to the earlier type
    converted: dict[str, Change] = field(default_factory=dict)  # by a `using`, with `old_type`
    copies: list[str] = field(default_factory=list)  # added by an expand step
    missing: list[Column] = field(default_factory=list)  # already dropped
    table_name: str = ""  # the earlier one

    def diff(self, table: TableDiff) -> TableDiff:
        """Everything but the missing and the converted columns, which a diff cannot restore."""
        return TableDiff(
            table.relation,
            table.columns,
            renamed=self.renamed,
            retyped=self.retyped,
            dropped=frozenset(self.copies),
            moved_to=self.table_name,
        )


@dataclass(frozen=True)
class ListedTable:
    """Only a list of columns, which may be older than the change. No rows can be read."""

    now: TableDiff
    detected: bool  # a sensor saw the change, so the warehouse already has it

    is_live: ClassVar[bool] = False

    def column(self, name: str) -> str | None:
        return self.now.column(name)

    def column_created_as(self, name: str) -> str | None:
        """The column that a new one of this name would collide with."""
        return self.column(name)

    def spell_type(self, text: str) -> str:
        return text

    def values_differ(self, first: str, second: str) -> bool:
        """Whether rows show a difference between two columns."""
        return False

    def may_be_copy(self, name: str) -> bool:
        """False for a column that has no value by which to tell a copy from any other column."""
        return True

    def earlier_type(self, change: Change, *, required: bool = True) -> str:
        """The type that a changed column had, or "". If `required`, a typo is refused."""
        return change.old_type

    def missing_column(self, change: Change) -> Column:
        """Stands in for a column that is gone."""
        if not self.detected:
            raise self.unknown_column(change)
        return Column(change.column, change.old_type or "unknown")

    def unknown_column(self, change: Change) -> BadInput:
        names = [column.name for column in self.now.columns]
        return BadInput(
            "unknown_column",
            self._lacks(change.column),
            did_you_mean(change.column, names) or f"Its columns are {', '.join(names)}.",
        )

    def _lacks(self, column: str) -> str:
        return f"catalog.json shows no column {column} in {self.now.relation}."


@dataclass(frozen=True)
class SandboxTable(ListedTable):
    """A copy of the table as the warehouse has it now."""

    clone: Clone
    memory: Memory
    planned_before: bool  # then the first plan found the old names, and the new ones free

    is_live: ClassVar[bool] = True

    def column(self, name: str) -> str | None:
        """A sensor's names are exact, which matters where two may differ only in case."""
        return self.column_created_as(name) if self.detected else self.now.column(name)

    def column_created_as(self, name: str) -> str | None:
        found = self.now.column(name)
        exact = self.clone.engine.rules.case_sensitive
        return None if exact and found != name else found

    def spell_type(self, text: str) -> str:
        return canonical_type(self.clone, text)

    def values_differ(self, first: str, second: str) -> bool:
        return not same_values(self.clone, self.now.relation, first, second)

    def may_be_copy(self, name: str) -> bool:
        table = self.clone.locate(self.now.relation)
        query = f"select 1 from {table} where {quote(name)} is not null limit 1"
        return self.planned_before or bool(self.clone.execute(query))

    def earlier_type(self, change: Change, *, required: bool = True) -> str:
        known = change.old_type or self.memory(change.column)
        if known is None and required and not (self.detected or self.planned_before):
            raise self.unknown_column(change)
        try:
            return self.spell_type(known) if known else ""
        except (BadInput, SqlError):
            return ""

    def missing_column(self, change: Change) -> Column:
        return Column(change.column, self.earlier_type(change) or "varchar")

    def _lacks(self, column: str) -> str:
        return f"{self.now.relation} has no column {column}."
