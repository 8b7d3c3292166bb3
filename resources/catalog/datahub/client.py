"""The catalog port on a DataHub server: batched, uncached, and paged to the end."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from typing import Any

from datahub.metadata.schema_classes import GenericAspectClass, MetadataChangeProposalClass

from remediation_defs.model.settings.catalog import CatalogSettings
from resources.batches import batches
from resources.catalog import urns as urn_text
from resources.catalog.datahub.graph import BatchedGraph, PerEntityGraph
from resources.catalog.datahub.queries import ENTITY_SCROLL, all_of, criterion, every_page
from resources.catalog.datahub.transport import Declined, Transport
from resources.catalog.datahub.versions import Version, read_version
from resources.catalog.port import (
    Aspect,
    Changes,
    Direction,
    Edge,
    Entities,
    FeedUnavailable,
    Json,
    Lookup,
    Page,
    Proposal,
    Rejected,
)
from resources.catalog.registry import TIMESERIES
from resources.catalog.validation import check_target

_BATCH = 200
_PAGE = 500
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
_GRANTED = """query($input: GetGrantedPrivilegesInput!) {
  getGrantedPrivileges(input: $input) { privileges }
}"""


class DataHubCatalog:
    def __init__(self, connection: Json, settings: CatalogSettings) -> None:
        self._connection = Transport(connection, settings)

    @cached_property
    def version(self) -> Version:
        return read_version(self._connection)

    @cached_property
    def _transport(self) -> Transport:
        """Nothing else is sent before the version is known to be supported."""
        _ = self.version
        return self._connection

    @cached_property
    def _graph(self) -> BatchedGraph | PerEntityGraph:
        return (BatchedGraph if self.version.batches_edges else PerEntityGraph)(self._transport)

    def aspects(self, entity_type: str) -> frozenset[str]:
        return self.version.aspects(entity_type)

    def get(self, urns: Collection[str], aspects: Collection[str]) -> Entities:
        found: Entities = {}
        for kind, group in groupby(sorted(set(urns)), urn_text.entity_type):
            # Asked only for aspects that the type lacks, the server would send all that it has.
            names = self._readable(kind, aspects)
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
        names = self._readable(entity_type, aspects)
        body: Json = {"entities": [entity_type], "aspects": names}
        if where:
            body["filter"] = all_of(*(criterion(field, [value]) for field, value in where.items()))
        return self._transport.read(
            ENTITY_SCROLL,
            lambda got: Page(_entities(got["entities"], names), got.get("scrollId") or None),
            body,
            {"count": _PAGE, "systemMetadata": "true", "skipCache": "true", "scrollId": cursor},
        )

    def edges(
        self,
        urns: Collection[str],
        names: Collection[str],
        direction: Direction,
        sources: Collection[str] = (),
    ) -> Sequence[Edge]:
        if not (urns and names):
            return []
        return sorted(set(self._graph.edges(sorted(urns), sorted(names), direction, sources)))

    def emit(self, proposals: Sequence[Proposal]) -> None:
        for proposal in proposals:
            self._ensure_storable(proposal.urn, proposal.aspect)
        if proposals and not self.version.patches_empty_keys:
            proposals = [_with_parents_created(proposal) for proposal in proposals]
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
            match = {
                "urn": criterion("urn", part, "IEQUAL"),
                "name": criterion("id", [urn_text.encode(name) for name in part], "END_WITH"),
                "dbt_unique_id": criterion("customProperties", [f"{by}={v}" for v in part]),
            }[by]
            found.update(every_page(self._transport, partial(self._search_datasets, match)))
        if by == "name":
            return {urn for urn in found if any(urn_text.name_matches(urn, v) for v in values)}
        return found

    def actor(self) -> str:
        """Whose token it is."""
        return self._transport.graphql(_ACTOR, {}, lambda data: str(data["me"]["corpUser"]["urn"]))

    def privileges(self, actor: str, urn: str) -> set[str]:
        """What policies let the actor do to this entity."""
        # GraphQL spells `dataJob` as DATA_JOB, but `mlFeatureTable` as MLFEATURE_TABLE.
        spelled = re.sub("(?<!^ml)(?=[A-Z])", "_", urn_text.entity_type(urn)).upper()
        asked = {"actorUrn": actor, "resourceSpec": {"resourceType": spelled, "resourceUrn": urn}}
        return self._transport.graphql(
            _GRANTED, {"input": asked}, lambda data: set(data["getGrantedPrivileges"]["privileges"])
        )

    def _readable(self, kind: str, aspects: Collection[str]) -> list[str]:
        return sorted(self.aspects(kind).intersection(aspects) - TIMESERIES)

    def _ensure_storable(self, urn: str, aspect: str) -> None:
        """The server passes over a proposal with a bad URN or an unknown type, and answers 200."""
        check_target(urn, aspect)
        kind = urn_text.entity_type(urn)
        if aspect not in self.aspects(kind):
            message = f"{self.version.name} cannot store {aspect} on an entity of type {kind}."
            raise Rejected("catalog_rejected", message, "Plan again, or upgrade DataHub.")

    def _search_datasets(self, match: Json, cursor: str | None) -> tuple[list[str], str | None]:
        def parse(data: Json) -> tuple[list[str], str | None]:
            page = data["scrollAcrossEntities"]
            return [hit["entity"]["urn"] for hit in page["searchResults"]], page["nextScrollId"]

        search = {
            "types": ["DATASET"],
            "query": "*",
            "count": _PAGE,
            "scrollId": cursor,
            "orFilters": [{"and": [match]}],
            "searchFlags": _FIND_FLAGS,
        }
        return self._transport.graphql(_FIND, {"input": search}, parse)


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


def _with_parents_created(proposal: Proposal) -> Proposal:
    """Before v1.6, the server does not create the parent of a path whose last key is empty.

    It does create every parent of a longer path, so one member of the value is added first.
    """
    if proposal.change != "PATCH" or not isinstance(proposal.value, dict):
        return proposal
    steps = []
    for step in proposal.value["patch"]:
        value = step.get("value")
        if step["op"] == "add" and step["path"].endswith("/") and value and isinstance(value, dict):
            member = next(iter(value))
            steps.append({"op": "add", "path": f"{step['path']}/{member}", "value": value[member]})
        steps.append(step)
    return replace(proposal, value=proposal.value | {"patch": steps})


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
