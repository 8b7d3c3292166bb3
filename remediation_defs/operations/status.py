"""How far the changes that are requested for one table have already come."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from remediation_defs.model.change import Change
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.registry import operation_for
from remediation_defs.operations.tables import ListedTable, Memory, SandboxTable, Undo
from remediation_defs.operations.tables import Progress as Progress
from resources.engines.clone import Clone
from resources.engines.ddl import add_empty_column, apply_diff, undo_conversion


@dataclass(frozen=True)
class ChangeStatus:
    diff: TableDiff  # from the columns as they were before the change
    progress: Progress
    lost: tuple[str, ...] = ()  # columns whose old values are gone
    notes: tuple[str, ...] = ()


def read_status(
    clone: Clone,
    found: Relation,
    relation: Relation,
    changes: Sequence[Change],
    memory: Memory,
    *,
    detected: bool,
    planned_before: bool = False,
) -> ChangeStatus:
    """Read the table, which is now called `found`, and put it as it was before the change."""
    now = TableDiff(found, clone.columns(found))
    table = SandboxTable(now, detected, clone, memory, planned_before)
    progress, undo = _compare(table, changes, relation if found != relation else None)
    if undo.computed:
        table.add(undo.computed)
    if backwards := undo.diff(now):
        apply_diff(clone, backwards)
    for column in undo.missing:
        add_empty_column(clone, relation, column)
    for name, change in undo.converted.items():
        diff = diff_for(TableDiff(relation, clone.columns(relation)), [change], table.spell_type)
        undo_conversion(clone, diff, undo.renamed.get(name, name), change.old_type)
    today = TableDiff(relation, clone.columns(relation))
    gone = [*(each.name for each in undo.missing), *(each.name for each in undo.computed)]
    diff, notes = diff_for(today, changes, table.spell_type), list[str]()
    for change in changes:
        diff, more = operation_for(change).on_rows(clone, diff, undo)
        notes += more
    gone += [name for name in undo.retyped if name not in undo.using]
    notes += [
        f"The conversion of {name} is taken as done, so no script makes it: the column is recorded "
        f"as {change.old_type}. If it has yet to run, correct its `data_type` and plan again."
        for name, change in undo.converted.items()
        if change.old_type and not (detected or planned_before)
    ]
    return ChangeStatus(diff, progress, (*gone, *undo.converted), tuple(notes))


def listed_status(
    relation: Relation, columns: Sequence[Column], changes: Sequence[Change], *, detected: bool
) -> ChangeStatus:
    """The status by catalog.json's columns. They may be stale, so a sensor's word counts more."""
    table = ListedTable(TableDiff(relation, tuple(columns)), detected)
    progress, undo = _compare(table, changes)
    missing = {column.name: column for column in undo.missing}
    today = TableDiff(relation, (*undo.diff(table.now).columns_after, *missing.values()))
    return ChangeStatus(
        diff_for(today, changes, table.spell_type), Progress.APPLIED if detected else progress
    )


def diff_for(
    today: TableDiff, changes: Sequence[Change], spell_type: Callable[[str], str]
) -> TableDiff:
    for change in changes:
        today = operation_for(change).diff(today, spell_type)
    return today


def _compare(
    table: ListedTable, changes: Sequence[Change], earlier: Relation | None = None
) -> tuple[Progress, Undo]:
    operations = [operation_for(change) for change in changes]
    freed = (table.column(o.change.column) for o in operations if o.removes_old_name)
    undo = Undo(frozenset(filter(None, freed)), table=earlier)
    # Renames come first, so that the other changes find their columns under the new names.
    operations.sort(key=lambda operation: not operation.new_column_name)
    reached = {operation.status(table, undo) for operation in operations}
    if reached <= {Progress.APPLIED}:
        return Progress.APPLIED, undo
    return Progress.EXPANDED if Progress.EXPANDED in reached else Progress.PENDING, undo
