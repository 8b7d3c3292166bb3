"""The tables that a request changes, as the sandbox finds them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from remediation_defs.consumers.dbt.clones import Clones
from remediation_defs.consumers.dbt.earlier_types import remembered_type
from remediation_defs.consumers.dbt.graph import DbtProject, Graph
from remediation_defs.model.change import Change, SchemaChange
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.drop_table import GONE
from remediation_defs.operations.generated_columns import with_generated
from remediation_defs.operations.inheritance import Changes
from remediation_defs.operations.registry import operation_for
from remediation_defs.operations.relations import relation_of
from remediation_defs.operations.status import ChangeStatus, Progress, read_status
from remediation_defs.repair.reasons import NEXT_STEPS, Reason
from remediation_defs.sql.names import fold_relation
from resources.dbt.project import missing_var
from resources.engines.clone import Clone
from resources.engines.ddl import Conversion, conversion
from resources.engines.ddl.casts import is_widening
from resources.engines.dependents import GENERATED, Dependents
from resources.engines.interface import Warehouse


@dataclass(frozen=True)
class ChangedTables:
    """Every mapping of tables is by the graph's key."""

    request: SchemaChange
    statuses: Mapping[Relation, ChangeStatus]
    conversions: Mapping[Relation, tuple[Conversion, ...]]
    all_null: Mapping[Relation, frozenset[str]]  # the changed columns that have no value at all
    downstream: Mapping[str, int]  # the resources that the change may reach, and in how many hops
    inherited: Changes  # what partitions and inheriting tables get from their parents
    graph: Graph

    @cached_property
    def roots(self) -> dict[Relation, TableDiff]:
        return {key: status.diff for key, status in self.statuses.items()}

    def losses_in(self, columns: Iterable[tuple[Relation, str]]) -> list[Conversion]:
        """The lossy retypes behind these columns. A model's may come from any table above it."""
        own = set(columns)
        above = self.graph.upstream({key for key, _ in own if key not in self.roots})
        return [
            each
            for key, found in self.conversions.items()
            for each in found
            if not each.lossless and (key in above or (key, each.column) in own)
        ]

    def not_widened(self, key: Relation) -> list[str]:
        """The retyped columns of a table with which code may behave differently."""
        return [
            each.column
            for each in self.conversions[key]
            if not (each.lossless and is_widening(each.old_type, each.new_type))
        ] + [*self.roots[key].renamed_keys]

    def new_identifiers(self, graph: Graph, project: DbtProject) -> dict[str, TableDiff]:
        """The diff of each renamed or moved table, by the unique ID of its source or model."""
        return {
            owner.node.unique_id: diff
            for key, diff in self.roots.items()
            for owner in graph.owners.get(key, ())
            if diff.moved_to and owner.project is project
        }


def key_after(key: Relation, changes: Sequence[Change], dialect: str) -> Relation:
    for change in changes:
        key = fold_relation(operation_for(change).table_after(key), dialect)
    return key


def destinations(changes: Changes, graph: Graph) -> set[Relation]:
    """The tables that columns move to."""
    found = (operation_for(c).destination(key) for key, own in changes.items() for c in own)
    keys = {graph.key(each.table) for each in found if each}
    for key in sorted(key for key in keys if graph.builder(key) or key in changes):
        raise BadInput(
            "bad_change",
            f"A column cannot move to {key}, which dbt builds or this request changes.",
            "Plan that table's change first, or edit the readers yourself and plan a drop.",
        )
    return keys


def read_changed_tables(
    request: SchemaChange,
    changes: Changes,
    downstream: Mapping[str, int],
    graph: Graph,
    clones: Clones,
    warehouse: Warehouse,
    *,
    dependents: Dependents,
    inherited: Changes,
    planned_before: bool,
) -> ChangedTables:
    """Also puts each table in today's clone as it was before any part of the change was made."""
    # A branch's changes come upstreams first, and one table may be built from another as it was.
    clones.build(() if request.base else changes)
    statuses = {}
    for key, own in changes.items():
        clones.build([key])
        moved = key_after(key, own, graph.dialect)
        if request.base and moved != key and graph.builder(key) and moved in clones.warehouse:
            clones.forget(moved)  # Someone has run dbt on the branch.
        has_alias = planned_before and _drop_alias(key, moved, clones)
        found = _find_table(key, own, graph, clones, warehouse)

        def remembered(column: str, key: Relation = key) -> str | None:
            # A partition's columns have the types of its parent's.
            related = [key, *changes] if key in inherited else [key]
            types = [remembered_type(each, column, downstream, graph, clones) for each in related]
            return next(filter(None, types), types[0])

        status = read_status(
            clones.before,
            found,
            relation_of(own[0]),
            own,
            remembered,
            detected=request.detected,
            planned_before=planned_before,
        )
        if status.diff.dropped & status.diff.restored.keys() & set(status.lost):
            status = replace(status, diff=_in_stored_order(key, status.diff, graph, clones))
        diff = with_generated(clones.before, status.diff, dependents.of(key, GENERATED))
        statuses[key] = replace(
            status, diff=diff, progress=Progress.EXPANDED if has_alias else status.progress
        )
    clones.changed()
    return ChangedTables(
        request,
        statuses,
        {key: conversion(clones.before, status.diff) for key, status in statuses.items()},
        {key: _all_null(clones.before, status.diff) for key, status in statuses.items()},
        downstream,
        inherited,
        graph,
    )


def _in_stored_order(key: Relation, diff: TableDiff, graph: Graph, clones: Clones) -> TableDiff:
    """A column that was computed again comes last. A stored `select *` model shows its place."""
    columns = {column.name: column for column in diff.columns}
    for reader in graph.readers.get(key, ()):
        stored = [c.name for c in clones.warehouse.get(reader.relation or key, ())]
        if sorted(stored) == sorted(columns):
            names, table = ", ".join(map(quote, stored)), clones.before.locate(diff.relation)
            clones.before.replace_table(diff.relation, f"select {names} from {table}")
            return replace(diff, columns=tuple(columns[name] for name in stored))
    return diff


def _drop_alias(key: Relation, moved: Relation, clones: Clones) -> bool:
    """Whether the expand step has added a view under the table's new name. Its copy is dropped."""
    if moved == key or not clones.has(key) or clones.tables[key] != clones.tables.get(moved):
        return False
    clones.forget(moved)
    return True


def _find_table(
    key: Relation, changes: Sequence[Change], graph: Graph, clones: Clones, warehouse: Warehouse
) -> Relation:
    """The table under the name that it has now, which may already be the new one."""
    relation, moved = relation_of(changes[0]), key_after(key, changes, graph.dialect)
    is_dropped = operation_for(changes[0]).removes_table
    if is_dropped and clones.blocked(key):  # That it does not build may be why it goes.
        return _stand_in(relation, clones)
    if name := missing_var(clones.blocked(key)):
        message = f"{relation} needs the dbt variable {name}, which has no value."
        raise BadInput("missing_var", message, NEXT_STEPS[Reason.MISSING_VAR])
    if cause := clones.blocked(key):
        raise BadInput(
            "baseline_fails",
            f"{relation} does not build even without the change: {cause}",
            "Mend that and commit, then plan again.",
        )
    if moved != key and clones.has(key) and moved in clones.tables:
        raise BadInput("name_taken", f"{moved} already exists.", "Choose another name.")
    if not (clones.has(key) or clones.has(moved)):
        warehouse.tables()  # A missing warehouse has a message of its own.
        if is_dropped:
            return _stand_in(relation, clones)
        raise BadInput(
            "missing_relation",
            f"The warehouse has no {relation}, and no dbt project builds it.",
            "Load it, or choose the target that has it in remediation.yml.",
        )
    return relation if clones.has(key) else moved


def _stand_in(relation: Relation, clones: Clones) -> Relation:
    clones.before.add_schema(relation)
    clones.before.replace_table(relation, f"select 1 as {GONE} limit 0")
    return relation


def _all_null(clone: Clone, diff: TableDiff) -> frozenset[str]:
    names = sorted({*diff.renamed, *diff.retyped})
    counts = ", ".join(f"count({quote(name)})" for name in names)
    row = clone.execute(f"select {counts} from {clone.locate(diff.relation)}")[0] if names else ()
    return frozenset(name for name, count in zip(names, row, strict=True) if not count)
