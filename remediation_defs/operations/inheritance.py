"""A change to a column is also made in each partition, and in each table that inherits it."""

from collections.abc import Mapping, Sequence
from graphlib import TopologicalSorter

from remediation_defs.model.change import Action, Change
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from resources.engines.dependents import PARTITION_KEY, Child, Dependents
from resources.engines.interface import Tables

Changes = Mapping[Relation, Sequence[Change]]


def inherited_changes(
    requested: Changes, dependents: Dependents, tables: Tables, *, detected: bool
) -> dict[Relation, list[Change]]:
    """What follows from the request in other tables, at any depth and parents first.

    A request that the warehouse would refuse is refused, unless a sensor saw it happen.
    """
    children = {child.table: child for child in dependents.children if child.table in tables}
    order = TopologicalSorter({table: child.parents for table, child in children.items()})
    changes, found = dict(requested), dict[Relation, list[Change]]()
    for child in (children[table] for table in order.static_order() if table in children):
        own = requested.get(child.table, ())
        if following := _following(child, changes, tables):
            found[child.table] = following
            changes[child.table] = [*following, *(each for each in own if each not in following)]
        for change in () if detected else changes.get(child.table, ()):
            _refuse_if_inherited(change, child, changes, tables)
    for table, own in () if detected else changes.items():
        _refuse_if_partition_key(table, own, dependents, tables)
    return found


def _following(child: Child, changes: Changes, tables: Tables) -> list[Change]:
    found = []
    for change in (each for parent in child.parents for each in changes.get(parent, ())):
        column = _column(child.table, change, tables)
        stays = change.action is Action.DROP and (
            column in child.own_columns or _unchanged_parents(change, child, changes, tables)
        )
        if change.column and not stays:
            found.append(change.model_copy(update={"relation": child.table.sql}))
    return list(dict.fromkeys(found))


def _unchanged_parents(
    change: Change, child: Child, changes: Changes, tables: Tables
) -> list[Relation]:
    """Those that have the column, and do not get this change."""
    wanted = (change.action, change.column, change.to)
    return [
        parent
        for parent in child.parents
        if _column(child.table, change, tables) in [c.name for c in tables.get(parent, ())]
        and wanted not in ((c.action, c.column, c.to) for c in changes.get(parent, ()))
    ]


def _refuse_if_inherited(change: Change, child: Child, changes: Changes, tables: Tables) -> None:
    for parent in _unchanged_parents(change, child, changes, tables):
        raise BadInput(
            "inherited_column",
            f"{child.table} inherits {change.column} from {parent}, so the warehouse would refuse "
            "to change it there alone.",
            f"Plan the change for {parent.schema}.{parent.name}. Its children change with it.",
        )


def _refuse_if_partition_key(
    table: Relation, changes: Sequence[Change], dependents: Dependents, tables: Tables
) -> None:
    keys = {name for key in dependents.of(table, PARTITION_KEY) for name in key.columns}
    for change in changes:
        if change.action is not Action.RENAME and _column(table, change, tables) in keys:
            raise BadInput(
                "partition_key",
                f"{table} is partitioned by {change.column}, so the warehouse would refuse to "
                f"{change.action} it.",
                "Move its rows to a table with another partition key first.",
            )


def _column(table: Relation, change: Change, tables: Tables) -> str | None:
    return TableDiff(table, tables.get(table, ())).column(change.column)
