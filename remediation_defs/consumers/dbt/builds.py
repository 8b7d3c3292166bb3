"""Building the patched models with dbt, and comparing what comes out with today's tables."""

from collections.abc import Collection, Mapping

from remediation_defs.consumers.dbt.compatibility import added_models
from remediation_defs.consumers.dbt.draft import Draft, Entry
from remediation_defs.consumers.dbt.graph import Member, Unit
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.template import Template, View
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import Shift
from remediation_defs.repair.edits import Hold
from remediation_defs.repair.reasons import Reason
from remediation_defs.repair.rows import Rows, compare_rows, described, paired
from resources.dbt.project import Outcome
from resources.engines.ddl.reshape import drop_relation
from resources.engines.interface import Capture, SqlError

PATCHED = "patched"
_CONTROL = "control"
_CLOCK = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


def clock_columns(member: Member) -> dict[str, str]:
    """The columns that a snapshot fills with the time of its run, by dbt's names for them."""
    chosen = member.node.config.get("snapshot_meta_column_names") or {}
    return {
        name: (chosen.get(name) or name).lower() for name in _CLOCK if member.kind == "snapshot"
    }


class Builds:
    def __init__(
        self,
        bench: Workbench,
        draft: Draft,
        files: Mapping[Unit, Mapping[str, str]],
        patched: Mapping[Unit, Unit],
        also_needed: Collection[Relation],
    ) -> None:
        self._bench, self._draft, self._files, self._patched = bench, draft, files, patched
        members = (bench.graph.members[key] for key, e in draft.entries.items() if e.examined)
        self.members = [member for member in members if member.built]
        bench.build_today({*also_needed, *(m.relation for m in self.members if m.relation)})
        self.shifts = draft.shifts(bench.graph, bench.roots)
        self._controls: dict[int, dict[str, Capture]] = {}

    def run(self, entries: dict[str, Entry], setbacks: dict[str, Hold]) -> None:
        bench = self._bench
        bench.services.progress(f"Building {len(self.members)} patched nodes and comparing rows")
        bench.worlds.before()
        expected = {m.key: self._capture(m.node.relation) for m in self.members}
        sandbox = bench.worlds.after(self.shifts, self._draft.queries(bench.graph))
        expected |= {
            m.key: self._capture(bench.roots[m.relation].relation_after)
            for m in self.members
            if m.relation in bench.roots and m.relation
        }
        sandbox.fork(PATCHED)
        for member in self.members:
            if member.stateful:
                drop_relation(sandbox, self.relation_after(member))
        outcomes = self.build(self.members, full_refresh=True)
        results = {m.key: self._result(m, outcomes[m.key]) for m in self.members}
        for member in self.members:
            result, entry = results[member.key], entries[member.key]
            if isinstance(result, Capture) and not entry.hold:
                result = self._compared(member, entry, expected[member.key], result)
            if isinstance(result, Hold):
                setbacks.setdefault(member.key, result)
            elif isinstance(result, Entry):
                entries[member.key] = result
        if not setbacks:
            setbacks |= {
                key: Hold(Reason.BUILD_FAILS, "dbt did not run it.")
                for key, r in results.items()
                if r is None
            }
        sandbox.use(PATCHED)

    def build(self, members: Collection[Member], *, full_refresh: bool) -> dict[str, Outcome]:
        """The patched code, in the live world."""
        self.checkout()
        added = {
            unit: [*added_models(unit, now.project.nodes)] for unit, now in self._patched.items()
        }
        real = [member for member in members if member.node.materialized != "ephemeral"]
        outcomes = self._bench.runner.build(
            self._bench.graph, real, full_refresh=full_refresh, added=added
        )
        return {member.key: Outcome("success") for member in members} | outcomes

    def checkout(self) -> None:
        for unit, files in self._files.items():
            self._bench.runner.checkout(unit, files)

    def relation_after(self, member: Member) -> Relation:
        assert member.relation and member.node.relation
        shift = self.shifts.get(member.relation)
        return shift.relation_after if shift else member.node.relation

    def _capture(self, relation: Relation | None) -> Capture:
        assert relation
        return self._bench.sandbox.capture(f"select * from {relation.sql}")

    def _result(self, member: Member, outcome: Outcome) -> Capture | Hold | Entry | None:
        """None if it was not run, as when something that it reads failed."""
        if outcome.status in ("skipped", "not run"):
            return None
        if not outcome.ok:
            return Hold(Reason.BUILD_FAILS, brief(outcome.message))
        try:
            if member.node.materialized != "ephemeral":
                return self._capture(self.relation_after(member))
            unit = self._patched[member.unit]
            now = Member(
                member.key, unit, unit.project.nodes[member.node.unique_id], member.relation
            )
            template = Template(now, self._bench.runner.reader(member.unit))
            (rendered,) = self._bench.render(
                member, [template.rendering(template.pieces, View())], moved=True
            )
            return self._bench.sandbox.capture(rendered.sql)
        except SqlError as error:
            return Hold(Reason.BUILD_FAILS, brief(error.message))

    def _compared(
        self, member: Member, entry: Entry, expected: Capture, actual: Capture
    ) -> Entry | Hold:
        is_root = member.relation in self._bench.roots
        own = Shift(self.relation_after(member), expected.columns)
        shift = own if is_root or not entry.shift else entry.shift
        if hold := self._other_columns(shift, actual):
            return hold
        pairs = paired(expected, shift.dropped, clock_columns(member).values())
        inputs = [
            self.shifts[key] for key in self._bench.graph.reads[member.key] & self.shifts.keys()
        ]
        retyped = any(each.retyped for each in inputs)
        rows = compare_rows(
            self._bench.sandbox,
            expected,
            actual,
            pairs,
            lambda number: self._control(number, member, expected),
            self._bench.request.tolerance * retyped,
        )
        if rows.difference:
            reason = Reason.VALUES_CHANGE if retyped else Reason.ROWS_DIFFER
            return Hold(reason, described(rows.difference, expected.rows))
        rows = Rows(doubt=rows.doubt or self._blindness(member, entry))
        unread = member.node.language == "python" or entry.reason is Reason.COMPATIBILITY_MODEL
        if unread and not (rows.proved or (entry.edits and expected.rows)):
            return Hold(Reason.NO_SAFE_EDIT, f"Only its rows could clear it. {rows.doubt}")
        proofs = (Proof.BUILDS, Proof.SAME_ROWS) if rows.proved else (Proof.BUILDS,)
        notes = filter(None, (rows.doubt, self._sampling(member)))
        return entry.with_evidence(*proofs, notes=tuple(notes))

    def _sampling(self, member: Member) -> str:
        upstream = self._bench.graph.upstream([member.relation] if member.relation else [])
        names = ", ".join(map(str, sorted(self._bench.sandbox.sampled & upstream)))
        return names and f"Its rows were compared on a sample of {names}."

    def _other_columns(self, shift: Shift, actual: Capture) -> Hold | None:
        wanted, fold = shift.columns_after, self._bench.graph.fold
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

    def _blindness(self, member: Member, entry: Entry) -> str:
        """Equal rows say nothing of a column that has no values."""
        if entry.reason is Reason.NOT_USED and Proof.EQUIVALENT in entry.proofs:
            return ""
        upstream = self._bench.graph.upstream([member.relation] if member.relation else [])
        names = sorted(
            {name for key, empty in self._bench.empty.items() if key in upstream for name in empty}
        )
        return (
            f"{', '.join(names)} is NULL in every row, so equal rows prove nothing."
            if names
            else ""
        )

    def _control(self, number: int, member: Member, expected: Capture) -> Capture | None:
        """The same nodes built again without the change, so that upstream noise shows too."""
        bench = self._bench
        if number not in self._controls:
            sandbox = bench.worlds.before()
            sandbox.fork(_CONTROL)
            outcomes = bench.worlds.build_as_tables(self.members, sandbox)
            self._controls[number] = {
                m.key: self._capture_control(m) for m in self.members if outcomes[m.key].ok
            }
        found = self._controls[number].get(member.key)
        return found if found and len(found.columns) == len(expected.columns) else None

    def _capture_control(self, member: Member) -> Capture:
        assert member.node.relation
        root = self._bench.roots.get(member.relation) if member.relation else None
        names = (
            [quote(c.name) for c in root.columns if c.name not in root.dropped] if root else ["*"]
        )
        return self._bench.sandbox.capture(
            f"select {', '.join(names)} from {member.node.relation.sql}"
        )
