"""Edges from DataHub's graph index: in batches from v1.6 on, and by entity before that."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.parse import quote

from remediation_defs.model.errors import Failure
from resources.batches import batches
from resources.catalog.datahub.queries import (
    ABSENT_URN,
    EDGE_SCROLL,
    all_of,
    criterion,
    every_page,
)
from resources.catalog.datahub.transport import Transport
from resources.catalog.port import Direction, Edge, Json
from resources.catalog.urns import entity_type

_BATCH = 500
_PAGE = 2000
_MOST_AT_ONCE = 5000
_WORKERS = 8
_DIRECTIONS = {"in": "INCOMING", "out": "OUTGOING"}


class BatchedGraph:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._trusted = False

    def edges(
        self, urns: list[str], names: list[str], direction: Direction, sources: Collection[str]
    ) -> list[Edge]:
        query = {"relationshipTypes": names, "sourceTypes": sorted(sources)}
        found = []
        for part in batches(urns, _BATCH):
            found += self._batch(part, direction, query)
        if not self._trusted:
            self._ensure_batches_work(query)
        return found

    def _batch(self, urns: list[str], direction: Direction, query: Json) -> list[Edge]:
        side = "destinationFilter" if direction == "in" else "sourceFilter"
        body = {side: all_of(criterion("urn", urns))}
        edges = _scroll(self._transport, EDGE_SCROLL, body, query)
        if not {_end(edge, direction) for edge in edges} <= set(urns):
            raise self._unsupported("sent edges of entities that were not asked about")
        return edges

    def _ensure_batches_work(self, query: Json) -> None:
        """With Neo4j as its graph store, DataHub reads only a filter's first URN, and says nothing.

        So, once, take any edge that it has and ask for that one in second place.
        """
        sample, _ = _page(self._transport, EDGE_SCROLL, {}, query | {"count": 1}, None)
        for edge in sample[:1]:
            named = {"relationshipTypes": [edge.name]}
            if not self._batch([ABSENT_URN, edge.source], "out", named):
                raise self._unsupported(f"has edges of {edge.source}, but does not find them")
            self._trusted = True

    def _unsupported(self, fault: str) -> Failure:
        return Failure(
            "catalog_inconsistent",
            f"DataHub at {self._transport.url} {fault}, so its lineage cannot be trusted.",
            "It does this when its graph store is Neo4j, which is not supported. "
            "Run it with GRAPH_SERVICE_IMPL=elasticsearch, and restore its indices.",
        )


class PerEntityGraph:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def edges(
        self, urns: list[str], names: list[str], direction: Direction, sources: Collection[str]
    ) -> list[Edge]:
        with ThreadPoolExecutor(_WORKERS) as pool:
            answers = pool.map(partial(self._of_one, names, direction), urns)
            edges = [edge for answer in answers for edge in answer]
        return [edge for edge in edges if not sources or entity_type(edge.source) in sources]

    def _of_one(self, names: list[str], direction: Direction, urn: str) -> list[Edge]:
        """Rest.li is asked first, because v1.3 leaves a search context open for every scroll."""

        def parse(answer: Json) -> tuple[list[Edge], int]:
            related = [(each["type"], each["entity"]) for each in answer["relationships"]]
            if direction == "in":
                return [Edge(other, name, urn) for name, other in related], answer["total"]
            return [Edge(urn, name, other) for name, other in related], answer["total"]

        # Rest.li's list syntax must not be escaped, so the query is written out here.
        escaped, way = quote(urn, safe=""), _DIRECTIONS[direction]
        asked = f"urn={escaped}&direction={way}&types=List({','.join(names)})&count={_MOST_AT_ONCE}"
        edges, total = self._transport.read(f"/relationships?{asked}", parse)
        if len(edges) >= total:
            return edges
        # Rest.li pages by offset in no fixed order, which can skip edges. The scroll cannot.
        path = f"/openapi/v3/relationship/{entity_type(urn)}/{escaped}"
        # From v1.4 on it takes each direction for the other, so both are asked for.
        queries = ({"relationshipType[]": names, "direction": way} for way in _DIRECTIONS.values())
        both = (edge for query in queries for edge in _scroll(self._transport, path, None, query))
        scrolled = [edge for edge in both if _end(edge, direction) == urn]
        if not set(edges) <= set(scrolled):
            raise self._transport.incomplete()
        return scrolled


def _end(edge: Edge, direction: Direction) -> str:
    """The end by which the edge was asked for."""
    return edge.destination if direction == "in" else edge.source


def _scroll(transport: Transport, path: str, body: Json | None, query: Json) -> list[Edge]:
    return every_page(transport, partial(_page, transport, path, body, query))


def _page(
    transport: Transport, path: str, body: Json | None, query: Json, cursor: str | None
) -> tuple[list[Edge], str | None]:
    def parse(answer: Json) -> tuple[list[Edge], str | None]:
        edges = [
            Edge(edge["source"]["urn"], edge["relationshipType"], edge["destination"]["urn"])
            for edge in answer["results"]
        ]
        return edges, answer.get("scrollId") or None

    paging = {"count": _PAGE, "includeSoftDelete": "true", "scrollId": cursor}
    return transport.read(path, parse, body, paging | query)
