"""Following a change through the projects, each node after everything that it reads."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.check_candidate import CandidateCheck
from remediation_defs.consumers.dbt.draft import Draft, Rejected, Repair
from remediation_defs.consumers.dbt.graph import DbtResource
from remediation_defs.consumers.dbt.property_edits import add_property_edits
from remediation_defs.consumers.dbt.repair_node import NodeRepair
from remediation_defs.consumers.dbt.search import Solution
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.change import Strategy
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.relations import relation_of
from remediation_defs.operations.status import Progress
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.sql.names import word_pattern
from resources.dbt.project import Rendering
from resources.engines.interface import Sandbox
from resources.engines.stored_code import CALLED

_BUILT_IN_TESTS = ("unique", "not_null", "accepted_values")
_UNCHANGED = Repair(Reason.INPUTS_UNCHANGED, proofs=(Proof.EQUIVALENT,))


class Walk:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._graph = bench, bench.graph
        self._decided: dict[str, tuple[object, Repair]] = {}
        self._migrated: set[Relation] = set()
        self._diffs: dict[Relation, TableDiff] = {}
        self._queries: dict[Relation, str] = {}
        self._held: set[Relation] = set()
        self._broken: set[Relation] = set()  # held, and with nothing to check readers against
        self._examinations: dict[str, NodeRepair] = {}

    def draft(self, rejected: Rejected) -> Draft:
        """Walk again for as long as something downstream asks a model to keep its names."""
        rejected.contained |= self._graph.read_early
        while True:
            known = (len(rejected.contained), len(rejected.held))
            draft = self._with_views(rejected)
            rejected.contained.update(self._renaming_under(draft.views))
            for key, repair in draft.repairs.items():
                resource = self._graph.resources[key]
                unrepaired = repair.hold or (
                    repair.reason is Reason.COMPATIBILITY_MODEL and resource.stateful
                )
                if unrepaired and resource.kind != "exposure":
                    rejected.contained.update(self.renaming_parents(draft, resource))
            if known[0] == len(rejected.contained):
                add_property_edits(self._bench, draft)
            if known == (len(rejected.contained), len(rejected.held)):
                return draft

    def judge(self, key: str) -> CandidateCheck | None:
        return self._examinations[key].judge if key in self._examinations else None

    def solution(self, key: str) -> Solution | None:
        return self._examinations[key].solution if key in self._examinations else None

    def method(self, key: str) -> Reason | None:
        """How the node's own code was last repaired."""
        if key not in self._decided:
            return None
        repair = self._decided[key][1]
        return repair.reason if repair.edits else Reason.NOT_USED

    def after(self) -> Sandbox:
        return self._bench.clones.after(self._diffs, self._queries)

    def renaming_parents(self, draft: Draft, resource: DbtResource) -> Iterator[str]:
        """The models that pass a new name on to this node, and need not."""
        for relation in self._graph.reads[resource.key] - self._bench.roots.keys():
            builder = self._graph.builder(relation)
            repair = draft.repairs.get(builder.key) if builder else None
            if builder and repair and repair.diff and repair.diff.renamed:
                yield builder.key

    def _with_views(self, rejected: Rejected) -> Draft:
        """A shifted model can break a warehouse view, and that view's readers with it."""
        views = self._bench.broken_views(self._bench.roots)
        while True:
            repairs = self._entries(rejected, views)
            found = self._bench.broken_views(self._diffs)
            read = any(key in self._graph.readers for key in found.keys() - views.keys())
            views |= found
            if not read:
                return Draft(repairs, rejected, views)

    def _renaming_under(self, views: Collection[Relation]) -> Iterator[str]:
        """The models that pass a new name on to these warehouse views, and need not."""
        texts = "\n".join(self._bench.views[key] for key in views)
        for relation, diff in self._diffs.items():
            builder = relation not in self._bench.roots and self._graph.builder(relation)
            if builder and diff.renamed and word_pattern([relation.name]).search(texts):
                yield builder.key

    def _entries(self, rejected: Rejected, views: Collection[Relation]) -> dict[str, Repair]:
        bench, repairs = self._bench, {}
        self._diffs, self._queries = dict(bench.roots), {}
        self._held, self._broken = set(views), set(views)
        levels = self._graph.levels(bench.downstream)
        self._build([resource for level in levels for resource in level])
        for level in levels:
            self._build(level)
            decided = {resource: self._entry(resource, rejected) for resource in level}
            for resource, repair in decided.items():
                if repair:
                    repairs[resource.key] = repair
                    if (
                        resource.built
                        and resource.relation
                        and resource.relation not in bench.roots
                    ):
                        self._pass_on(resource.relation, repair)
        return repairs

    def _pass_on(self, relation: Relation, repair: Repair) -> None:
        if repair.hold:
            self._held.add(relation)
        if repair.broken:
            self._broken.add(relation)
        if repair.diff:
            self._diffs[relation] = repair.diff
        if repair.query:
            self._queries[relation] = repair.query

    def _build(self, resources: list[DbtResource]) -> None:
        needed = set[Relation]()
        for resource in resources:
            reads = self._graph.reads[resource.key]
            if resource.has_code and not reads & self._broken and self._needs_baseline(resource):
                needed |= {resource.relation} if resource.built and resource.relation else reads
        self._bench.build_today(needed)

    def _needs_baseline(self, resource: DbtResource) -> bool:
        if self._inputs(resource):
            return not (resource.generic and self._ignores_change(resource))
        # Someone has begun the repair by hand, so this may be written for either name.
        begun = any(s.progress is not Progress.PENDING for s in self._bench.statuses.values())
        new_names = word_pattern(n for s in self._bench.roots.values() for n in s.renamed.values())
        return resource.built and (
            bool(self._graph.reads[resource.key] & self._migrated)
            or (begun and new_names.search(resource.node.code) is not None)
        )

    def _inputs(self, resource: DbtResource) -> dict[Relation, TableDiff]:
        reads = self._graph.reads[resource.key]
        return {key: diff for key, diff in self._diffs.items() if key in reads}

    def _ignores_change(self, test: DbtResource) -> bool:
        """dbt's simplest tests see only the column that they are written under."""
        texts, name = test.project.code.texts(test.node), test.node.details["test_metadata"]["name"]
        column = str(test.node.details.get("column_name", ""))
        simple = name in _BUILT_IN_TESTS and len(texts) == 1 and column.isidentifier()
        if not any(diff.outputs for diff in self._inputs(test).values()):
            return True  # a retype is for running the test to judge
        return simple and not test.node.config.get("where")

    def _entry(self, resource: DbtResource, rejected: Rejected) -> Repair | None:
        """None for what is not worth listing: tests and metrics that the change leaves alone."""
        bench, reads = self._bench, self._graph.reads[resource.key]
        is_root = resource.relation in bench.roots
        listed = resource.has_code or resource.kind in ("exposure", "semantic_model")
        listed &= not resource.generic
        if hold := rejected.held.get(resource.key):
            return Repair(hold.reason, hold)
        if is_root and resource.relation and (hold := self._doubt(resource.relation)):
            return Repair(hold.reason, hold)
        if is_root and resource.relation and not resource.has_code:
            return Repair(
                Reason.NOT_USED, diff=bench.roots[resource.relation], examined=resource.built
            )
        if broken := self._held_inputs(resource):
            detail = f"It reads {broken[0].name}, which is held."
            return Repair.held(Reason.UPSTREAM_HELD, detail) if listed else None
        if resource.kind == "exposure" and (inputs := self._inputs(resource)):
            detail = f"It reads {min(inputs).name}, whose columns change."
            return Repair.held(Reason.OUTSIDE_READER, detail)
        if resource.kind == "semantic_model" and self._inputs(resource):
            return Repair(Reason.NOT_USED)  # until its YAML is found to name the column
        if not resource.has_code or not (is_root or self._needs_baseline(resource)):
            return _UNCHANGED if listed else None
        if failure := self._baseline_failure(resource):
            return failure if listed else None
        if not (is_root or self._inputs(resource)):
            return _UNCHANGED
        repair = self._examined(resource, rejected)
        doubts = (self._doubt(key) for key in sorted(reads & bench.roots.keys()))
        guess = next((d for d in doubts if d and d.reason is Reason.AMBIGUOUS_RENAME), None)
        if guess and repair.reason is not Reason.NOT_USED:
            repair = Repair(guess.reason, guess)
        return repair if listed or repair.edits or repair.hold else None

    def _held_inputs(self, resource: DbtResource) -> list[Relation]:
        held = self._graph.reads[resource.key] & (self._broken if resource.has_code else self._held)
        return sorted(relation for relation in held if self._really_reads(resource, relation))

    def _really_reads(self, resource: DbtResource, relation: Relation) -> bool:
        """`raw.{{ name }}` counts as reading all of `raw`, until rendering says which table."""
        named = word_pattern([relation.name.removesuffix(CALLED)])
        owners = self._graph.owners.get(relation, ())
        if not resource.built or any(o.node.unique_id in resource.node.parents for o in owners):
            return True
        if any(named.search(text) for text in resource.project.code.texts(resource.node)):
            return True
        self._bench.clones.before()
        (rendered,) = self._bench.render(resource, [Rendering(resource.node.unique_id)])
        return bool(rendered.error or named.search(rendered.sql))

    def _doubt(self, root: Relation) -> Hold | None:
        """What stands in the way of the change itself."""
        for change in self._bench.request.changes:
            if change.candidates and self._graph.key(relation_of(change)) == root:
                detail = (
                    f"{change.column} is gone, and may now be {' or '.join(change.candidates)}."
                )
                return Hold(Reason.AMBIGUOUS_RENAME, detail)
        failing = [str(c) for c in self._bench.conversions[root] if c.failed or c.overflowed]
        return Hold(Reason.CAST_FAILS, " ".join(failing)) if failing else None

    def _baseline_failure(self, resource: DbtResource) -> Repair | None:
        clones, inputs = self._bench.clones, self._inputs(resource)
        own = (
            {resource.relation}
            if resource.built and resource.relation
            else self._graph.reads[resource.key]
        )
        self._bench.build_today(set(own))
        cause = next(filter(None, map(clones.blocked, sorted(own))), "")
        roots = [diff for key, diff in inputs.items() if key in self._bench.roots]
        new_names = word_pattern(name for diff in roots for name in diff.renamed.values())
        if (
            cause
            and resource.relation in clones.failures
            and resource.relation
            and len(roots) == len(inputs)
        ):
            ahead = any(
                new_names.search(text) for text in resource.project.code.texts(resource.node)
            )
            if ahead and clones.build_ahead(resource, roots):
                self._migrated.add(resource.relation)
        if resource.relation in self._migrated:
            return Repair(Reason.ALREADY_MIGRATED, proofs=(Proof.BUILDS,))
        if cause:
            return Repair.held(
                Reason.BASELINE_FAILS, f"It does not build even without the change: {cause}"
            )
        return None

    def _examined(self, resource: DbtResource, rejected: Rejected) -> Repair:
        bench, inputs = self._bench, self._inputs(resource)
        status = bench.statuses.get(resource.relation) if resource.relation else None
        if status and status.progress is Progress.APPLIED and not inputs:
            return Repair(Reason.ALREADY_MIGRATED, diff=status.diff, proofs=(Proof.BUILDS,))
        flows = bench.request.strategy is Strategy.PROPAGATE and resource.kind == "model"
        # dbt only refreshes a materialized view that exists, so its columns must keep their names.
        flows &= resource.node.materialized != "materialized_view"
        flows &= not (
            resource.stateful
            or resource.key in rejected.contained
            or resource.relation in bench.roots
        )
        failed: Mapping[Reason, Hold] = dict(rejected.failed.get(resource.key, {}))
        question = (inputs, {key: self._queries.get(key) for key in inputs}, flows, failed)
        if resource.key not in self._decided or self._decided[resource.key][0] != question:
            # A model that cannot pass the new name on may still be able to keep the old.
            for flowing in (True, False)[not flows :]:
                examination = NodeRepair(
                    bench, resource, inputs, self.after, flows=flowing, failed=failed
                )
                if not (repair := examination.decide()).hold:
                    break
            repair = replace(repair, diff=status.diff) if status else repair
            self._decided[resource.key] = (question, repair)
            self._examinations[resource.key] = examination
        return self._decided[resource.key][1]
