"""The order in which a change and its patches can ship, with each step rehearsed."""

from collections.abc import Iterator
from dataclasses import dataclass

from remediation_defs.consumers.dbt.check_candidate import CandidateCheck
from remediation_defs.consumers.dbt.draft import Draft
from remediation_defs.consumers.dbt.graph import DbtResource
from remediation_defs.consumers.dbt.template import Key
from remediation_defs.consumers.dbt.walk import Walk
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.stages import RolloutName, Step
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.operations.status import Progress
from resources.engines.ddl import expand, rehearse
from resources.engines.interface import Capture, SqlError

_EXPANDED = "expanded"


@dataclass(frozen=True)
class Timing:
    """The consumers that cannot simply move between expand and contract."""

    with_expand: tuple[str, ...] = ()  # expand alone would change their result
    with_contract: tuple[str, ...] = ()  # their patch is wrong while both columns exist


def choose_rollout(bench: Workbench) -> RolloutName:
    applied = all(s.progress is Progress.APPLIED for s in bench.statuses.values())
    if applied or bench.request.detected:
        return RolloutName.ALREADY_APPLIED
    in_place = any(
        diff.retyped or any(diff.column(new) for new in diff.renamed.values())
        for diff in bench.roots.values()
    )
    produced = any(bench.graph.builder(key) for key in bench.roots)
    return RolloutName.TOGETHER if in_place or produced else RolloutName.STAGED


def plan_steps(
    bench: Workbench, walk: Walk, draft: Draft, rollout: RolloutName, repaired: tuple[str, ...]
) -> tuple[Step, ...]:
    """`repaired` are the consumers that have a patch, upstreams first."""
    ddl = _ddl(bench, rollout)
    if rollout is RolloutName.ALREADY_APPLIED:
        return (Step(name="repair", description="Merge the patches now.", consumers=repaired),)
    if rollout is RolloutName.TOGETHER:
        description = "Ship these patches in one release with the producer's change."
        seeds = [
            m.node.name
            for key in bench.roots
            if (m := bench.graph.builder(key)) and m.kind == "seed"
        ]
        description += f" Run `dbt seed --full-refresh` for {', '.join(seeds)}." if seeds else ""
        return (*ddl, Step(name="release", description=description, consumers=repaired))
    timing = _timing(bench, walk, draft)
    special = {*timing.with_expand, *timing.with_contract}
    consumers = (
        (
            "shield",
            "Expand alone changes what these return, as it does for `select *`. Ship their "
            "patches with it, before dbt next runs.",
            timing.with_expand,
        ),
        (
            "migrate",
            "Merge these patches in order. They hold while both columns exist, and afterwards.",
            tuple(key for key in repaired if key not in special),
        ),
        (
            "release",
            "These patches are wrong while both columns exist: ship them with contract.",
            timing.with_contract,
        ),
    )
    shield, migrate, release = (
        [Step(name=n, description=d, consumers=c)] if c else [] for n, d, c in consumers
    )
    return (*shield, *ddl[:-1], *migrate, *release, *ddl[-1:])


def _ddl(bench: Workbench, rollout: RolloutName) -> tuple[Step, ...]:
    """For the tables that dbt does not rebuild."""
    graph, diffs = bench.graph, list[TableDiff]()
    expanded = [s.diff for s in bench.statuses.values() if s.progress is Progress.EXPANDED]
    for key, status in bench.statuses.items():
        builder = graph.builder(key)
        is_file = any(owner.node.external for owner in graph.owners.get(key, ()))
        stored = builder is None or (builder.stateful and key in bench.clones.stored)
        if stored and not is_file and status.progress is not Progress.APPLIED:
            diffs.append(status.diff)
    if not diffs:
        return ()
    bench.clones.before().fork(_EXPANDED)
    for diff in expanded:
        expand(bench.sandbox, diff)
    rebuilt = [m.node.relation for m in graph.resources.values() if m.built and m.node.relation]
    return rehearse(
        bench.sandbox, bench.warehouse, diffs, rollout, expanded=bool(expanded), rebuilt=rebuilt
    )


def _timing(bench: Workbench, walk: Walk, draft: Draft) -> Timing:
    """Run each direct reader, unpatched and patched, while both columns exist."""
    readers = list(_direct_readers(bench, walk, draft))
    bench.clones.before().fork(_EXPANDED)
    for diff in bench.roots.values():
        expand(bench.sandbox, diff)
    early = [
        m.key
        for m, judge in readers
        if not _holds(bench, m, judge, {}, judge.expected, moved=False)
    ]
    queries = draft.queries(bench.graph)
    for key, diff in draft.diffs(bench.graph, bench.roots).items():
        if key not in bench.roots:
            bench.clones.apply(diff, queries.get(key, ""))
    late = []
    for resource, judge in readers:
        found = walk.solution(resource.key)
        if found and (found.edits or resource.key in early):
            texts = judge.trace.template.edited(found.candidate.cuts)
            if not _holds(bench, resource, judge, texts, found.trial.capture, moved=True):
                late.append(resource.key)
    return Timing(tuple(key for key in early if key not in late), tuple(late))


def _direct_readers(
    bench: Workbench, walk: Walk, draft: Draft
) -> Iterator[tuple[DbtResource, CandidateCheck]]:
    for key, repair in draft.repairs.items():
        resource, judge = bench.graph.resources[key], walk.judge(key)
        direct = bench.graph.reads[key] & bench.roots.keys()
        if resource.built and direct and not repair.hold and judge and judge.expected:
            yield resource, judge


def _holds(
    bench: Workbench,
    resource: DbtResource,
    judge: CandidateCheck,
    texts: dict[Key, str],
    expected: Capture | None,
    *,
    moved: bool,
) -> bool:
    rendered = judge.trace.variants[0]
    (result,) = bench.render(
        resource, [judge.trace.template.rendering(texts, rendered.variant)], moved=moved
    )
    try:
        actual = bench.sandbox.capture(result.sql)
        if expected is None or actual.columns != expected.columns:
            return expected is None
        again = not bench.sandbox.compare(expected, actual).same and bench.sandbox.capture(
            result.sql
        )
    except SqlError:
        return False
    # Rows that differ from one run to the next say nothing about the extra column.
    return not again or not bench.sandbox.compare(actual, again).same
