"""Consumers whose own verdict is good, but stands only once another consumer is decided."""

from collections.abc import Collection, Iterator, Sequence

import networkx

from remediation_defs.impact.gaps import listed
from remediation_defs.model.consumer import Finding, Verdict
from remediation_defs.model.stages import RolloutName
from remediation_defs.repair.reasons import NEXT_STEPS, Reason


def hold_dependents(
    findings: Sequence[Finding],
    differing: Collection[str],
    rollout: RolloutName | None,
    *,
    on_a_branch: bool = False,
) -> tuple[Finding, ...]:
    """Each keeps its proofs and its patch, and is released by the decisions that it waits for.

    `differing` are the consumers that no longer give what they gave when first planned on.
    `on_a_branch`, the producer's change has been written already.
    """
    by_id = {finding.consumer.id: finding for finding in findings}
    if not any(finding.verdict is Verdict.HELD for finding in findings):
        return tuple(findings)
    readers = _reader_graph(findings)
    # Each of these is held for a reason of its own, and comes with the consumers that it waits for.
    causes: dict[str, set[str]] = {}
    if rollout is RolloutName.STAGED:
        for patched, reader in _patches_that_break_readers(by_id, readers):
            causes.setdefault(patched, set()).add(reader)
    held = {
        key: _waiting(
            by_id, key, Reason.READER_HELD, awaited, "Its patch would break {}, which is held."
        )
        for key, awaited in causes.items()
    }
    causes |= {key: {key} for key in differing}
    below: dict[str, set[str]] = {}
    for key in (key for key, finding in by_id.items() if finding.stops_writers):
        for writer in readers.successors(key):
            below.setdefault(writer, set()).add(key)
    if rollout is RolloutName.TOGETHER and not on_a_branch:
        for producer, reader in _patches_without_their_producer(by_id, readers):
            below.setdefault(reader, set()).add(producer)
    for key, awaited in causes.items():
        for reader in networkx.descendants(readers, key) - held.keys():
            below.setdefault(reader, set()).update(awaited)
    for key, awaited in below.items():
        if by_id[key].verdict is not Verdict.HELD:
            why = "What it uses is not settled until {} is decided."
            held[key] = _waiting(by_id, key, Reason.UPSTREAM_HELD, awaited, why)
    return tuple(held.get(key, finding) for key, finding in by_id.items())


def _reader_graph(findings: Sequence[Finding]) -> networkx.DiGraph:
    """From each consumer to those that read it."""
    graph = networkx.DiGraph()
    graph.add_nodes_from(finding.consumer.id for finding in findings)
    # A seed or a model that is itself the changed table is in no reader's `upstreams`.
    consumers = [finding.consumer for finding in findings]
    producers = [each.id for each in consumers if each.hops == 0 and each.kind != "source"]
    for consumer in consumers:
        upstreams = (*consumer.upstreams, *(producers if consumer.hops == 1 else ()))
        graph.add_edges_from((key, consumer.id) for key in upstreams if key in graph)
    return graph


def _patches_that_break_readers(
    by_id: dict[str, Finding], readers: networkx.DiGraph
) -> Iterator[tuple[str, str]]:
    """A staged patch ships before the change, and would take a column from a held reader early."""
    changing = readers.subgraph(key for key, finding in by_id.items() if finding.outputs)
    for key, finding in by_id.items():
        if finding.verdict is Verdict.HELD and finding.reason != Reason.UPSTREAM_HELD:
            parents = changing.nodes & set(readers.predecessors(key))
            for above in parents.union(*(networkx.ancestors(changing, p) for p in parents)):
                if (
                    by_id[above].verdict is Verdict.REPAIRED
                    and by_id[above].reason != Reason.YAML_UPDATED
                ):
                    yield above, key


def _patches_without_their_producer(
    by_id: dict[str, Finding], readers: networkx.DiGraph
) -> Iterator[tuple[str, str]]:
    """A seed or a model that is held does not make the change that its readers' patches expect."""
    for key, finding in by_id.items():
        is_producer = finding.consumer.hops == 0 and finding.consumer.kind in ("seed", "model")
        if is_producer and finding.verdict is Verdict.HELD:
            below = networkx.descendants(readers, key)
            yield from ((key, each) for each in below if by_id[each].verdict is Verdict.REPAIRED)


def _waiting(
    by_id: dict[str, Finding], key: str, reason: Reason, awaited: set[str], why: str
) -> Finding:
    names = listed(by_id[each].consumer.name for each in sorted(awaited))
    step = f"Mend {names} and plan again, or decide for it, which releases this too."
    return by_id[key].model_copy(
        update={
            "verdict": Verdict.HELD,
            "reason": reason.value,
            "detail": why.format(names),
            "next_step": step if reason is Reason.UPSTREAM_HELD else NEXT_STEPS[reason],
            "waits_for": tuple(sorted(awaited)),
        }
    )
