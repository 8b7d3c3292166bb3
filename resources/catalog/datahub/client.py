"""The catalog port on a DataHub server: batched, uncached, and paged to the end."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import Any, Literal, TypeVar

from datahub.metadata.schema_classes import GenericAspectClass, MetadataChangeProposalClass

from remediation_defs.model.settings.catalog import CatalogSettings
from resources.batches import batches
from resources.catalog import urns as urn_text
from resources.catalog.datahub.transport import Declined, Transport
from resources.catalog.port import (
    Aspect,
    Changes,
    Edge,
    Entities,
    FeedUnavailable,
    Json,
    Lookup,
    Page,
    Proposal,
)
from resources.catalog.registry import ASPECTS, TIMESERIES

_T = TypeVar("_T")
_BATCH = 200
_PAGE = 500
_EDGE_PAGE = 2000
_CONTENT_TYPES = {"UPSERT": "application/json", "PATCH": "application/json-patch+json"}
_FEED = {"topic": "MetadataChangeLog_Versioned_v1", "limit": 1000, "pollTimeoutSeconds": 1}
# The OpenAPI scroll has no condition that ignores case or matches an ending. GraphQL has both.
_FIND = """query($input: ScrollAcrossEntitiesInput!) {
  scrollAcrossEntities(input: $input) { nextScrollId searchResults { entity { urn } } }
}"""
_FIND_FLAGS = {
    "skipCache": True,
    "skipAggregates": True,
    "skipHighlighting": True,
    "filterNonLatestVersions": False,
}
_ACTOR = "{ me { corpUser { urn } } }"
_GRANTED = """query($actor: String!, $dataset: String!) {
  platform: getGrantedPrivileges(input: {actorUrn: $actor}) { privileges }
  dataset: getGrantedPrivileges(input: {
    actorUrn: $actor, resourceSpec: {resourceType: DATASET, resourceUrn: $dataset}
  }) { privileges }
}"""


class DataHubCatalog:
    def __init__(self, connection: Json, settings: CatalogSettings) -> None:
        self._transport = Transport(connection, settings)

    def get(self, urns: Collection[str], aspects: Collection[str]) -> Entities:
        found: Entities = {}
        for kind, group in groupby(sorted(set(urns)), urn_text.entity_type):
            # Asked only for aspects that the type lacks, the server would send all that it has.
            names = _readable(kind, aspects)
            for part in batches(group, _BATCH) if names else ():
                found |= self._transport.read(
                    f"/openapi/v3/entity/{kind}/batchGet",
                    partial(_entities, names=names),
                    [{"urn": urn, **{name: {} for name in names}} for urn in part],
                    {"systemMetadata": "true"},
                )
        return found

    def scan(
        self,
        entity_type: str,
        aspects: Collection[str],
        where: Mapping[str, str] | None = None,
        cursor: str | None = None,
    ) -> Page:
        names = _readable(entity_type, aspects)
        body: Json = {"entities": [entity_type], "aspects": names}
        if where:
            body["filter"] = _filter([_criterion(field, [value]) for field, value in where.items()])
        return self._transport.read(
            "/openapi/v3/entity/scroll",
            lambda got: Page(_entities(got["entities"], names), got.get("scrollId") or None),
            body,
            {"count": _PAGE, "systemMetadata": "true", "skipCache": "true", "scrollId": cursor},
        )

    def edges(
        self, urns: Collection[str], names: Collection[str], direction: Literal["in", "out"]
    ) -> Sequence[Edge]:
        side = "destinationFilter" if direction == "in" else "sourceFilter"
        found: set[Edge] = set()
        for part in batches(sorted(urns), _PAGE) if names else ():
            body = {side: _filter([_criterion("urn", part)])}
            found.update(self._to_the_end(partial(self._scroll_edges, sorted(names), body)))
        return sorted(found)

    def emit(self, proposals: Sequence[Proposal]) -> None:
        for run in _independent_runs(proposals):
            self._transport.write([_for_the_sdk(proposal) for proposal in run])

    def timeseries(self, urn: str, aspect: str, limit: int) -> Sequence[Json]:
        def parse(answer: Json) -> list[Json]:
            values = [_embedded(value["aspect"]["value"]) for value in answer["value"]["values"]]
            return sorted(values, key=lambda value: -value["timestampMillis"])

        body = {"urn": urn, "entity": urn_text.entity_type(urn), "aspect": aspect, "limit": limit}
        return self._transport.read(
            "/aspects", parse, body, {"action": "getTimeseriesAspectValues"}
        )

    def changes(self, cursor: str | None) -> Changes:
        def parse(answer: Json) -> Changes:
            events = [json.loads(event["value"]) for event in answer.get("events") or ()]
            if answer.get("count", len(events)) != len(events):
                raise ValueError("fewer events than announced")
            changed = ((_member(e["entityUrn"]), _member(e["aspectName"])) for e in events)
            return Changes(tuple(dict.fromkeys(c for c in changed if all(c))), answer["offsetId"])

        try:
            query = {**_FEED, "offsetId": cursor}
            return self._transport.read("/openapi/v1/events/poll", parse, query=query)
        except Declined as error:
            if error.status in (400, 403, 404, 501):
                raise FeedUnavailable("feed_unavailable", error.message, error.next_step) from None
            raise

    def find(self, by: Lookup, values: Collection[str]) -> set[str]:
        found: set[str] = set()
        for part in batches(sorted(values), _BATCH):
            criterion = {
                "urn": _criterion("urn", part, "IEQUAL"),
                "name": _criterion("id", [urn_text.encode(name) for name in part], "END_WITH"),
                "dbt_unique_id": _criterion("customProperties", [f"{by}={v}" for v in part]),
            }[by]
            found.update(self._to_the_end(partial(self._search_datasets, criterion)))
        if by == "name":
            return {urn for urn in found if any(urn_text.name_matches(urn, v) for v in values)}
        return found

    def privileges(self, dataset: str) -> tuple[str, set[str]]:
        """Whose token it is, and what it may do on the platform and to this dataset."""

        def granted(answer: Json) -> set[str]:
            return {p for on in ("platform", "dataset") for p in answer["data"][on]["privileges"]}

        actor = self._transport.read(
            "/api/graphql", lambda got: str(got["data"]["me"]["corpUser"]["urn"]), {"query": _ACTOR}
        )
        body = {"query": _GRANTED, "variables": {"actor": actor, "dataset": dataset}}
        return actor, self._transport.read("/api/graphql", granted, body)

    def _search_datasets(self, criterion: Json, cursor: str | None) -> tuple[list[str], str | None]:
        def parse(data: Json) -> tuple[list[str], str | None]:
            page = data["scrollAcrossEntities"]
            return [hit["entity"]["urn"] for hit in page["searchResults"]], page["nextScrollId"]

        search = {
            "types": ["DATASET"],
            "query": "*",
            "count": _PAGE,
            "scrollId": cursor,
            "orFilters": [{"and": [criterion]}],
            "searchFlags": _FIND_FLAGS,
        }
        return self._transport.graphql(_FIND, {"input": search}, parse)

    def _scroll_edges(
        self, names: list[str], body: Json, cursor: str | None
    ) -> tuple[list[Edge], str | None]:
        def parse(answer: Json) -> tuple[list[Edge], str | None]:
            edges = [
                Edge(edge["source"]["urn"], edge["relationshipType"], edge["destination"]["urn"])
                for edge in answer["results"]
            ]
            return edges, answer.get("scrollId") or None

        query = {"relationshipTypes": names, "count": _EDGE_PAGE, "scrollId": cursor}
        return self._transport.read("/openapi/v3/relationship/scroll", parse, body, query)

    def _to_the_end(self, page: Callable[[str | None], tuple[list[_T], str | None]]) -> list[_T]:
        found, cursor = page(None)
        seen = set()
        while cursor:
            if cursor in seen:
                raise self._transport.incomplete()
            seen.add(cursor)
            more, cursor = page(cursor)
            found += more
        return found


def _readable(kind: str, aspects: Collection[str]) -> list[str]:
    return sorted(ASPECTS.get(kind, frozenset()).intersection(aspects) - TIMESERIES)


def _criterion(field: str, values: list[str], condition: str = "EQUAL") -> Json:
    return {"field": field, "values": values, "condition": condition}


def _filter(criteria: list[Json]) -> Json:
    return {"and": [{"criteria": criteria}]}


def _entities(answer: list[Json], names: list[str]) -> Entities:
    if not isinstance(answer, list):
        raise TypeError("not a list of entities")
    found: Entities = {}
    for entity in answer:
        for name in names:
            if entity.get(name):
                # An aspect written before the server counted versions has none, and counts as 1.
                version = (entity[name].get("systemMetadata") or {}).get("version") or 1
                aspect = Aspect(entity[name]["value"], int(version))
                found.setdefault(entity["urn"], {})[name] = aspect
    return found


def _member(union: Any) -> str:
    return str(union["string"] if isinstance(union, dict) else union or "")


def _embedded(text: str) -> Json:
    """Rest.li sends bytes as a string with one character for each."""
    try:
        value: Json = json.loads(text.encode("latin-1"))
    except UnicodeError:
        value = json.loads(text)
    return value


def _independent_runs(proposals: Sequence[Proposal]) -> Iterator[list[Proposal]]:
    """The server validates a batch before it stores any of it, so no part may need another."""
    run: dict[tuple[str, str], Proposal] = {}
    defines = False
    for proposal in proposals:
        key = (proposal.urn, proposal.aspect)
        uses_definition = defines and proposal.aspect == "structuredProperties"
        if key in run or uses_definition or len(run) == _BATCH:
            yield list(run.values())
            run, defines = {}, False
        run[key] = proposal
        defines = defines or proposal.aspect == "propertyDefinition"
    if run:
        yield list(run.values())


def _for_the_sdk(proposal: Proposal) -> MetadataChangeProposalClass:
    conditional = proposal.if_version is not None
    return MetadataChangeProposalClass(
        entityType=urn_text.entity_type(proposal.urn),
        entityUrn=proposal.urn,
        changeType=proposal.change,
        aspectName=proposal.aspect,
        aspect=GenericAspectClass(
            value=json.dumps(proposal.value).encode(), contentType=_CONTENT_TYPES[proposal.change]
        ),
        headers={"If-Version-Match": str(proposal.if_version)} if conditional else None,
    )
