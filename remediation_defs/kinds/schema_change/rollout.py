"""The order in which a change and its patches can ship, with each step rehearsed."""

from remediation_defs.consumers.dbt.source import DbtSource
from remediation_defs.model.consumer import Verdict
from remediation_defs.model.patch import patched_consumers
from remediation_defs.model.relation import Relation
from remediation_defs.model.stages import RolloutName, Step, Verification
from remediation_defs.operations.registry import operation_for
from remediation_defs.operations.relations import relation_of
from remediation_defs.operations.status import Progress
from remediation_defs.repair.draft import Draft
from resources.engines.ddl import failures

_DESCRIPTIONS = {
    "answer": "First have each held consumer mended or answered: the steps below may break it.",
    "shield": (
        "Expand alone changes what these return, as it does for `select *`. Ship their "
        "patches with it, before dbt next runs."
    ),
    "migrate": "Merge these patches in order. They hold while both columns exist, and afterwards.",
    "release": "These patches are wrong while both columns exist: ship them with contract.",
    "repair": "Merge the patches now.",
}


def choose_rollout(dbt: DbtSource, draft: Draft) -> RolloutName:
    graph, changed = dbt.graph, dbt.changed

    def is_applied(key: Relation) -> bool:
        builder = graph.builder(key)
        repair = draft.repairs.get(builder.key) if builder else None
        committed = repair is not None and repair.compared  # the producer's own edit
        return committed or changed.statuses[key].progress is Progress.APPLIED

    if all(map(is_applied, changed.statuses)) or changed.request.detected:
        return RolloutName.ALREADY_APPLIED
    can_be_staged = all(
        operation_for(change).can_be_staged(changed.roots[graph.key(relation_of(change))])
        for change in changed.request.changes
    )
    produced = any(graph.builder(key) for key in changed.roots)
    return RolloutName.STAGED if can_be_staged and not produced else RolloutName.TOGETHER


def with_steps(verification: Verification, dbt: DbtSource, draft: Draft) -> Verification:
    assert verification.rollout
    patched = patched_consumers(verification.patches)
    order = tuple(f.consumer.id for f in verification.findings if f.consumer.id in patched)
    steps = _steps(dbt, draft, verification.rollout, order)
    problems = (f"The producer's DDL needs work. {failure}" for failure in failures(steps))
    notes = (*verification.notes, *problems)
    if any(finding.verdict is Verdict.HELD for finding in verification.findings):
        steps = (_step("answer"), *steps)
    return verification.model_copy(update={"steps": steps, "notes": notes})


def _steps(
    dbt: DbtSource, draft: Draft, rollout: RolloutName, repaired: tuple[str, ...]
) -> tuple[Step, ...]:
    """`repaired` are the consumers that have a patch, upstreams first."""
    if rollout is RolloutName.ALREADY_APPLIED:
        return (_step("repair", repaired),)
    ddl = dbt.producer_steps(rollout)
    if rollout is RolloutName.TOGETHER:
        description = "Ship these patches in one release with the producer's change."
        builders = filter(None, map(dbt.graph.builder, dbt.roots))
        if seeds := ", ".join(each.node.name for each in builders if each.kind == "seed"):
            description += f" Run `dbt seed --full-refresh` for {seeds}."
        return (*ddl, Step(name="release", description=description, consumers=repaired))
    timing = dbt.timing(draft)
    special = {*timing.with_expand, *timing.with_contract}
    consumers = {
        "shield": timing.with_expand,
        "migrate": tuple(key for key in repaired if key not in special),
        "release": timing.with_contract,
    }
    shield, migrate, release = ([_step(n, own)] if own else [] for n, own in consumers.items())
    return (*shield, *ddl[:-1], *migrate, *release, *ddl[-1:])


def _step(name: str, consumers: tuple[str, ...] = ()) -> Step:
    return Step(name=name, description=_DESCRIPTIONS[name], consumers=consumers)
