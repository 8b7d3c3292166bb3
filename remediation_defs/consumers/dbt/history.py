"""The upgrade rehearsal: patched incremental models and snapshots, run on rows already stored."""

from collections.abc import Mapping, Sequence

from remediation_defs.consumers.dbt.builds import Builds, clock_columns
from remediation_defs.consumers.dbt.draft import Draft, Repair
from remediation_defs.consumers.dbt.graph import DbtResource
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation, quote
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.repair.rows import Rows, compare_rows, described, paired
from resources.dbt.project import Outcome
from resources.engines.interface import Capture, SqlError

_WORLD = "history"


def rehearse_history(
    bench: Workbench,
    draft: Draft,
    builds: Builds,
    repairs: dict[str, Repair],
    failures: dict[str, Hold],
) -> None:
    """Run each with and without the change, under its own `on_schema_change`, from two states.

    One is the warehouse's own. That is often up to date, so that a run adds nothing; the other is
    half of a fresh build, where it must.
    """
    resources = [m for m in builds.resources if m.stateful and not repairs[m.key].hold]
    if not resources:
        return
    bench.services.progress(
        f"Running {len(resources)} incremental models and snapshots on stored rows"
    )
    stored = {
        m: f"select * from {bench.clones.stored[m.relation].sql}"
        for m in resources
        if m.relation and m.relation in bench.clones.stored
    }
    halves = {resource: _half(bench, resource) for resource in resources}
    results = [
        _Rehearsal(bench, draft, builds, states).run() for states in (stored, halves) if states
    ]
    for resource in resources:
        own = [result[resource] for result in results if resource in result]
        if holds := [result for result in own if isinstance(result, Hold)]:
            failures[resource.key] = holds[0]
            continue
        doubts = [result.doubt for result in own if isinstance(result, Rows) and result.doubt]
        proofs = () if doubts else (Proof.SAME_HISTORY,)
        notes = [f"On stored rows: {doubt}" for doubt in doubts[:1]]
        if resource not in stored:
            notes.append("The warehouse has no table for it yet, so its history was built here.")
        repairs[resource.key] = repairs[resource.key].with_evidence(*proofs, notes=tuple(notes))


def _half(bench: Workbench, resource: DbtResource) -> str:
    assert resource.node.relation
    table = resource.node.relation.sql
    ((count,),) = bench.clones.before().execute(f"select count(*) from {table}")
    return f"select * from {table} limit {(count + 1) // 2}"


class _Rehearsal:
    def __init__(
        self, bench: Workbench, draft: Draft, builds: Builds, states: Mapping[DbtResource, str]
    ) -> None:
        self._bench, self._draft, self._builds, self._states = bench, draft, builds, states
        self._runs: dict[int, dict[DbtResource, Capture | str]] = {}

    def run(self) -> dict[DbtResource, Rows | Hold]:
        today, after = self._today(0), self._after()
        return {
            resource: self._judge(resource, today[resource], after[resource])
            for resource in self._states
        }

    def _judge(
        self, resource: DbtResource, expected: Capture | str, actual: Capture | str
    ) -> Rows | Hold:
        if isinstance(expected, str):
            return Rows(doubt=f"it fails even without the change: {expected}")
        if isinstance(actual, str):
            return Hold(Reason.HISTORY_DIFFERS, f"It fails on its stored rows: {actual}")
        root = self._bench.roots.get(resource.relation) if resource.relation else None
        leaving = root.dropped if root else frozenset()
        wanted = [c for c in expected.columns if c.name not in leaving]
        if len(wanted) != len(actual.columns) or (not root and tuple(wanted) != actual.columns):
            return Hold(Reason.HISTORY_DIFFERS, "The columns of its stored table change.")

        def control(number: int) -> Capture | None:
            found = self._today(number + 1)[resource]
            return None if isinstance(found, str) else found

        pairs, tolerance = paired(expected, leaving), self._bench.request.tolerance
        rows = compare_rows(self._bench.sandbox, expected, actual, pairs, control, tolerance)
        if rows.difference:
            return Hold(
                Reason.HISTORY_DIFFERS,
                f"On its stored rows: {described(rows.difference, expected.rows)}",
            )
        return rows

    def _today(self, number: int) -> dict[DbtResource, Capture | str]:
        if number not in self._runs:
            bench = self._bench
            self._restore()
            bench.runner.restore()
            outcomes = bench.runner.build(bench.graph, self._states, full_refresh=False)
            self._runs[number] = {
                m: self._read(m, m.node.relation, outcomes[m.key]) for m in self._states
            }
        return self._runs[number]

    def _after(self) -> dict[DbtResource, Capture | str]:
        bench, builds = self._bench, self._builds
        self._restore()
        queries = self._draft.queries(bench.graph)
        try:
            for key, diff in builds.diffs.items():
                bench.clones.apply(diff, queries.get(key, ""))
        except SqlError as error:
            return dict.fromkeys(self._states, brief(error.message))
        outcomes = builds.build(self._states, full_refresh=False)
        return {m: self._read(m, builds.relation_after(m), outcomes[m.key]) for m in self._states}

    def _restore(self) -> None:
        clones = self._bench.clones
        clones.before().fork(_WORLD)
        for resource, query in self._states.items():
            assert resource.node.relation
            clones.replace(resource.node.relation, query)

    def _read(
        self, resource: DbtResource, relation: Relation | None, outcome: Outcome
    ) -> Capture | str:
        """The stored rows, with the time of the run left out; or why there are none."""
        if not (outcome.ok and relation):
            return brief(outcome.message or outcome.status)
        sandbox, clock = self._bench.sandbox, clock_columns(resource)
        names: Sequence[str] = [c.name for c in sandbox.describe(f"select * from {relation.sql}")]
        items = [quote(name) for name in names if name.lower() not in clock.values()]
        items += [
            f"{quote(name)} is null as is_current"
            for name in names
            if name.lower() == clock.get("dbt_valid_to")
        ]
        return sandbox.capture(f"select {', '.join(items)} from {relation.sql}")
