"""Everything that one schema change is worked out with. Disposable, and rebuilt from the pins."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace

from remediation_defs.consumers.dbt.clones import Clones
from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.consumers.dbt.mentions import search_path_of
from remediation_defs.consumers.dbt.runner import Runner
from remediation_defs.consumers.dbt.warehouse_views import (
    broken_views,
    made_by_hooks,
    views_over,
)
from remediation_defs.model.change import Action, Change, SchemaChange
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.relations import relation_of
from remediation_defs.operations.status import ChangeStatus, read_status
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.schemas import Schemas
from resources.dbt.project import Project, Rendered, Rendering
from resources.engines.ddl import conversion
from resources.engines.registry import open_sandbox, open_warehouse
from resources.engines.stored_code import stored_code
from resources.services import Services


class Workbench:
    def __init__(
        self, services: Services, projects: Sequence[Project], request: SchemaChange
    ) -> None:
        self.services, self.request = services, request
        self._closing = ExitStack()
        try:
            self._open(projects)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._closing.close()

    def schemas(self, project: Project, diffs: Mapping[Relation, TableDiff]) -> Schemas:
        database, path = project.target.database, search_path_of(project)
        return Schemas(self.graph.dialect, database, path, self.clones.tables, diffs)

    def broken_views(self, diffs: Mapping[Relation, TableDiff]) -> dict[Relation, str]:
        """The warehouse's own views and functions that these shifts break, and how."""
        if not self.views:
            return {}
        lossy = any(not c.lossless for found in self.conversions.values() for c in found)
        schemas = self.schemas(self.graph.projects[0].parsed, diffs)
        return broken_views(self.views, schemas, lossy=lossy)

    def render(
        self, resource: DbtResource, renderings: Sequence[Rendering], *, moved: bool = False
    ) -> list[Rendered]:
        """Render in the live world. With `moved`, renamed tables have their new names."""
        identifiers = {
            owner.node.unique_id: diff.moved_to
            for key, diff in self.roots.items()
            for owner in self.graph.owners.get(key, ())
            if moved and diff.moved_to and owner.project is resource.project
        }
        renderings = [replace(rendering, identifiers=identifiers) for rendering in renderings]
        return self.runner.session(resource.project.parsed).render(renderings)

    def build_today(self, relations: set[Relation]) -> None:
        """What the change does not reach may come from the warehouse, if it will not build."""
        self.clones.build(relations)
        while any(
            self.clones.borrow(key)
            for key in sorted(self.clones.failures)
            if (builder := self.graph.builder(key)) and builder.key not in self.downstream
        ):
            self.clones.build(relations)

    def _open(self, projects: Sequence[Project]) -> None:
        services, targets = self.services, [parsed.target for parsed in projects]
        self.sandbox = open_sandbox(
            targets, services.home, services.settings.sandbox, services.progress
        )
        self._closing.callback(self.sandbox.close)
        self.runner = Runner(services, self.sandbox)
        self._closing.callback(self.runner.close)
        if len(projects) == 1:
            self.runner.session(projects[0])
        self.warehouse = open_warehouse(targets, services.settings.sandbox)
        with self.warehouse.one_visit():
            tables = self.warehouse.tables(missing_ok=True)
            stored = stored_code(self.warehouse, self.sandbox.dialect) if tables else {}
        self.graph = graph = Graph(projects, self.sandbox.dialect, [*tables, *stored])
        changes = defaultdict[Relation, list[Change]](list)
        for change in self.request.changes:
            changes[graph.key(relation_of(change))].append(change)
        remade = made_by_hooks(stored, graph)
        stored = {key: sql for key, sql in stored.items() if graph.key(key) not in remade}
        self.views = views_over(stored, graph, changes)
        self.downstream = graph.downstream(
            [*changes, *(key for key in self.views if key in graph.readers)]
        )
        resources = [graph.resources[key] for key in self.downstream]
        for project in {resource.project for resource in resources}:
            self.runner.session(project.parsed)
        self.clones = Clones(graph, self.runner, self.sandbox, tables, remade)
        services.progress("Copying what the change reaches into a sandbox")
        needed = {*changes, *(key for resource in resources for key in graph.reads[resource.key])}
        needed |= {self._moved(key, own) for key, own in changes.items()}
        self.clones.load(needed, [m.relation for m in resources if m.stateful and m.relation])
        self.clones.build(changes)
        self.statuses = {key: self._situate(key, own) for key, own in changes.items()}
        self.roots = {key: status.diff for key, status in self.statuses.items()}
        self.clones.changed()
        self.conversions = {key: conversion(self.sandbox, s) for key, s in self.roots.items()}
        self.empty = {key: self._all_null(diff) for key, diff in self.roots.items()}

    def _moved(self, key: Relation, changes: Sequence[Change]) -> Relation:
        names = [change.to for change in changes if change.action is Action.RENAME_TABLE]
        return self.graph.key(replace(key, name=names[0])) if names else key

    def _situate(self, key: Relation, changes: Sequence[Change]) -> ChangeStatus:
        self.build_today({key})
        relation, moved = relation_of(changes[0]), self._moved(key, changes)
        if cause := self.clones.blocked(key):
            raise BadInput(
                "baseline_fails",
                f"{relation} does not build even without the change: {cause}",
                "Mend that and commit, then plan again.",
            )
        if moved != key and self.clones.has(key) and moved in self.clones.tables:
            raise BadInput("name_taken", f"{moved} already exists.", "Choose another name.")
        if not (self.clones.has(key) or self.clones.has(moved)):
            self.warehouse.tables()  # a missing warehouse has a message of its own
            raise BadInput(
                "missing_relation",
                f"The warehouse has no {relation}, and no dbt project builds it.",
                "Load it, or choose the target that has it in remediation.yml.",
            )
        return read_status(
            self.clones.before(),
            relation if self.clones.has(key) else moved,
            relation,
            changes,
            lambda column: self._remembered(key, column),
            detected=self.request.detected,
        )

    def _remembered(self, key: Relation, column: str) -> str | None:
        """A column's type as documented or as stored downstream; "" if code only names it."""
        resources = [self.graph.resources[resource] for resource in self.downstream]
        current = {c.type.lower() for c in self.clones.tables.get(key, ()) if c.name == column}
        types = [
            str(repair.get("data_type") or "")
            for resource in resources
            for name, repair in resource.node.columns.items()
            if name.lower() == column.lower() and resource.relation == key
        ]
        types += [
            stored.type
            for resource in resources
            if self.downstream[resource.key] <= 1 and resource.relation
            for stored in self.clones.warehouse.get(resource.relation, ())
            if stored.name.lower() == column.lower()
        ]
        named = word_pattern([column])
        texts = (
            text for resource in resources for text in resource.project.code.texts(resource.node)
        )
        if types or any(named.search(text) for text in texts):
            return next((type_ for type_ in types if type_ and type_.lower() not in current), "")
        return None

    def _all_null(self, diff: TableDiff) -> frozenset[str]:
        names = sorted({*diff.renamed, *diff.retyped})
        counts = ", ".join(f"count({quote(name)})" for name in names)
        row = self.sandbox.execute(f"select {counts} from {diff.relation.sql}")[0] if names else ()
        return frozenset(name for name, count in zip(names, row, strict=True) if not count)
