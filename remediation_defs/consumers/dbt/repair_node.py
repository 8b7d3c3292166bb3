"""Deciding one node whose inputs change."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from remediation_defs.consumers.dbt.candidates import aliased_output, without_outputs
from remediation_defs.consumers.dbt.check_candidate import Goal, Judge, Names, Trial
from remediation_defs.consumers.dbt.code import hooks_of
from remediation_defs.consumers.dbt.compatibility import (
    by_redirecting,
    through_compatibility_model,
)
from remediation_defs.consumers.dbt.draft import Entry
from remediation_defs.consumers.dbt.graph import Member
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.search import Search, Solution
from remediation_defs.consumers.dbt.template import Template
from remediation_defs.consumers.dbt.trace import Trace, Unrenderable
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import Shift
from remediation_defs.repair.edits import Edit, Hold
from remediation_defs.repair.reasons import Reason
from remediation_defs.sql.names import word_pattern, written
from remediation_defs.sql.rewrite import select_item
from resources.dbt.project import Rendered, Rendering
from resources.engines.ddl.casts import new_value
from resources.engines.interface import Sandbox

# Holds that say what the change means for the node. No other way of editing would lift them.
_FINAL = (Reason.USED_IN_LOGIC, Reason.VALUES_CHANGE, Reason.STORED_HISTORY, Reason.CAST_FAILS)


class Examination:
    def __init__(
        self,
        bench: Workbench,
        member: Member,
        inputs: Mapping[Relation, Shift],
        after: Callable[[], Sandbox],
        *,
        flows: bool,
        failed: Mapping[Reason, Hold],
    ) -> None:
        self._bench, self._member, self._inputs, self._after = bench, member, inputs, after
        self._failed, self._read = failed, bench.runner.reader(member.unit)
        self._own = bench.roots.get(member.relation) if member.built and member.relation else None
        self._only_renames = not (self._own and (self._own.retyped or self._own.dropped))
        names = Names.FLOW if flows else Names.KEEP
        only_counted = member.generic or member.node.config.get("fail_calc") == "count(*)"
        self._goal = Goal(
            Names.FREE if only_counted else names,
            self._own.renamed if self._own and self._only_renames else {},
            runs=member.kind != "operation" and not member.generic,
        )
        self.judge: Judge | None = None
        self.solution: Solution | None = None

    def decide(self) -> Entry:
        member = self._member
        if member.kind == "seed":
            entry = Entry(Reason.NOT_USED, shift=self._own, examined=True)
        else:
            entry = self._python() if member.node.language == "python" else self._own_code()
        if entry.hold and entry.reason not in _FINAL:
            entry = self._last_resort(entry)
        if not entry.hold and member.built:
            entry = self._with_hooks(entry)
        if member.installed and entry.hold and entry.reason not in (*_FINAL, Reason.BASELINE_FAILS):
            detail = (
                f"It needs an edit, and belongs to the installed package {member.node.package}."
            )
            return Entry.held(Reason.INSTALLED_PACKAGE, detail)
        return entry

    def _judge(self, template: Template, shifts: Mapping[Relation, Shift], goal: Goal) -> Judge:
        bench = self._bench

        def render(renderings: Sequence[Rendering]) -> list[Rendered]:
            bench.worlds.before()
            return bench.render(self._member, renderings)

        trace = Trace(template, bench.schemas(self._member.unit.project, shifts), render)
        return Judge(bench, trace, goal, self._after)

    def _reads_change(self, text: str) -> bool:
        graph, calls = self._bench.graph, self._member.unit.calls(text)
        called = {graph.key(node.relation) for _, node in calls if node.relation}
        return not self._inputs.keys().isdisjoint(called | graph.mentions(text))

    def _python(self) -> Entry:
        """If it names nothing that changes, its build can show that it needs no edit."""
        shifts = self._inputs.values()
        names = [name for s in shifts for name in (*s.outputs, *s.renamed.values(), *s.retyped)]
        named = word_pattern(names).search(self._member.node.code)
        if named or self._own or Reason.NOT_USED in self._failed:
            return Entry.held(Reason.PYTHON_MODEL, "It is Python, and may read the column.")
        return Entry(Reason.NOT_USED, examined=True)

    def _own_code(self) -> Entry:
        member, shifts = self._member, dict(self._inputs)
        if self._own and member.relation:
            shifts[member.relation] = self._own
        try:
            self.judge = self._judge(
                Template(member, self._read, None, self._reads_change), shifts, self._goal
            )
        except Unrenderable as error:
            return Entry.held(
                Reason.BASELINE_FAILS, f"It does not render today: {brief(str(error))}"
            )
        if member.stateful and self.judge.leaving:
            names = ", ".join(sorted(self.judge.leaving))
            return Entry.held(Reason.STORED_HISTORY, f"Its stored rows have {names}, which goes.")
        search = Search(self.judge, self._failed)
        found = search.run()
        if isinstance(found, Hold) and found.reason is Reason.ALREADY_MIGRATED:
            return Entry(found.reason, examined=True)
        if isinstance(found, Hold):
            held = Entry(found.reason, found)
            return (
                self._left_alone(held, self.judge) if found.reason is Reason.VALUES_CHANGE else held
            )
        self.solution = found
        if self._own and not self._only_renames:
            return self._reshaped(found, self.judge, self._own)
        return self._entry(found, self.judge, search.retyped)

    def _entry(self, found: Solution, judge: Judge, retyped: bool) -> Entry:
        edits = found.edits
        shift = self._own or self._shift(judge, found.trial, retyped)
        reason = found.candidate.reason if edits else Reason.NOT_USED
        if not edits and (shift or retyped):
            reason = Reason.VALUES_UNCHANGED if retyped else Reason.PASSES_THROUGH
        outputs = [(output.name, output.origin) for output in judge.binding.outputs]
        changed = {
            (key, name) for key, s in self._inputs.items() for name in (*s.renamed, *s.retyped)
        }
        return Entry(
            reason,
            edits=edits,
            shift=shift,
            query=found.trial.bindings[0].text if shift and shift.retyped and not self._own else "",
            carries={name: origin for name, origin in outputs if origin and origin in changed},
            examined=True,
            proofs=(Proof.EQUIVALENT,) * found.equivalent,
        )

    def _shift(self, judge: Judge, trial: Trial, retyped: bool) -> Shift | None:
        member = self._member
        if not (member.built and member.relation and member.node.relation):
            return None
        table = Shift(member.node.relation, self._bench.worlds.tables[member.relation])
        types = {
            a.name: b.type
            for a, b in zip(trial.today, trial.after, strict=True)
            if a.type != b.type
        }
        if retyped and judge.expected and trial.capture and not judge.leaving:
            # Values that move, if only within the tolerance, must be followed downstream.
            moved = self._bench.sandbox.compare(judge.expected, trial.capture).columns
            types |= {column.name: column.type for column in trial.after if column.name in moved}
        pairs = judge.name_pairs(trial)
        shift = replace(
            table,
            renamed={c: new for old, new in pairs if old != new and (c := table.column(old))},
            retyped={c: type_ for name, type_ in types.items() if (c := table.column(name))},
            dropped=frozenset(filter(None, map(table.column, judge.leaving))),
        )
        return shift or None

    def _left_alone(self, held: Entry, judge: Judge) -> Entry:
        """A model whose values change still builds, so its readers can be judged on their own."""
        bindings = None if self._member.stateful else judge.rebind({})
        trial = judge.run(bindings) if bindings else None
        if not (trial and trial.capture and judge.expected and judge.names_fit(trial)):
            return held
        shift = self._shift(judge, trial, retyped=True)
        if not shift or shift.outputs or trial.capture.rows != judge.expected.rows:
            return held
        untouched = [(n, n) for n, c in enumerate(trial.today) if c.name not in shift.retyped]
        if (
            untouched
            and not self._bench.sandbox.compare(judge.expected, trial.capture, untouched).same
        ):
            return held
        return replace(held, shift=shift, query=trial.bindings[0].text, examined=True)

    def _reshaped(self, found: Solution, judge: Judge, own: Shift) -> Entry:
        """A model's own retype or drop. Its build is then compared with the changed table."""
        template, dialect = judge.trace.template, judge.trace.schemas.dialect
        items = [
            f"{new_value(own, c.name)} as {written(own.renamed.get(c.name, c.name), dialect)}"
            if c.name in own.retyped
            else select_item(c.name, own.renamed.get(c.name, c.name), "", dialect)
            for c in own.columns
            if c.name not in own.dropped
        ]
        only_drops = not (own.renamed or own.retyped)
        removals = without_outputs(judge.trace, found.candidate, own.dropped) if only_drops else ()
        for candidate in (*removals, aliased_output(template, found.candidate, items)):
            edits = template.file_edits(candidate.cuts)
            if edits and candidate.reason not in self._failed:
                return Entry(candidate.reason, edits=tuple(edits), shift=own, examined=True)
        return Entry.held(
            Reason.NO_SAFE_EDIT, "Its own query could not be made to give the change."
        )

    def _last_resort(self, held: Entry) -> Entry:
        reason, member = Reason.COMPATIBILITY_MODEL, self._member
        possible = (member.built or member.generic) and not self._own and reason not in self._failed
        graph, judge = self._bench.graph, self.judge
        template, today = Template(member, self._read), judge.binding if judge else None
        edits = possible and (
            through_compatibility_model(graph, template, self._inputs, today)
            or (judge and by_redirecting(judge, self._inputs))
        )
        if edits:
            return Entry(reason, edits=edits, examined=True)
        hold = next(iter(self._failed.values()), None)
        return Entry(hold.reason, hold) if hold and held.reason is not Reason.PYTHON_MODEL else held

    def _with_hooks(self, entry: Entry) -> Entry:
        member, shifts = self._member, dict(self._inputs)
        if entry.shift and member.relation:
            shifts[member.relation] = entry.shift
        tables = word_pattern(shift.relation.name for shift in shifts.values())
        edits: list[Edit] = []
        for hook in hooks_of(member.node):
            try:
                judge = self._judge(
                    Template(member, self._read, hook, self._reads_change), shifts, Goal(runs=False)
                )
            except Unrenderable as error:
                return Entry.held(
                    Reason.NO_SAFE_EDIT, f"A hook does not render: {brief(str(error))}"
                )
            found = Search(judge).run()
            if isinstance(found, Solution):
                edits += found.edits
            elif found.reason is not Reason.ALREADY_MIGRATED and _concerns(
                judge, tables.search(judge.binding.text) is not None
            ):
                return Entry(found.reason, replace(found, detail=f"In a hook: {found.detail}"))
        reason = entry.reason if entry.edits or not edits else Reason.EDITED
        return replace(entry, reason=reason, edits=(*entry.edits, *edits))


def _concerns(judge: Judge, names_table: bool) -> bool:
    """A hook that cannot be parsed, such as VACUUM, matters only if it names table and column."""
    schemas, binding = judge.trace.schemas, judge.binding
    moved = any(shift.moved_to for shift in schemas.shifts.values())
    names_column = word_pattern([*schemas.old_names, "*"]).search(binding.text)
    return binding.form is not None or (names_table and bool(moved or names_column))
