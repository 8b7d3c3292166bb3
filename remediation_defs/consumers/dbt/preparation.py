"""Reading the warehouse, and loading what a change reaches into a sandbox."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from remediation_defs.consumers.dbt.changed_tables import (
    ChangedTables,
    destinations,
    key_after,
    read_changed_tables,
)
from remediation_defs.consumers.dbt.clones import Clones
from remediation_defs.consumers.dbt.graph import Graph
from remediation_defs.consumers.dbt.hand_fixes import (
    adopt_other_columns,
    adopt_reworked,
    former_names,
)
from remediation_defs.consumers.dbt.reference import Reference
from remediation_defs.consumers.dbt.row_copies import CopyReaders, copy_readers
from remediation_defs.consumers.dbt.runner import Runner
from remediation_defs.consumers.dbt.warehouse_views import (
    made_by_hooks,
    overloaded_functions,
    views_over,
)
from remediation_defs.model.change import Change, SchemaChange
from remediation_defs.model.relation import Relation
from remediation_defs.model.wording import counted
from remediation_defs.operations.inheritance import inherited_changes
from remediation_defs.operations.registry import operation_for
from remediation_defs.operations.relations import relation_of
from remediation_defs.sql.names import fold_relation
from resources.dbt.project import Project
from resources.engines.clone import Clone
from resources.engines.dependents import Dependents, read_dependents
from resources.engines.interface import Warehouse
from resources.engines.registry import open_sandbox, open_warehouse
from resources.engines.sandbox import Sandbox
from resources.engines.stored_code import stored_code
from resources.services import Services


@dataclass(frozen=True)
class Prepared:
    sandbox: Sandbox
    warehouse: Warehouse
    runner: Runner
    clones: Clones
    changed: ChangedTables
    dependents: Dependents
    copies: CopyReaders
    stored: Mapping[Relation, str]  # the warehouse's own views and routines
    views: Mapping[Relation, str]  # those of them that the change reaches


def prepare_sandbox(
    services: Services,
    projects: Sequence[Project],
    first: Sequence[Project],
    request: SchemaChange,
    stack: ExitStack,
    *,
    planned_before: bool,
) -> Prepared:
    """Whatever has to be closed afterwards is put on the `stack`."""
    targets = [project.target for project in projects]
    settings = services.settings.sandbox
    sandbox = open_sandbox(targets, services.home, settings, services.progress)
    stack.callback(sandbox.close)
    runner = Runner(services, sandbox)
    stack.callback(runner.close)
    if len(projects) == 1:
        runner.session(projects[0])
    warehouse = open_warehouse(targets, settings)
    with warehouse.one_visit():
        tables = warehouse.tables(missing_ok=True)
        stored = stored_code(warehouse, sandbox.dialect) if tables else {}
        dependents = read_dependents(warehouse, sandbox.dialect) if tables else Dependents()
    dialect, known = sandbox.dialect, [*tables, *stored]
    changes = defaultdict[Relation, list[Change]](list)
    for change in request.changes:
        changes[fold_relation(relation_of(change), dialect)].append(change)
    inherited = inherited_changes(changes, dependents, tables, detected=request.detected)
    for key, following in inherited.items():
        own = {(each.action, each.column) for each in changes[key]}
        changes[key] += [each for each in following if (each.action, each.column) not in own]
    keys_after = {key_after(key, own, dialect): key for key, own in changes.items()}
    moved = {new: old for new, old in keys_after.items() if first and new not in changes}
    graph = Graph(projects, dialect, known, moved)
    remade, overloaded = made_by_hooks(stored, graph), overloaded_functions(stored)
    # The view that the expand step puts under a table's new name goes with contract.
    ours = remade | (keys_after.keys() - changes.keys())
    stored = {key: sql for key, sql in stored.items() if graph.key(key) not in ours}
    copies = copy_readers(changes, dependents, stored, graph, tables)
    reached = [*changes, *sorted(copies.tables)]
    views = views_over(stored, graph, reached)
    earlier = None
    if first:
        earlier = Graph(first, dialect, known), Runner(services, sandbox)
        stack.callback(earlier[1].close)
    starts = [*reached, *(view for view in views if view in graph.readers)]
    reference = Reference(graph, runner, earlier, starts, reuses_names=_reuses_names(request))
    downstream = reference.downstream
    resources = [graph.resources[key] for key in downstream]
    for project in {resource.project for resource in resources}:
        runner.session(project.parsed)
    clones = Clones(graph, reference, Clone(sandbox), tables, remade, overloaded)
    needed = {*changes, *(key for each in resources for key in graph.reads[each.key])}
    needed |= keys_after.keys() | destinations(changes, graph)
    services.progress(f"Preparing {counted(len(needed), 'table')} in a sandbox")
    clones.load(needed, [r.relation for r in resources if r.stateful and r.relation])
    if request.base:
        adopt_reworked(request, changes, graph, clones)
        runner.former_names = former_names(changes, graph)
    else:
        adopt_other_columns(changes, graph, runner, clones)
    changed = read_changed_tables(
        request,
        changes,
        downstream,
        graph,
        clones,
        warehouse,
        dependents=dependents,
        inherited=inherited,
        planned_before=planned_before,
    )
    return Prepared(sandbox, warehouse, runner, clones, changed, dependents, copies, stored, views)


def _reuses_names(request: SchemaChange) -> bool:
    freed = {(change.relation, change.column.lower()) for change in request.changes}
    taken = {
        (c.relation, operation_for(c).new_column_name.lower()) for c in request.changes if c.column
    }
    return bool(freed & taken)
