"""Building the patched models with dbt, and comparing what comes out with today's tables."""

from collections.abc import Collection, Mapping

from remediation_defs.consumers.dbt.compatibility import added_models
from remediation_defs.consumers.dbt.draft import Draft, Repair
from remediation_defs.consumers.dbt.graph import DbtProject, DbtResource
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.template import Template, Variant
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.repair.rows import Rows, compare_rows, described, paired
from resources.dbt.project import Outcome
from resources.engines.ddl.reshape import drop_relation
from resources.engines.interface import Capture, SqlError

PATCHED = "patched"
_CONTROL = "control"
_CLOCK = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


def clock_columns(resource: DbtResource) -> dict[str, str]:
    """The columns that a snapshot fills with the time of its run, by dbt's names for them."""
    chosen = resource.node.config.get("snapshot_meta_column_names") or {}
    return {
        name: (chosen.get(name) or name).lower() for name in _CLOCK if resource.kind == "snapshot"
    }


class Builds:
    def __init__(
        self,
        bench: Workbench,
        draft: Draft,
        files: Mapping[DbtProject, Mapping[str, str]],
        patched: Mapping[DbtProject, DbtProject],
        also_needed: Collection[Relation],
    ) -> None:
        self._bench, self._draft, self._files, self._patched = bench, draft, files, patched
        resources = (bench.graph.resources[key] for key, e in draft.repairs.items() if e.examined)
        self.resources = [resource for resource in resources if resource.built]
        bench.build_today({*also_needed, *(m.relation for m in self.resources if m.relation)})
        self.diffs = draft.diffs(bench.graph, bench.roots)
        self._controls: dict[int, dict[str, Capture]] = {}

    def run(self, repairs: dict[str, Repair], failures: dict[str, Hold]) -> None:
        bench = self._bench
        bench.services.progress(f"Building {len(self.resources)} patched nodes and comparing rows")
        bench.clones.before()
        expected = {m.key: self._capture(m.node.relation) for m in self.resources}
        sandbox = bench.clones.after(self.diffs, self._draft.queries(bench.graph))
        expected |= {
            m.key: self._capture(bench.roots[m.relation].relation_after)
            for m in self.resources
            if m.relation in bench.roots and m.relation
        }
        sandbox.fork(PATCHED)
        for resource in self.resources:
            if resource.stateful:
                drop_relation(sandbox, self.relation_after(resource))
        outcomes = self.build(self.resources, full_refresh=True)
        results = {m.key: self._result(m, outcomes[m.key]) for m in self.resources}
        for resource in self.resources:
            result, repair = results[resource.key], repairs[resource.key]
            if isinstance(result, Capture) and not repair.hold:
                result = self._compared(resource, repair, expected[resource.key], result)
            if isinstance(result, Hold):
                failures.setdefault(resource.key, result)
            elif isinstance(result, Repair):
                repairs[resource.key] = result
        if not failures:
            failures |= {
                key: Hold(Reason.BUILD_FAILS, "dbt did not run it.")
                for key, r in results.items()
                if r is None
            }
        sandbox.use(PATCHED)

    def build(
        self, resources: Collection[DbtResource], *, full_refresh: bool
    ) -> dict[str, Outcome]:
        """The patched code, in the live world."""
        self.checkout()
        added = {
            project: [*added_models(project, now.parsed.nodes)]
            for project, now in self._patched.items()
        }
        real = [resource for resource in resources if resource.node.materialized != "ephemeral"]
        outcomes = self._bench.runner.build(
            self._bench.graph, real, full_refresh=full_refresh, added=added
        )
        return {resource.key: Outcome("success") for resource in resources} | outcomes

    def checkout(self) -> None:
        for project, files in self._files.items():
            self._bench.runner.checkout(project, files)

    def relation_after(self, resource: DbtResource) -> Relation:
        assert resource.relation and resource.node.relation
        diff = self.diffs.get(resource.relation)
        return diff.relation_after if diff else resource.node.relation

    def _capture(self, relation: Relation | None) -> Capture:
        assert relation
        return self._bench.sandbox.capture(f"select * from {relation.sql}")

    def _result(self, resource: DbtResource, outcome: Outcome) -> Capture | Hold | Repair | None:
        """None if it was not run, as when something that it reads failed."""
        if outcome.status in ("skipped", "not run"):
            return None
        if not outcome.ok:
            return Hold(Reason.BUILD_FAILS, brief(outcome.message))
        try:
            if resource.node.materialized != "ephemeral":
                return self._capture(self.relation_after(resource))
            project = self._patched[resource.project]
            now = DbtResource(
                resource.key,
                project,
                project.parsed.nodes[resource.node.unique_id],
                resource.relation,
            )
            template = Template(now, self._bench.runner.reader(resource.project))
            (rendered,) = self._bench.render(
                resource, [template.rendering(template.pieces, Variant())], moved=True
            )
            return self._bench.sandbox.capture(rendered.sql)
        except SqlError as error:
            return Hold(Reason.BUILD_FAILS, brief(error.message))

    def _compared(
        self, resource: DbtResource, repair: Repair, expected: Capture, actual: Capture
    ) -> Repair | Hold:
        is_root = resource.relation in self._bench.roots
        own = TableDiff(self.relation_after(resource), expected.columns)
        diff = own if is_root or not repair.diff else repair.diff
        if hold := self._other_columns(diff, actual):
            return hold
        pairs = paired(expected, diff.dropped, clock_columns(resource).values())
        inputs = [
            self.diffs[key] for key in self._bench.graph.reads[resource.key] & self.diffs.keys()
        ]
        retyped = any(each.retyped for each in inputs)
        rows = compare_rows(
            self._bench.sandbox,
            expected,
            actual,
            pairs,
            lambda number: self._control(number, resource, expected),
            self._bench.request.tolerance * retyped,
        )
        if rows.difference:
            reason = Reason.VALUES_CHANGE if retyped else Reason.ROWS_DIFFER
            return Hold(reason, described(rows.difference, expected.rows))
        rows = Rows(doubt=rows.doubt or self._blindness(resource, repair))
        unread = resource.node.language == "python" or repair.reason is Reason.COMPATIBILITY_MODEL
        if unread and not (rows.proved or (repair.edits and expected.rows)):
            return Hold(Reason.NO_SAFE_EDIT, f"Only its rows could clear it. {rows.doubt}")
        proofs = (Proof.BUILDS, Proof.SAME_ROWS) if rows.proved else (Proof.BUILDS,)
        notes = filter(None, (rows.doubt, self._sampling(resource)))
        return repair.with_evidence(*proofs, notes=tuple(notes))

    def _sampling(self, resource: DbtResource) -> str:
        upstream = self._bench.graph.upstream([resource.relation] if resource.relation else [])
        names = ", ".join(map(str, sorted(self._bench.sandbox.sampled & upstream)))
        return names and f"Its rows were compared on a sample of {names}."

    def _other_columns(self, diff: TableDiff, actual: Capture) -> Hold | None:
        wanted, fold = diff.columns_after, self._bench.graph.fold
        if [fold(column.name) for column in wanted] != [
            fold(column.name) for column in actual.columns
        ]:
            now, planned = (", ".join(c.name for c in side) for side in (actual.columns, wanted))
            return Hold(Reason.COLUMNS_DIFFER, f"It has the columns {now}, not {planned}.")
        for planned_column, column in zip(wanted, actual.columns, strict=True):
            if planned_column.type != column.type:
                detail = f"{column.name} is {column.type}, not {planned_column.type}."
                return Hold(Reason.COLUMNS_DIFFER, detail)
        return None

    def _blindness(self, resource: DbtResource, repair: Repair) -> str:
        """Equal rows say nothing of a column that has no values."""
        if repair.reason is Reason.NOT_USED and Proof.EQUIVALENT in repair.proofs:
            return ""
        upstream = self._bench.graph.upstream([resource.relation] if resource.relation else [])
        names = sorted(
            {name for key, empty in self._bench.empty.items() if key in upstream for name in empty}
        )
        return (
            f"{', '.join(names)} is NULL in every row, so equal rows prove nothing."
            if names
            else ""
        )

    def _control(self, number: int, resource: DbtResource, expected: Capture) -> Capture | None:
        """The same nodes built again without the change, so that upstream noise shows too."""
        bench = self._bench
        if number not in self._controls:
            sandbox = bench.clones.before()
            sandbox.fork(_CONTROL)
            outcomes = bench.clones.build_as_tables(self.resources, sandbox)
            self._controls[number] = {
                m.key: self._capture_control(m) for m in self.resources if outcomes[m.key].ok
            }
        found = self._controls[number].get(resource.key)
        return found if found and len(found.columns) == len(expected.columns) else None

    def _capture_control(self, resource: DbtResource) -> Capture:
        assert resource.node.relation
        root = self._bench.roots.get(resource.relation) if resource.relation else None
        names = (
            [quote(c.name) for c in root.columns if c.name not in root.dropped] if root else ["*"]
        )
        return self._bench.sandbox.capture(
            f"select {', '.join(names)} from {resource.node.relation.sql}"
        )
