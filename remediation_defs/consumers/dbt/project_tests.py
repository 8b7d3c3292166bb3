"""Running the project's own tests on the patched models. One that fails today is not our doing."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.builds import PATCHED
from remediation_defs.consumers.dbt.code import arguments_of
from remediation_defs.consumers.dbt.compatibility import added_models
from remediation_defs.consumers.dbt.draft import Draft, Repair
from remediation_defs.consumers.dbt.graph import DbtProject, DbtResource
from remediation_defs.consumers.dbt.mentions import CALL
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.sql.names import word_pattern
from resources.dbt.project import Node, Outcome

_TESTS = ("test", "unit_test")


class ProjectTests:
    def __init__(
        self,
        bench: Workbench,
        draft: Draft,
        files: Mapping[DbtProject, Mapping[str, str]],
        patched: Mapping[DbtProject, DbtProject],
    ) -> None:
        self._bench, self._draft, self._files, self._patched = bench, draft, files, patched
        graph = bench.graph
        diffs = draft.diffs(graph, bench.roots)
        self._names = word_pattern(
            name for s in diffs.values() for pair in s.renamed.items() for name in pair
        )
        repairs = {graph.resources[key]: repair for key, repair in draft.repairs.items()}
        built = {resource: repair for resource, repair in repairs.items() if resource.relation}
        self._touched = {*diffs, *(resource.relation for resource, e in built.items() if e.edits)}
        self._examined = {
            resource.relation for resource, repair in built.items() if repair.examined
        }
        self._held = {
            m.relation for m, e in built.items() if e.hold and m.relation not in bench.roots
        }
        self._held |= draft.views.keys()
        self._added = {
            project: {*added_models(project, now.parsed.nodes)} for project, now in patched.items()
        }
        # Each patched test that the change can reach, with the test that it was.
        self._tests = {project: list(self._reached(project)) for project in patched}

    def relations(self) -> set[Relation]:
        """All that these tests read."""
        graph = self._bench.graph
        needed = set[Relation]()
        for project, tests in self._tests.items():
            for node, original in tests:
                needed |= graph.reads[original.key] if original else self._parents(project, node)
        return needed

    def run(self, repairs: dict[str, Repair], failures: dict[str, Hold]) -> None:
        bench = self._bench
        for project, tests in self._tests.items():
            runnable = []
            for node, original in tests:
                repair = repairs.get(original.key) if original else None
                if original and repair and repair.hold:
                    repairs[original.key] = replace(repair, name=node.name)
                elif not any(map(bench.clones.blocked, self._parents(project, node))):
                    runnable.append((node, original))
            if runnable:
                bench.services.progress(f"Running {len(runnable)} tests of {project.parsed.name}")
                self._run(project, runnable, repairs, failures)

    def _run(
        self,
        project: DbtProject,
        tests: list[tuple[Node, DbtResource | None]],
        repairs: dict[str, Repair],
        failures: dict[str, Hold],
    ) -> None:
        bench = self._bench
        bench.sandbox.use(PATCHED)
        bench.runner.checkout(project, self._files.get(project, {}))
        outcomes = bench.runner.test(project, [node.unique_id for node, _ in tests])
        doubted = [
            old.node.unique_id for node, old in tests if old and not outcomes[node.unique_id].ok
        ]
        if doubted:
            bench.clones.before().fork("tested")
            bench.runner.restore()
        today = bench.runner.test(project, doubted)
        for node, original in tests:
            outcome, subject = outcomes[node.unique_id], self._subject(project, node, original)
            if outcome.ok:
                if original and original.key in repairs:
                    repairs[original.key] = repairs[original.key].with_evidence(Proof.BUILDS)
            elif original and _alike(today[original.node.unique_id], outcome):
                note = f"The test {original.node.name} already fails without the change."
                key = original.key if original.key in repairs else subject.key if subject else ""
                if key in repairs:
                    repairs[key] = repairs[key].with_evidence(notes=(note,))
            elif culprit := self._culprit(node, original, subject):
                detail = f"{node.name}: {brief(outcome.message or outcome.status)}"
                failures[culprit.key] = Hold(Reason.TEST_FAILS, detail, node.path)

    def _culprit(
        self, node: Node, original: DbtResource | None, subject: DbtResource | None
    ) -> DbtResource | None:
        """A unit test that fails speaks against the way in which its model was repaired."""
        repair = self._draft.repairs.get(subject.key) if subject else None
        blames_model = node.resource_type == "unit_test" and repair and repair.edits
        return subject if blames_model or original is None else original

    def _subject(
        self, project: DbtProject, node: Node, original: DbtResource | None
    ) -> DbtResource | None:
        parents = (original.node if original else node).parents
        unique_id = node.details.get("attached_node") or (
            parents[0] if node.resource_type == "unit_test" else parents[-1] if parents else ""
        )
        return self._bench.graph.resource(project, unique_id)

    def _parents(self, project: DbtProject, node: Node) -> set[Relation]:
        resources = (self._bench.graph.resource(project, parent) for parent in node.parents)
        return {resource.relation for resource in resources if resource and resource.relation}

    def _reached(self, project: DbtProject) -> Iterator[tuple[Node, DbtResource | None]]:
        graph, now = self._bench.graph, self._patched[project].parsed.nodes
        replaced: dict[str, list[DbtResource]] = {}
        for unique_id in project.parsed.nodes.keys() - now.keys():
            if resource := graph.resource(project, unique_id):
                replaced.setdefault(self._likeness(project, resource.node), []).append(resource)
        added = sorted(now.keys() - project.parsed.nodes.keys())
        kept = [
            m
            for key in self._bench.downstream
            if (m := graph.resources[key]).project is project and m.kind in _TESTS
        ]
        for unique_id in (*(m.node.unique_id for m in kept if m.node.unique_id in now), *added):
            node, original = now[unique_id], graph.resource(project, unique_id)
            if node.resource_type not in _TESTS:
                continue
            if original is None and (alike := replaced.get(self._likeness(project, node))):
                original = min(alike, key=lambda resource: resource.key)
                alike.remove(original)
            reads = graph.reads[original.key] if original else self._parents(project, node)
            watched = self._touched | (
                self._examined if node.resource_type == "unit_test" else set()
            )
            if not watched.isdisjoint(reads) and self._held.isdisjoint(reads):
                yield node, original

    def _likeness(self, project: DbtProject, test: Node) -> str:
        """A generic test's ID changes with its arguments. This does not, over a rename."""
        kind = test.details.get("test_metadata", {}).get("name")
        nodes, added = self._patched[project].parsed.nodes, self._added[project] & {*test.parents}
        parents = {*test.parents, *(p for model in added for p in nodes[model].parents)} - added
        arguments = json.dumps(arguments_of(test), sort_keys=True, default=str)
        facts = [
            test.path,
            kind,
            sorted(parents),
            test.details.get("attached_node"),
            CALL.sub("", arguments.replace('\\"', "'")),
            test.config.get("where"),
        ]
        return self._names.sub("", json.dumps(facts, sort_keys=True, default=str))


def _alike(today: Outcome, after: Outcome) -> bool:
    return (today.status, today.failures) == (after.status, after.failures)
