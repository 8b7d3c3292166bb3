"""The changed tables, as catalog.json shows them."""

from collections.abc import Sequence
from dataclasses import replace

from remediation_defs.model.change import Action, Change
from remediation_defs.model.errors import BadInput, did_you_mean
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.status import ChangeStatus, Progress, diff_for


def status_in_catalog(
    relation: Relation, columns: Sequence[Column], changes: Sequence[Change], *, detected: bool
) -> ChangeStatus:
    """Its shift starts from the columns as they were before the change."""
    if not columns:
        raise BadInput(
            "missing_relation",
            f"catalog.json has no columns for {relation}.",
            "Load or build it, then run `dbt docs generate`.",
        )
    listed, done = TableDiff(relation, tuple(columns)), 0
    leaving = {listed.column(c.column) for c in changes if c.action in (Action.RENAME, Action.DROP)}
    today = {column.name: column for column in columns}
    for change in (change for change in changes if change.column):
        old = listed.column(change.column)
        new = listed.column(change.to) if change.action is Action.RENAME else None
        if change.action is Action.RENAME and old == change.to:
            raise BadInput("no_change", f"{old} already has that name.", "Give another new name.")
        if new and not old:
            today[new] = replace(today[new], name=change.column)
        elif new and new not in leaving:
            del today[new]
        elif not old and detected:
            today[change.column] = Column(change.column, change.old_type or "unknown")
        elif not (old or any(c.column == change.column and listed.column(c.to) for c in changes)):
            names = [column.name for column in columns]
            raise BadInput(
                "unknown_column",
                f"catalog.json shows no column {change.column} in {relation}.",
                did_you_mean(change.column, names) or f"Its columns are {', '.join(names)}.",
            )
        done += not old
    progress = Progress.EXPANDED if len(today) < len(columns) else Progress.PENDING
    diff = diff_for(TableDiff(relation, tuple(today.values())), changes, str)
    return ChangeStatus(diff, Progress.APPLIED if detected or done == len(changes) else progress)
