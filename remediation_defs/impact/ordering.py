"""Graph orders that survive cycles."""

import heapq
from collections.abc import Collection, Iterable, Mapping

Reads = Mapping[str, Collection[str]]  # an ID -> the IDs that it reads


def readers(reads: Reads) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for reader, upstreams in reads.items():
        for upstream in set(upstreams):
            found.setdefault(upstream, []).append(reader)
    return found


def distances(starts: Mapping[str, int], reads: Reads) -> dict[str, int]:
    """The fewest hops to everything downstream of the starts, which keep the numbers given."""
    read_by = readers(reads)
    found = dict(starts)
    queue = sorted((hops, start) for start, hops in starts.items())
    while queue:
        hops, current = heapq.heappop(queue)
        for reader in read_by.get(current, ()):
            if reader not in found:
                found[reader] = hops + 1
                heapq.heappush(queue, (hops + 1, reader))
    return found


def upstreams_first(ids: Iterable[str], reads: Reads) -> list[str]:
    """Keeps the given order where it can. A cycle is entered at its earliest member."""
    given = list(ids)
    place = {id_: position for position, id_ in enumerate(given)}
    waiting = {id_: (set(reads.get(id_, ())) & place.keys()) - {id_} for id_ in given}
    read_by = readers(waiting)
    ready = [place[id_] for id_ in given if not waiting[id_]]
    ordered = []
    while waiting:
        current = given[heapq.heappop(ready)] if ready else _on_a_cycle(waiting, place)
        del waiting[current]
        ordered.append(current)
        for reader in read_by.get(current, ()):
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
