"""One schema change, worked out from compiled artifacts. It names uses and never has a patch."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property

from remediation_defs.consumers.dbt.artifacts.roots import status_in_catalog
from remediation_defs.consumers.dbt.artifacts.walk import Sighting, Walk
from remediation_defs.consumers.dbt.findings import consumer_of
from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.model.change import Change, SchemaChange
from remediation_defs.model.consumer import Finding, Verdict
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.stages import Preparation, RolloutName, Step, Verification
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.relations import relation_of
from remediation_defs.operations.status import Progress
from remediation_defs.repair.context import RepairContext
from remediation_defs.repair.reasons import NEXT_STEPS, Reason
from resources.dbt.artifacts import CompiledProject
from resources.engines.interface import Sandbox

_NEXT_STEPS = NEXT_STEPS | {
    Reason.UPSTREAM_HELD: "Once what it reads is edited and tested, decide `not_affected`.",
    Reason.UNREADABLE_SQL: "Check its code for the column, and test it on your own warehouse.",
}
FROM_ARTIFACTS = "from_artifacts"  # in a verification's data


class CompiledEngine:
    def __init__(self, projects: Sequence[CompiledProject], request: SchemaChange) -> None:
        self._projects, self._request = projects, request
        self._adapter = projects[0].target.adapter
        tables = {
            relation.folded: tuple(map(self._as_written, columns))
            for project in projects
            for relation, columns in project.tables.items()
        }
        self._graph = Graph(projects, self._adapter, tables)
        changes = defaultdict[Relation, list[Change]](list)
        for change in request.changes:
            changes[relation_of(change).folded].append(change)
        self._statuses = {
            key: status_in_catalog(
                relation_of(own[0]), tables.get(key, ()), own, detected=request.detected
            )
            for key, own in changes.items()
        }
        roots = {key: status.diff for key, status in self._statuses.items()}
        self._downstream = self._graph.downstream(roots)
        self._walk = Walk(self._graph, tables, roots, changes, request)
        self._sightings = self._walk.run()

    def close(self) -> None:
        """Nothing was started."""

    @property
    def diffs(self) -> dict[Relation, TableDiff]:
        return self._walk.diffs

    def preparation(self) -> Preparation:
        return Preparation(findings=self._findings)

    def verification(self) -> Verification:
        applied = all(s.progress is Progress.APPLIED for s in self._statuses.values())
        return Verification(
            findings=self._findings,
            files_read=self._files_read(),
            rollout=RolloutName.ALREADY_APPLIED if applied else RolloutName.TOGETHER,
            blind_spots=(
                "Only the SQL that dbt compiled was bound: one target, and one Jinja branch. "
                "Other branches, hooks and settings were searched for the column's name.",
                "Columns are as catalog.json lists them. The warehouse was not read.",
            ),
            notes=tuple(self._notes()),
            data={FROM_ARTIFACTS: True},
        )

    def with_steps(self, verification: Verification) -> Verification:
        description = (
            f"Edit the held consumers, test them on {self._adapter}, and ship them "
            + (
                "now."
                if verification.rollout is RolloutName.ALREADY_APPLIED
                else "with the change."
            )
            + " Then decide `handled` for each."
        )
        steps = (Step(name="release", description=description),)
        return verification.model_copy(update={"steps": steps})

    def context(self) -> RepairContext:
        resources = (self._graph.resources[key] for key in self._sightings)
        built = {m.relation: m.key for m in resources if m.built and m.relation}

        def stage(relations: Collection[Relation]) -> Sandbox:
            raise BadInput("no_sandbox", f"There is no sandbox for the {self._adapter} adapter.")

        schemas = self._walk.schemas(self._projects[0])
        return RepairContext(
            schemas, built, frozenset(self._walk.held), self._request.tolerance, stage
        )

    def unplanned(self, decided: Collection[Finding]) -> tuple[str, ...]:
        """Uses that an earlier plan does not hold. Its own holds are answered by people."""
        answered = {finding.consumer.id for finding in decided if finding.verdict is Verdict.HELD}
        return tuple(
            f"{finding.consumer.name}: {finding.detail}"
            for finding in self._findings
            if finding.verdict is Verdict.HELD
            and finding.consumer.id not in answered
            and finding.consumer.kind != "test"  # whose ID changes with its column
        )

    @cached_property
    def _findings(self) -> tuple[Finding, ...]:
        return tuple(self._finding(self._graph.resources[k], s) for k, s in self._sightings.items())

    def _finding(self, resource: DbtResource, sighting: Sighting) -> Finding:
        consumer = consumer_of(self._graph, self._downstream, resource)
        evidence = "column" if sighting.reason is Reason.NO_SANDBOX else "table"
        return Finding(
            consumer=consumer.model_copy(update={"evidence": evidence}),
            verdict=Verdict.HELD if sighting.held else Verdict.UNAFFECTED,
            reason=sighting.reason,
            detail=sighting.detail,
            next_step=_NEXT_STEPS.get(sighting.reason, ""),
            file=consumer.path,
            line=sighting.line,
        )

    def _files_read(self) -> dict[str, dict[str, str]]:
        """Only those that cleared a node. People must be free to edit the held ones."""
        hashes: dict[str, dict[str, str]] = {}
        for key, sighting in self._sightings.items():
            resource = self._graph.resources[key]
            project = resource.project.parsed
            path = project.in_repository(resource.node.path)
            if sighting.reason is Reason.NOT_USED and not resource.installed:
                known = {path: project.hashes[path]} if path in project.hashes else {}
                hashes.setdefault(project.repository, {}).update(known)
        return hashes

    def _notes(self) -> Iterator[str]:
        yield (
            f"There is no sandbox for the {self._adapter} adapter. No model was built and no DDL "
            "was rehearsed, so suggested edits are unverified and are not in the diff."
        )
        for status in self._statuses.values():
            if status.progress is Progress.EXPANDED:
                yield (
                    f"{status.diff.relation} already has a column with the new name. "
                    "Check that it holds the old column's values."
                )

    def _as_written(self, column: Column) -> Column:
        """Snowflake lists in capitals the names that code writes without quotes."""
        plain = self._adapter == "snowflake" and column.name.isupper()
        return Column(column.name.lower(), column.type) if plain else column
