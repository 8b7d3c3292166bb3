"""Joins what dbt code, other code and the catalog say about one change."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from remediation_defs.kinds.schema_change.lineage import merge_findings
from remediation_defs.kinds.schema_change.plan_cache import PlanCache
from remediation_defs.kinds.schema_change.playbook_history import recall
from remediation_defs.kinds.schema_change.reservations import reserve
from remediation_defs.kinds.schema_change.subjects import warehouse_relations
from remediation_defs.model.change import SchemaChange
from remediation_defs.model.migration import Migration
from remediation_defs.model.plan import Plan
from remediation_defs.model.relation import Relation
from remediation_defs.model.stages import Impact, Preparation, RolloutName, Verification
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.relations import changed_columns, relation_of
from remediation_defs.repair.files import recheck_files, repair_files
from resources.dbt.artifacts import CompiledProject
from resources.dbt.project import Project
from resources.dbt.reader import open_projects
from resources.services import Services

if TYPE_CHECKING:
    from remediation_defs.consumers.dbt.artifacts.engine import CompiledEngine
    from remediation_defs.kinds.schema_change.engine import Engine


class Planner:
    def __init__(self, services: Services, request: SchemaChange, impact: Impact) -> None:
        self._services, self.request, self.impact = services, request, impact
        self._started: Engine | None = None
        self._cache = PlanCache(services, request, impact, self._stamped)

    def close(self) -> None:
        if self._started:
            self._started.close()

    def prepare(self) -> Preparation:
        return self._cache.through(Preparation, self._prepare)

    def verify(self, migration: Migration) -> Verification:
        found = self._cache.through(Verification, self._verify)
        recalled = recall(self._services, migration, self.impact)
        return found.model_copy(update={"notes": (*found.notes, *recalled)})

    def _stamped(self) -> bool:
        return self._started is not None and self._started.bench.runner.stamped

    def _prepare(self) -> Preparation:
        return self._engine.preparation() if self._engine else Preparation()

    def _verify(self) -> Verification:
        engine = self._engine
        found = self._with_files(engine, engine.verification()) if engine else self._without_code()
        diffs: Mapping[Relation, TableDiff] = engine.diffs if engine else {}
        findings, notes = merge_findings(self.impact, found.findings, diffs)
        findings = reserve(self._services.settings, findings, found.patches)
        guesses = [
            f"It is a guess that {change.column} became {change.to}. Approving confirms it."
            for change in self.request.changes
            if change.guessed
        ]
        notes = (*guesses, *found.notes, *notes)
        found = found.model_copy(update={"findings": findings, "notes": notes})
        return engine.with_steps(found) if engine else found

    def recheck(self, plan: Plan, commits: Mapping[str, str]) -> tuple[str, ...]:
        from remediation_defs.consumers.dbt.artifacts.engine import (
            FROM_ARTIFACTS,
            CompiledEngine,
        )

        findings = plan.verification.findings
        if plan.verification.data.get(FROM_ARTIFACTS):
            # The artifacts have moved on with the code, so the planned commits cannot be read.
            later = self._open({**self.impact.commits, **commits})
            return later.unplanned(findings) if isinstance(later, CompiledEngine) else ()
        engine = self._engine
        if engine is None or isinstance(engine, CompiledEngine):
            return ()
        problems = engine.recheck(commits, findings)
        return problems + recheck_files(self._services, plan, commits, engine.context())

    @cached_property
    def _engine(self) -> "Engine | CompiledEngine | None":
        return self._open(self.impact.commits)

    def _open(self, commits: Mapping[str, str]) -> "Engine | CompiledEngine | None":
        """None if no configured project can reach the changed relations."""
        projects = self._projects(open_projects(self._services, commits))
        if compiled := [project for project in projects if isinstance(project, CompiledProject)]:
            from remediation_defs.consumers.dbt.artifacts.engine import CompiledEngine

            return CompiledEngine(compiled, self.request)
        if projects:
            from remediation_defs.kinds.schema_change.engine import Engine

            self._started = Engine(self._services, projects, self.request)
        return self._started

    def _projects(self, projects: tuple[Project, ...]) -> list[Project]:
        """Those on the engine that holds the changed relations."""
        wanted = {relation.folded for relation in changed_columns(self.request)}
        for adapter in dict.fromkeys(project.target.adapter for project in projects):
            group = [project for project in projects if project.target.adapter == adapter]
            known = {n.relation.folded for p in group for n in p.nodes.values() if n.relation}
            if wanted <= known or wanted <= known | {
                relation.folded for relation in warehouse_relations(self._services, group)
            }:
                return group
        return []

    def _with_files(self, engine: "Engine | CompiledEngine", found: Verification) -> Verification:
        files = repair_files(self._services, self.impact, engine.context())
        read = {
            name: found.files_read.get(name, {}) | files.files_read.get(name, {})
            for name in sorted({*found.files_read, *files.files_read})
        }
        # A folder of plain SQL may hold a dbt project, whose own repair stands.
        taken = {(patch.repository, patch.path) for patch in found.patches}
        patches = (patch for patch in files.patches if (patch.repository, patch.path) not in taken)
        return found.model_copy(
            update={
                "findings": (*found.findings, *files.findings),
                "patches": (*found.patches, *patches),
                "files_read": read,
                "blind_spots": (*found.blind_spots, *files.blind_spots),
            }
        )

    def _without_code(self) -> Verification:
        names = ", ".join(dict.fromkeys(relation_of(c).name for c in self.request.changes))
        return Verification(
            rollout=RolloutName.ALREADY_APPLIED if self.request.detected else RolloutName.TOGETHER,
            blind_spots=(
                f"No configured dbt project or warehouse has {names}, so no code was read.",
            ),
        )
