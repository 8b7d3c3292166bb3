"""Which consumers' patches are right only together."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from remediation_defs.model.consumer import Finding
from remediation_defs.model.patch import FilePatch


def patch_groups(
    findings: Sequence[Finding],
    patches: Iterable[FilePatch],
    members: Collection[str],
    also: Iterable[Collection[str]] = (),
) -> list[tuple[str, ...]]:
    """The members, grouped where they share an edit or one reads a name that another changes.

    Groups and their members are in the order of the findings. `also` names further consumers
    that belong together.
    """
    import networkx  # It is slow to import, and most commands do not need it.

    graph = networkx.Graph()
    graph.add_nodes_from(members)
    for together in (*_same_edits(patches), *_passed_names(findings, graph.nodes), *also):
        networkx.add_path(graph, (name for name in together if name in graph))
    components = enumerate(networkx.connected_components(graph))
    group_of = {name: number for number, names in components for name in names}
    ordered: dict[int, list[str]] = {}
    for name in (finding.consumer.id for finding in findings):
        if name in group_of:
            ordered.setdefault(group_of[name], []).append(name)
    return [tuple(group) for group in ordered.values()]


def _same_edits(patches: Iterable[FilePatch]) -> Iterator[list[str]]:
    """One edit may be listed once for each consumer that needs it."""
    for patch in patches:
        users: dict[tuple[int, int, str], list[str]] = {}
        for splice in patch.splices:
            users.setdefault((splice.start, splice.end, splice.text), []).extend(splice.consumers)
        yield from users.values()


def _passed_names(findings: Sequence[Finding], members: Collection[str]) -> Iterator[list[str]]:
    """Each member, with the nearest members whose changed outputs reach it."""
    by_id = {finding.consumer.id: finding for finding in findings}
    # A seed or a model that is itself the changed relation is in no reader's `upstreams`.
    producers = [n for n in members if by_id[n].consumer.hops == 0 and not _describes(by_id[n])]

    def above(finding: Finding) -> list[str]:
        return [*finding.consumer.upstreams, *(producers if finding.consumer.hops == 1 else ())]

    for name in members:
        together, seen, stack = [name], set(), above(by_id[name])
        while stack:
            upstream = by_id.get(key := stack.pop())
            if upstream is None or key in seen or _describes(upstream):
                continue
            seen.add(key)
            if key in members and (upstream.outputs or key in producers):
                together.append(key)
            elif upstream.outputs:
                stack += above(upstream)
        yield together


def _describes(finding: Finding) -> bool:
    """The patch of a source that no consumer builds only describes it, and passes on no name."""
    return finding.consumer.kind == "source" and not finding.consumer.upstreams
