"""The endpoints of the stand-in. Anything that it does not know is an error, never ignored.

Storage and validation are the embedded catalog's. Paging, filters, the split between primary
storage and the indexes, and the server's known traps are here.
"""

import base64
import json
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import unquote

from resources.catalog.embedded.store import EmbeddedCatalog
from resources.catalog.port import Conflict, FeedUnavailable, Proposal, Rejected
from resources.catalog.registry import ASPECTS, TIMESERIES, key_aspect
from resources.catalog.shapes import aspect_of_record, conform
from resources.catalog.urns import dataset_key, encode, entity_type

# DataHub's own file source sends its patches as plain JSON.
_CONTENT_TYPES = {
    "UPSERT": ("application/json",),
    "PATCH": ("application/json", "application/json-patch+json"),
}
_CONFIG = {
    "noCode": "true",
    "patchCapable": True,
    "statefulIngestionCapable": True,
    "versions": {"acryldata/datahub": {"version": "v1.6.0"}},
    "datahub": {"serverType": "prod", "serverEnv": "core"},
    "telemetry": {"enabledCli": False, "enabledIngestion": False},
}


class HttpError(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.status, self.message = status, message


class Endpoints:
    def __init__(self, store: EmbeddedCatalog, path: Path, page_size: int) -> None:
        self._store = store
        self.page_size = page_size  # a server may send fewer than were asked for
        self.use_index(path)

    def use_index(self, path: Path) -> None:
        self._index, self._index_path = EmbeddedCatalog(path), path

    def answer(self, method: str, path: str, query: dict[str, list[str]], body):
        one = {name: values[-1] for name, values in query.items()}
        match method, path.strip("/").split("/"), one.get("action"):
            case "GET", ["config"], None:
                return _CONFIG
            case "POST", ["openapi", "v3", "entity", kind, "batchGet"], None:
                return self._batch_get(kind, body, one)
            case "POST", ["openapi", "v3", "entity", "scroll"], None:
                return self._scroll_entities(body, one)
            case "POST", ["openapi", "v3", "relationship", "scroll"], None:
                return self._scroll_edges(body, one, query.get("relationshipTypes", []))
            case "GET", ["openapi", "v1", "events", "poll"], None:
                return self._poll(one)
            case "POST", ["aspects"], "ingestProposal":
                return self._ingest([_proposal(body["proposal"])])
            case "POST", ["aspects"], "ingestProposalBatch":
                return self._ingest([_proposal(each) for each in body["proposals"]])
            case "POST", ["entities"], "ingest":
                return self._ingest(_snapshot(body["entity"]["value"]))
            case "POST", ["aspects"], "getTimeseriesAspectValues":
                return self._timeseries(body)
            case "GET", ["entitiesV2", urn], None:
                return self._entity(unquote(urn))
        raise HttpError(404, f"No endpoint {method} {path}")

    def _batch_get(self, kind: str, body: list[dict], query: dict) -> list[dict]:
        _only(query, "systemMetadata")
        if kind not in ASPECTS or any(entity_type(asked["urn"]) != kind for asked in body):
            raise HttpError(400, f"Not every URN is of the entity type {kind}")
        found = [self._entities(kind, [each["urn"]], each.keys(), query) for each in body]
        return [entity for entities in found for entity in entities if len(entity) > 1]

    def _entities(self, kind: str, urns: list[str], asked, query: dict) -> list[dict]:
        """With no legal aspect asked for, the server sends them all."""
        stored = self._store.get(urns, ASPECTS[kind].intersection(asked) or ASPECTS[kind])
        entities = []
        for urn in urns:
            entities.append({"urn": urn})
            for name, aspect in stored.get(urn, {}).items():
                entities[-1][name] = {"value": aspect.value}
                if query.get("systemMetadata") == "true":
                    entities[-1][name]["systemMetadata"] = {"version": str(aspect.version)}
        return entities

    def _scroll_entities(self, body: dict, query: dict) -> dict:
        _only(query, "count", "scrollId", "systemMetadata", "skipCache")
        _only(body, "entities", "aspects", "filter")
        (kind,) = body["entities"]
        if kind not in ASPECTS:
            raise HttpError(400, f"Failed to find entity with name {kind} in EntityRegistry")
        # The search index knows nothing of soft-deleted or merely referenced entities.
        rows = self._rows(
            "SELECT urn FROM entities WHERE type = ? AND stored AND NOT removed", kind
        )
        urns = {urn for (urn,) in rows}
        for criterion in _criteria(body.get("filter")):
            urns = self._matching(urns, criterion)
        page, more = self._page(sorted(urns), query)
        entities = self._entities(kind, page, body.get("aspects", ()), query)
        return {"entities": entities, "totalCount": len(urns), **more}

    def _matching(self, urns: set[str], criterion: dict) -> set[str]:
        field, values = criterion["field"], criterion["values"]
        folded = tuple(value.lower() for value in values)
        match field, criterion["condition"]:
            case "urn", "IEQUAL":
                return {urn for urn in urns if urn.lower() in folded}
            case "id", "END_WITH":
                return {u for u in urns if encode(dataset_key(u).name).lower().endswith(folded)}
            case _, "EQUAL":
                rows = self._rows("SELECT urn, value FROM terms WHERE field = ?", field)
                return urns & {urn for urn, value in rows if value in values}
        raise HttpError(400, f"Unsupported criterion {criterion}")

    def _scroll_edges(self, body: dict, query: dict, names: list[str]) -> dict:
        _only(query, "count", "scrollId", "relationshipTypes")
        _only(body, "sourceFilter", "destinationFilter")
        ((side, chosen),) = body.items()
        (criterion,) = _criteria(chosen)
        if (criterion["field"], criterion["condition"]) != ("urn", "EQUAL"):
            raise HttpError(400, f"Unsupported criterion {criterion}")
        direction = "out" if side == "sourceFilter" else "in"
        edges = self._index.edges(criterion["values"], names, direction)
        page, more = self._page([[e.source, e.name, e.destination] for e in edges], query)
        results = [
            {"source": _end(source), "relationshipType": name, "destination": _end(destination)}
            for source, name, destination in page
        ]
        return {"results": results, **more}

    def _page(self, ordered: list, query: dict) -> tuple[list, dict]:
        """A full page has a cursor even if it is the last, as with a search engine's."""
        count = int(query.get("count", 10))
        size = min(count if count <= 10_000 else 5_000, self.page_size)
        if "scrollId" in query:
            after = json.loads(base64.b64decode(query["scrollId"]))
            ordered = [item for item in ordered if item > after]
        page = ordered[:size]
        if len(page) < size:
            return page, {}
        return page, {"scrollId": base64.b64encode(json.dumps(page[-1]).encode()).decode()}

    def _poll(self, query: dict) -> dict:
        _only(query, "topic", "offsetId", "limit", "pollTimeoutSeconds", "lookbackWindowDays")
        if query["topic"] != "MetadataChangeLog_Versioned_v1":
            raise HttpError(400, "Unsupported topic")
        if int(query.get("limit", 100)) > 5000 or int(query.get("pollTimeoutSeconds", 1)) > 10:
            raise HttpError(400, "The limit or the timeout is too large")
        try:
            changes = self._store.changes(query.get("offsetId"))
        except FeedUnavailable:
            raise HttpError(400, "Invalid offsetId") from None
        events = [
            {"entityUrn": {"string": urn}, "aspectName": {"string": name}, "changeType": "UPSERT"}
            for urn, name in changes.changed
        ]
        wrapped = [{"contentType": "application/json", "value": json.dumps(e)} for e in events]
        return {"offsetId": changes.cursor, "count": len(events), "events": wrapped}

    def _ingest(self, proposals: list[Proposal]) -> dict:
        # Definitions are looked up in storage, so one in the same batch is not seen.
        proposals = sorted(proposals, key=lambda proposal: proposal.aspect == "propertyDefinition")
        try:
            for proposal in proposals:
                _in_rest_li_form(proposal)
            self._store.emit(proposals)
        except (Conflict, Rejected) as error:
            raise HttpError(422, error.message) from None
        return {"value": "success"}

    def _timeseries(self, body: dict) -> dict:
        if body["aspect"] not in TIMESERIES & ASPECTS[body["entity"]]:
            raise HttpError(400, f"{body['aspect']} is no timeseries aspect of {body['entity']}")
        values = self._index.timeseries(body["urn"], body["aspect"], body["limit"])
        texts = [json.dumps(v, ensure_ascii=False).encode().decode("latin-1") for v in values]
        wrapped = [{"aspect": {"contentType": "application/json", "value": t}} for t in texts]
        return {"value": {"values": wrapped}}

    def _entity(self, urn: str) -> dict:
        kind = entity_type(urn)
        stored = self._store.get([urn], ASPECTS[kind]).get(urn, {})
        values = {key_aspect(kind): {}} | {name: aspect.value for name, aspect in stored.items()}
        aspects = {name: {"name": name, "value": value} for name, value in values.items()}
        return {"urn": urn, "entityName": kind, "aspects": aspects}

    def _rows(self, sql: str, *parameters: str) -> list[tuple]:
        with closing(sqlite3.connect(self._index_path)) as connection:
            return connection.execute(sql, parameters).fetchall()


def _only(given: dict, *known: str) -> None:
    if unknown := given.keys() - set(known):
        raise HttpError(400, f"Unknown parameters {sorted(unknown)}")


def _criteria(chosen: dict | None) -> list[dict]:
    if chosen is None:
        return []
    (conjunction,) = chosen["and"]
    return conjunction["criteria"]


def _end(urn: str) -> dict:
    return {"urn": urn, "entityType": entity_type(urn)}


def _proposal(sent: dict) -> Proposal:
    urn, change = sent["entityUrn"], sent["changeType"]
    if sent["entityType"] != entity_type(urn):
        raise HttpError(422, f"{urn} is not a {sent['entityType']}")
    if sent["aspect"]["contentType"] not in _CONTENT_TYPES.get(change, ()):
        raise HttpError(422, f"{change} does not take {sent['aspect']['contentType']}")
    version = sent.get("headers", {}).get("If-Version-Match")
    condition = int(version) if version and change == "UPSERT" else None
    return Proposal(urn, sent["aspectName"], json.loads(sent["aspect"]["value"]), change, condition)


def _snapshot(union: dict) -> list[Proposal]:
    (snapshot,) = union.values()
    aspects = [item for member in snapshot["aspects"] for item in member.items()]
    return [Proposal(snapshot["urn"], aspect_of_record(name), value) for name, value in aspects]


def _in_rest_li_form(proposal: Proposal) -> None:
    """The embedded catalog forgives nulls and Avro's spelling of unions. A server does not."""
    legal = proposal.aspect in ASPECTS.get(entity_type(proposal.urn), ())
    if proposal.change == "UPSERT" and legal:
        try:
            conformed = conform(proposal.aspect, proposal.value)
        except ValueError as error:
            raise HttpError(422, f"Failed to validate record: {error}") from None
        if conformed != proposal.value:
            raise HttpError(422, f"{proposal.aspect} holds a null, or a union in the wrong form")
