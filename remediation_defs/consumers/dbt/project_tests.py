"""Running the project's own tests on the patched models. One that fails today is not our doing."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.builds import PATCHED
from remediation_defs.consumers.dbt.code import arguments_of
from remediation_defs.consumers.dbt.compatibility import added_models
from remediation_defs.consumers.dbt.draft import Draft, Entry
from remediation_defs.consumers.dbt.graph import Member, Unit
from remediation_defs.consumers.dbt.mentions import CALL
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation
from remediation_defs.repair.edits import Hold
from remediation_defs.repair.reasons import Reason
from remediation_defs.sql.names import word_pattern
from resources.dbt.project import Node, Outcome

_TESTS = ("test", "unit_test")


class Suite:
    def __init__(
        self,
        bench: Workbench,
        draft: Draft,
        files: Mapping[Unit, Mapping[str, str]],
        patched: Mapping[Unit, Unit],
    ) -> None:
        self._bench, self._draft, self._files, self._patched = bench, draft, files, patched
        graph = bench.graph
        shifts = draft.shifts(graph, bench.roots)
        self._names = word_pattern(
            name for s in shifts.values() for pair in s.renamed.items() for name in pair
        )
        entries = {graph.members[key]: entry for key, entry in draft.entries.items()}
        built = {member: entry for member, entry in entries.items() if member.relation}
        self._touched = {*shifts, *(member.relation for member, e in built.items() if e.edits)}
        self._examined = {member.relation for member, entry in built.items() if entry.examined}
        self._held = {
            m.relation for m, e in built.items() if e.hold and m.relation not in bench.roots
        }
        self._held |= draft.views.keys()
        self._added = {
            unit: {*added_models(unit, now.project.nodes)} for unit, now in patched.items()
        }
        # Each patched test that the change can reach, with the test that it was.
        self._tests = {unit: list(self._reached(unit)) for unit in patched}

    def relations(self) -> set[Relation]:
        """All that these tests read."""
        graph = self._bench.graph
        needed = set[Relation]()
        for unit, tests in self._tests.items():
            for node, original in tests:
                needed |= graph.reads[original.key] if original else self._parents(unit, node)
        return needed

    def run(self, entries: dict[str, Entry], setbacks: dict[str, Hold]) -> None:
        bench = self._bench
        for unit, tests in self._tests.items():
            runnable = []
            for node, original in tests:
                entry = entries.get(original.key) if original else None
                if original and entry and entry.hold:
                    entries[original.key] = replace(entry, name=node.name)
                elif not any(map(bench.worlds.blocked, self._parents(unit, node))):
                    runnable.append((node, original))
            if runnable:
                bench.services.progress(f"Running {len(runnable)} tests of {unit.project.name}")
                self._run(unit, runnable, entries, setbacks)

    def _run(
        self,
        unit: Unit,
        tests: list[tuple[Node, Member | None]],
        entries: dict[str, Entry],
        setbacks: dict[str, Hold],
    ) -> None:
        bench = self._bench
        bench.sandbox.use(PATCHED)
        bench.runner.checkout(unit, self._files.get(unit, {}))
        outcomes = bench.runner.test(unit, [node.unique_id for node, _ in tests])
        doubted = [
            old.node.unique_id for node, old in tests if old and not outcomes[node.unique_id].ok
        ]
        if doubted:
            bench.worlds.before().fork("tested")
            bench.runner.restore()
        today = bench.runner.test(unit, doubted)
        for node, original in tests:
            outcome, subject = outcomes[node.unique_id], self._subject(unit, node, original)
            if outcome.ok:
                if original and original.key in entries:
                    entries[original.key] = entries[original.key].with_evidence(Proof.BUILDS)
            elif original and _alike(today[original.node.unique_id], outcome):
                note = f"The test {original.node.name} already fails without the change."
                key = original.key if original.key in entries else subject.key if subject else ""
                if key in entries:
                    entries[key] = entries[key].with_evidence(notes=(note,))
            elif culprit := self._culprit(node, original, subject):
                detail = f"{node.name}: {brief(outcome.message or outcome.status)}"
                setbacks[culprit.key] = Hold(Reason.TEST_FAILS, detail, node.path)

    def _culprit(
        self, node: Node, original: Member | None, subject: Member | None
    ) -> Member | None:
        """A unit test that fails speaks against the way in which its model was repaired."""
        entry = self._draft.entries.get(subject.key) if subject else None
        blames_model = node.resource_type == "unit_test" and entry and entry.edits
        return subject if blames_model or original is None else original

    def _subject(self, unit: Unit, node: Node, original: Member | None) -> Member | None:
        parents = (original.node if original else node).parents
        unique_id = node.details.get("attached_node") or (
            parents[0] if node.resource_type == "unit_test" else parents[-1] if parents else ""
        )
        return self._bench.graph.member(unit, unique_id)

    def _parents(self, unit: Unit, node: Node) -> set[Relation]:
        members = (self._bench.graph.member(unit, parent) for parent in node.parents)
        return {member.relation for member in members if member and member.relation}

    def _reached(self, unit: Unit) -> Iterator[tuple[Node, Member | None]]:
        graph, now = self._bench.graph, self._patched[unit].project.nodes
        replaced: dict[str, list[Member]] = {}
        for unique_id in unit.project.nodes.keys() - now.keys():
            if member := graph.member(unit, unique_id):
                replaced.setdefault(self._likeness(unit, member.node), []).append(member)
        added = sorted(now.keys() - unit.project.nodes.keys())
        kept = [
            m
            for key in self._bench.cone
            if (m := graph.members[key]).unit is unit and m.kind in _TESTS
        ]
        for unique_id in (*(m.node.unique_id for m in kept if m.node.unique_id in now), *added):
            node, original = now[unique_id], graph.member(unit, unique_id)
            if node.resource_type not in _TESTS:
                continue
            if original is None and (alike := replaced.get(self._likeness(unit, node))):
                original = min(alike, key=lambda member: member.key)
                alike.remove(original)
            reads = graph.reads[original.key] if original else self._parents(unit, node)
            watched = self._touched | (
                self._examined if node.resource_type == "unit_test" else set()
            )
            if not watched.isdisjoint(reads) and self._held.isdisjoint(reads):
                yield node, original

    def _likeness(self, unit: Unit, test: Node) -> str:
        """A generic test's ID changes with its arguments. This does not, over a rename."""
        kind = test.details.get("test_metadata", {}).get("name")
        nodes, added = self._patched[unit].project.nodes, self._added[unit] & {*test.parents}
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
