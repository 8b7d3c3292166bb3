"""A column gets another type."""

from collections.abc import Callable, Collection
from dataclasses import replace

from remediation_defs.model.errors import BadInput
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.operation import Operation
from remediation_defs.operations.replacements import Checked, ensure_expression, with_way_back
from remediation_defs.operations.tables import ListedTable, Progress, Undo
from resources.engines.clone import Clone
from resources.engines.ddl.casts import base_type, is_widening


class RetypeColumn(Operation):
    removes_old_name = False
    keeps_values = False

    def validate(self) -> None:
        self._require_column()
        self._require_target()
        if self.change.replace_with:
            ensure_expression(self.change.replace_with, f"What replaces {self.change.column}")

    def claims(self, fold: Callable[[str], str]) -> tuple[tuple[str, str], ...]:
        return (("type", fold(self.change.column)),)

    def shows_in_a_row(self, old_type: str) -> bool:
        return bool(self.change.using) or not is_widening(old_type, self.change.to)

    def status(self, table: ListedTable, undo: Undo) -> Progress:
        change = self.change
        renamed = {old.lower(): new for new, old in undo.renamed.items()}.get(change.column.lower())
        name = renamed or table.column(change.column)
        if name is None:
            return self._absent(table, undo)
        if not table.is_live:
            # Only an engine can compare two spellings of a type, so the column's rename decides.
            return Progress.APPLIED if renamed else Progress.PENDING
        current = next(column.type for column in table.now.columns if column.name == name)
        if table.spell_type(change.to) != current:
            return Progress.PENDING
        old_type = table.earlier_type(change, required=False)
        if change.using:
            # A conversion may keep the type, so the type alone does not show that it has run.
            if not (renamed or table.detected) and old_type in ("", current):
                return Progress.PENDING
            undo.converted[name] = change.model_copy(update={"old_type": old_type})
            return Progress.APPLIED
        if old_type in ("", current):
            raise BadInput(
                "no_change",
                f"{name} is already {current}, and nothing records an earlier type.",
                "Give another type.",
            )
        undo.retyped[name] = old_type
        return Progress.APPLIED

    def diff(self, so_far: TableDiff, spell_type: Callable[[str], str]) -> TableDiff:
        name, change = self._column_in(so_far), self.change
        return replace(
            self._with_replacement(so_far),
            retyped={**so_far.retyped, name: spell_type(change.to)},
            using={**so_far.using, name: change.using} if change.using else so_far.using,
        )

    def on_rows(self, clone: Clone, diff: TableDiff, undo: Undo) -> Checked:
        column = self._column_in(diff)
        is_lost = any(each.column == self.change.column for each in undo.converted.values())
        return with_way_back(clone, diff, column, is_lost=is_lost)

    def can_be_staged(self, diff: TableDiff) -> bool:
        """One name cannot have both types at once."""
        return False

    def has_not_begun(self, columns: Collection[str]) -> bool:
        return self.change.column.lower() in columns

    def playbook_pattern(self, old_type: Callable[[], str]) -> str:
        old = self.change.old_type or old_type() or "an unknown type"
        return f"retype {base_type(old)} to {base_type(self.change.to)}"
