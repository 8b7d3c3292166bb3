"""The tables that a request changes, as the sandbox finds them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from remediation_defs.consumers.dbt.clones import Clones
from remediation_defs.consumers.dbt.graph import DbtProject, Graph
from remediation_defs.model.change import Change, SchemaChange
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.generated_columns import with_generated
from remediation_defs.operations.inheritance import Changes
from remediation_defs.operations.registry import operation_for
from remediation_defs.operations.relations import relation_of
from remediation_defs.operations.status import ChangeStatus, read_status
from remediation_defs.sql.names import fold_relation, word_pattern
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

    @cached_property
    def roots(self) -> dict[Relation, TableDiff]:
        return {key: status.diff for key, status in self.statuses.items()}

    @property
    def losses(self) -> list[Conversion]:
        return [each for found in self.conversions.values() for each in found if not each.lossless]

    def not_widened(self, key: Relation) -> list[str]:
        """The retyped columns of a table with which code may behave differently."""
        return [
            each.column
            for each in self.conversions[key]
            if not (each.lossless and is_widening(each.old_type, each.new_type))
        ]

    def new_identifiers(self, graph: Graph, project: DbtProject) -> dict[str, str]:
        """The new name of each renamed table, by the unique ID of its source or model."""
        return {
            owner.node.unique_id: diff.moved_to
            for key, diff in self.roots.items()
            for owner in graph.owners.get(key, ())
            if diff.moved_to and owner.project is project
        }


def key_after(key: Relation, changes: Sequence[Change], dialect: str) -> Relation:
    name = next(filter(None, (operation_for(change).new_table_name for change in changes)), "")
    return fold_relation(replace(key, name=name), dialect) if name else key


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
    clones.build(changes)
    statuses = {}
    for key, own in changes.items():
        found = _find_table(key, own, graph, clones, warehouse)

        def remembered(column: str, key: Relation = key) -> str | None:
            # A partition's columns have the types of its parent's.
            related = [key, *changes] if key in inherited else [key]
            types = [_remembered(each, column, downstream, graph, clones) for each in related]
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
        diff = with_generated(clones.before, status.diff, dependents.of(key, GENERATED))
        statuses[key] = replace(status, diff=diff)
    clones.changed()
    return ChangedTables(
        request,
        statuses,
        {key: conversion(clones.before, status.diff) for key, status in statuses.items()},
        {key: _all_null(clones.before, status.diff) for key, status in statuses.items()},
        downstream,
        inherited,
    )


def _find_table(
    key: Relation, changes: Sequence[Change], graph: Graph, clones: Clones, warehouse: Warehouse
) -> Relation:
    """The table under the name that it has now, which may already be the new one."""
    relation, moved = relation_of(changes[0]), key_after(key, changes, graph.dialect)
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
        raise BadInput(
            "missing_relation",
            f"The warehouse has no {relation}, and no dbt project builds it.",
            "Load it, or choose the target that has it in remediation.yml.",
        )
    return relation if clones.has(key) else moved


def _remembered(
    key: Relation, column: str, downstream: Mapping[str, int], graph: Graph, clones: Clones
) -> str | None:
    """A column's type as documented or as stored downstream, or "" if code only names it."""
    resources = [graph.resources[each] for each in downstream]
    current = {c.type.lower() for c in clones.tables.get(key, ()) if c.name == column}
    types = [
        str(entry.get("data_type") or "")
        for resource in resources
        for name, entry in resource.node.columns.items()
        if name.lower() == column.lower() and resource.relation == key
    ]
    types += [
        stored.type
        for resource in resources
        if downstream[resource.key] <= 1 and resource.relation
        for stored in clones.warehouse.get(resource.relation, ())
        if stored.name.lower() == column.lower()
    ]
    named = word_pattern([column])
    texts = (text for each in resources for text in each.project.code.texts(each.node))
    if types or any(named.search(text) for text in texts):
        return next((type_ for type_ in types if type_ and type_.lower() not in current), "")
    return None


def _all_null(clone: Clone, diff: TableDiff) -> frozenset[str]:
    names = sorted({*diff.renamed, *diff.retyped})
    counts = ", ".join(f"count({quote(name)})" for name in names)
    row = clone.execute(f"select {counts} from {clone.locate(diff.relation)}")[0] if names else ()
    return frozenset(name for name, count in zip(names, row, strict=True) if not count)
