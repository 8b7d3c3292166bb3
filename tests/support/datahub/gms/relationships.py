"""/openapi/v3/relationship, on either graph store [GenericRelationshipController.java]."""

from dataclasses import dataclass, field

from tests.support.datahub.gms.errors import IllegalArgument, Unauthorized, Unsupported
from tests.support.datahub.gms.filters import body_of, filter_of
from tests.support.datahub.gms.indexes import Criterion, Edge, Filter
from tests.support.datahub.gms.policies import READ_RELATIONSHIPS
from tests.support.datahub.gms.registry import type_of
from tests.support.datahub.gms.requests import Request

_PAGING = "direction count scrollId includeSoftDelete"


@dataclass(frozen=True)
class _End:
    chosen: Filter = field(default_factory=list)
    kinds: list[str] = field(default_factory=list)

    def takes(self, urn: str) -> bool:
        fields = {"urn": urn, "entityType": type_of(urn)}
        return (not self.kinds or fields["entityType"] in self.kinds) and (
            not self.chosen
            or any(all(fields.get(c.field) in c.values for c in each) for each in self.chosen)
        )

    def first_values(self) -> "_End":
        chosen = [[Criterion(c.field, c.values[:1]) for c in each] for each in self.chosen]
        return _End(chosen, self.kinds)


def scroll(request: Request) -> dict:
    request.note_unknown(request.query, f"relationshipTypes sourceTypes destinationTypes {_PAGING}")
    body = body_of(request, "sourceFilter destinationFilter")
    if not request.session.may(READ_RELATIONSHIPS):
        raise Unauthorized("RELATIONSHIP")
    source, destination = (
        _End(filter_of(request, body.get(f"{end}Filter")), request.many(f"{end}Types"))
        for end in ("source", "destination")
    )
    direction = _direction(request, "INCOMING", "OUTGOING", "UNDIRECTED")
    return _page(request, source, destination, request.many("relationshipTypes"), direction)


def of_entity(request: Request, urn: str) -> dict:
    request.note_unknown(request.query, f"relationshipType[] {_PAGING}")
    if not request.session.may_on_all(READ_RELATIONSHIPS, [urn]):
        raise Unauthorized("RELATIONSHIP")
    names = request.many("relationshipType[]")
    names = [] if names[:1] == ["*"] else names
    ends = _End([[Criterion("urn", [urn])]]), _End()
    if _direction(request, "INCOMING", "OUTGOING") == "INCOMING":
        ends = ends[::-1]
    # v1.3.0 filters on the edge's own ends. From v1.4.0 the controller passes source and
    # destination filters with UNDIRECTED, which Elasticsearch's query swaps: INCOMING then gives
    # the edges that leave the entity.
    return _page(request, *ends, names, "UNDIRECTED" if request.version >= (1, 4) else "OUTGOING")


def _direction(request: Request, *accepted: str) -> str:
    direction = request.one("direction", "OUTGOING").upper()
    if direction not in accepted:
        raise IllegalArgument(f"Direction must be {' or '.join(accepted)}")
    return direction


def _page(request: Request, source: _End, destination: _End, names, direction: str) -> dict:
    criteria = [c for end in (source, destination) for each in end.chosen for c in each]
    if any(criterion.condition != "EQUAL" for criterion in criteria):
        raise Unsupported("Currently the query filter only supports EQUAL condition")
    edges = [edge for edge in request.store.visible.edges() if not names or edge.name in names]
    matching = _neo4j if request.graph_store == "neo4j" else _elasticsearch
    found = sorted(matching(edges, source, destination, direction))
    page, cursor = request.page(found, int(request.one("count", "10")), request.one("scrollId"))
    if not request.session.may_on_all(READ_RELATIONSHIPS, {urn for e in page for urn in e[:2]}):
        raise Unauthorized("RELATIONSHIP")
    results = [
        {"relationshipType": e.name, "source": _node(e.source), "destination": _node(e.destination)}
        for e in page
    ]
    return {"results": results, **({"scrollId": cursor} if cursor else {})}


def _elasticsearch(edges: list[Edge], source: _End, destination: _End, direction: str):
    """Any direction but OUTGOING swaps the two filters [GraphQueryUtils.java]."""
    if direction != "OUTGOING":
        source, destination = destination, source
    return [e for e in edges if source.takes(e.source) and destination.takes(e.destination)]


def _neo4j(edges: list[Edge], source: _End, destination: _End, direction: str):
    """Only a criterion's first value counts, and the ends come swapped [Neo4jGraphService.java]."""
    source, destination = source.first_values(), destination.first_values()
    matches = [] if direction == "INCOMING" else list(edges)
    if direction != "OUTGOING":
        matches += [Edge(e.destination, e.source, e.name) for e in edges]
    return [
        Edge(e.destination, e.source, e.name)
        for e in matches
        if source.takes(e.source) and destination.takes(e.destination)
    ]


def _node(urn: str) -> dict:
    return {"urn": urn, "entityType": type_of(urn)}
