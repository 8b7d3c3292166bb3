"""Graph orders that survive cycles."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

Reads = Mapping[str, Collection[str]]  # an ID -> the IDs that it reads


def distances(starts: Mapping[str, int], reads: Reads) -> dict[str, int]:
    """The fewest hops to everything downstream of the starts, which keep the numbers given."""
    import networkx  # slow to import, and most commands need none

    graph, root = networkx.DiGraph(), object()
    graph.add_node(root)
    graph.add_weighted_edges_from((root, start, hops) for start, hops in starts.items())
    graph.add_edges_from((up, id_) for id_, ups in reads.items() if id_ not in starts for up in ups)
    found = networkx.single_source_dijkstra_path_length(graph, root)
    return dict(starts) | {id_: hops for id_, hops in found.items() if id_ is not root}


def reachable(starts: Iterable[str], reads: Reads) -> set[str]:
    """The starts, and everything downstream of them."""
    return set(distances(dict.fromkeys(starts, 0), reads))


def upstreams_first(ids: Iterable[str], reads: Reads) -> list[str]:
    """Keeps the given order where it can. A cycle is entered at its earliest member."""
    given = list(ids)
    place = {id_: position for position, id_ in enumerate(given)}
    waiting = {id_: (set(reads.get(id_, ())) & place.keys()) - {id_} for id_ in given}
    read_by = defaultdict[str, list[str]](list)
    for reader, upstreams in waiting.items():
        for upstream in upstreams:
            read_by[upstream].append(reader)
    ready = [place[id_] for id_ in given if not waiting[id_]]
    ordered = []
    while waiting:
        current = given[heapq.heappop(ready)] if ready else _on_a_cycle(waiting, place)
        del waiting[current]
        ordered.append(current)
        for reader in read_by[current]:
            if reader in waiting:
                waiting[reader].discard(current)
                if not waiting[reader]:
                    heapq.heappush(ready, place[reader])
    return ordered


def _on_a_cycle(waiting: Reads, place: Mapping[str, int]) -> str:
    current, seen = next(iter(waiting)), set()
    while current not in seen:
        seen.add(current)
        current = min(waiting[current], key=place.__getitem__)
    return current
