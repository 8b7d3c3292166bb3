"""Following a change through the projects, each node after everything that it reads."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.check_candidate import Judge
from remediation_defs.consumers.dbt.draft import Draft, Entry, Limits
from remediation_defs.consumers.dbt.graph import Member
from remediation_defs.consumers.dbt.property_edits import add_papers
from remediation_defs.consumers.dbt.repair_node import Examination
from remediation_defs.consumers.dbt.search import Solution
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.change import Strategy
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import Shift
from remediation_defs.operations.relations import relation_of
from remediation_defs.operations.status import Progress
from remediation_defs.repair.edits import Hold
from remediation_defs.repair.reasons import Reason
from remediation_defs.sql.names import word_pattern
from resources.dbt.project import Rendering
from resources.engines.interface import Sandbox
from resources.engines.stored_code import CALLED

_BUILT_IN_TESTS = ("unique", "not_null", "accepted_values")
_UNCHANGED = Entry(Reason.INPUTS_UNCHANGED, proofs=(Proof.EQUIVALENT,))


class Walk:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._graph = bench, bench.graph
        self._decided: dict[str, tuple[object, Entry]] = {}
        self._migrated: set[Relation] = set()
        self._shifts: dict[Relation, Shift] = {}
        self._queries: dict[Relation, str] = {}
        self._held: set[Relation] = set()
        self._broken: set[Relation] = set()  # held, and with nothing to check readers against
        self._examinations: dict[str, Examination] = {}

    def draft(self, limits: Limits) -> Draft:
        """Walk again for as long as something downstream asks a model to keep its names."""
        limits.contained |= self._graph.read_early
        while True:
            known = (len(limits.contained), len(limits.held))
            draft = self._with_views(limits)
            limits.contained.update(self._renaming_under(draft.views))
            for key, entry in draft.entries.items():
                member = self._graph.members[key]
                unrepaired = entry.hold or (
                    entry.reason is Reason.COMPATIBILITY_MODEL and member.stateful
                )
                if unrepaired and member.kind != "exposure":
                    limits.contained.update(self.renaming_parents(draft, member))
            if known[0] == len(limits.contained):
                add_papers(self._bench, draft)
            if known == (len(limits.contained), len(limits.held)):
                return draft

    def judge(self, key: str) -> Judge | None:
        return self._examinations[key].judge if key in self._examinations else None

    def solution(self, key: str) -> Solution | None:
        return self._examinations[key].solution if key in self._examinations else None

    def method(self, key: str) -> Reason | None:
        """How the node's own code was last repaired."""
        if key not in self._decided:
            return None
        entry = self._decided[key][1]
        return entry.reason if entry.edits else Reason.NOT_USED

    def after(self) -> Sandbox:
        return self._bench.worlds.after(self._shifts, self._queries)

    def renaming_parents(self, draft: Draft, member: Member) -> Iterator[str]:
        """The models that pass a new name on to this node, and need not."""
        for relation in self._graph.reads[member.key] - self._bench.roots.keys():
            builder = self._graph.builder(relation)
            entry = draft.entries.get(builder.key) if builder else None
            if builder and entry and entry.shift and entry.shift.renamed:
                yield builder.key

    def _with_views(self, limits: Limits) -> Draft:
        """A shifted model can break a warehouse view, and that view's readers with it."""
        views = self._bench.broken_views(self._bench.roots)
        while True:
            entries = self._entries(limits, views)
            found = self._bench.broken_views(self._shifts)
            read = any(key in self._graph.readers for key in found.keys() - views.keys())
            views |= found
            if not read:
                return Draft(entries, limits, views)

    def _renaming_under(self, views: Collection[Relation]) -> Iterator[str]:
        """The models that pass a new name on to these warehouse views, and need not."""
        texts = "\n".join(self._bench.views[key] for key in views)
        for relation, shift in self._shifts.items():
            builder = relation not in self._bench.roots and self._graph.builder(relation)
            if builder and shift.renamed and word_pattern([relation.name]).search(texts):
                yield builder.key

    def _entries(self, limits: Limits, views: Collection[Relation]) -> dict[str, Entry]:
        bench, entries = self._bench, {}
        self._shifts, self._queries = dict(bench.roots), {}
        self._held, self._broken = set(views), set(views)
        levels = self._graph.levels(bench.cone)
        self._build([member for level in levels for member in level])
        for level in levels:
            self._build(level)
            decided = {member: self._entry(member, limits) for member in level}
            for member, entry in decided.items():
                if entry:
                    entries[member.key] = entry
                    if member.built and member.relation and member.relation not in bench.roots:
                        self._pass_on(member.relation, entry)
        return entries

    def _pass_on(self, relation: Relation, entry: Entry) -> None:
        if entry.hold:
            self._held.add(relation)
        if entry.broken:
            self._broken.add(relation)
        if entry.shift:
            self._shifts[relation] = entry.shift
        if entry.query:
            self._queries[relation] = entry.query

    def _build(self, members: list[Member]) -> None:
        needed = set[Relation]()
        for member in members:
            reads = self._graph.reads[member.key]
            if member.has_code and not reads & self._broken and self._needs_baseline(member):
                needed |= {member.relation} if member.built and member.relation else reads
        self._bench.build_today(needed)

    def _needs_baseline(self, member: Member) -> bool:
        if self._inputs(member):
            return not (member.generic and self._ignores_change(member))
        # Someone has begun the repair by hand, so this may be written for either name.
        begun = any(s.progress is not Progress.PENDING for s in self._bench.situations.values())
        new_names = word_pattern(n for s in self._bench.roots.values() for n in s.renamed.values())
        return member.built and (
            bool(self._graph.reads[member.key] & self._migrated)
            or (begun and new_names.search(member.node.code) is not None)
        )

    def _inputs(self, member: Member) -> dict[Relation, Shift]:
        reads = self._graph.reads[member.key]
        return {key: shift for key, shift in self._shifts.items() if key in reads}

    def _ignores_change(self, test: Member) -> bool:
        """dbt's simplest tests see only the column that they are written under."""
        texts, name = test.unit.code.texts(test.node), test.node.details["test_metadata"]["name"]
        column = str(test.node.details.get("column_name", ""))
        simple = name in _BUILT_IN_TESTS and len(texts) == 1 and column.isidentifier()
        if not any(shift.outputs for shift in self._inputs(test).values()):
            return True  # a retype is for running the test to judge
        return simple and not test.node.config.get("where")

    def _entry(self, member: Member, limits: Limits) -> Entry | None:
        """None for what is not worth listing: tests and metrics that the change leaves alone."""
        bench, reads = self._bench, self._graph.reads[member.key]
        is_root = member.relation in bench.roots
        listed = member.has_code or member.kind in ("exposure", "semantic_model")
        listed &= not member.generic
        if hold := limits.held.get(member.key):
            return Entry(hold.reason, hold)
        if is_root and member.relation and (hold := self._doubt(member.relation)):
            return Entry(hold.reason, hold)
        if is_root and member.relation and not member.has_code:
            return Entry(Reason.NOT_USED, shift=bench.roots[member.relation], examined=member.built)
        if broken := self._held_inputs(member):
            detail = f"It reads {broken[0].name}, which is held."
            return Entry.held(Reason.UPSTREAM_HELD, detail) if listed else None
        if member.kind == "exposure" and (inputs := self._inputs(member)):
            detail = f"It reads {min(inputs).name}, whose columns change."
            return Entry.held(Reason.OUTSIDE_READER, detail)
        if member.kind == "semantic_model" and self._inputs(member):
            return Entry(Reason.NOT_USED)  # until its YAML is found to name the column
        if not member.has_code or not (is_root or self._needs_baseline(member)):
            return _UNCHANGED if listed else None
        if failure := self._baseline_failure(member):
            return failure if listed else None
        if not (is_root or self._inputs(member)):
            return _UNCHANGED
        entry = self._examined(member, limits)
        doubts = (self._doubt(key) for key in sorted(reads & bench.roots.keys()))
        guess = next((d for d in doubts if d and d.reason is Reason.AMBIGUOUS_RENAME), None)
        if guess and entry.reason is not Reason.NOT_USED:
            entry = Entry(guess.reason, guess)
        return entry if listed or entry.edits or entry.hold else None

    def _held_inputs(self, member: Member) -> list[Relation]:
        held = self._graph.reads[member.key] & (self._broken if member.has_code else self._held)
        return sorted(relation for relation in held if self._really_reads(member, relation))

    def _really_reads(self, member: Member, relation: Relation) -> bool:
        """`raw.{{ name }}` counts as reading all of `raw`, until rendering says which table."""
        named = word_pattern([relation.name.removesuffix(CALLED)])
        owners = self._graph.owners.get(relation, ())
        if not member.built or any(o.node.unique_id in member.node.parents for o in owners):
            return True
        if any(named.search(text) for text in member.unit.code.texts(member.node)):
            return True
        self._bench.worlds.before()
        (rendered,) = self._bench.render(member, [Rendering(member.node.unique_id)])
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

    def _baseline_failure(self, member: Member) -> Entry | None:
        worlds, inputs = self._bench.worlds, self._inputs(member)
        own = (
            {member.relation} if member.built and member.relation else self._graph.reads[member.key]
        )
        self._bench.build_today(set(own))
        cause = next(filter(None, map(worlds.blocked, sorted(own))), "")
        roots = [shift for key, shift in inputs.items() if key in self._bench.roots]
        new_names = word_pattern(name for shift in roots for name in shift.renamed.values())
        if (
            cause
            and member.relation in worlds.failures
            and member.relation
            and len(roots) == len(inputs)
        ):
            ahead = any(new_names.search(text) for text in member.unit.code.texts(member.node))
            if ahead and worlds.build_ahead(member, roots):
                self._migrated.add(member.relation)
        if member.relation in self._migrated:
            return Entry(Reason.ALREADY_MIGRATED, proofs=(Proof.BUILDS,))
        if cause:
            return Entry.held(
                Reason.BASELINE_FAILS, f"It does not build even without the change: {cause}"
            )
        return None

    def _examined(self, member: Member, limits: Limits) -> Entry:
        bench, inputs = self._bench, self._inputs(member)
        situation = bench.situations.get(member.relation) if member.relation else None
        if situation and situation.progress is Progress.APPLIED and not inputs:
            return Entry(Reason.ALREADY_MIGRATED, shift=situation.shift, proofs=(Proof.BUILDS,))
        flows = bench.request.strategy is Strategy.PROPAGATE and member.kind == "model"
        # dbt only refreshes a materialized view that exists, so its columns must keep their names.
        flows &= member.node.materialized != "materialized_view"
        flows &= not (
            member.stateful or member.key in limits.contained or member.relation in bench.roots
        )
        failed: Mapping[Reason, Hold] = dict(limits.failed.get(member.key, {}))
        question = (inputs, {key: self._queries.get(key) for key in inputs}, flows, failed)
        if member.key not in self._decided or self._decided[member.key][0] != question:
            # A model that cannot pass the new name on may still be able to keep the old.
            for flowing in (True, False)[not flows :]:
                examination = Examination(
                    bench, member, inputs, self.after, flows=flowing, failed=failed
                )
                if not (entry := examination.decide()).hold:
                    break
            entry = replace(entry, shift=situation.shift) if situation else entry
            self._decided[member.key] = (question, entry)
            self._examinations[member.key] = examination
        return self._decided[member.key][1]
