"""The Rest.li API, which DataHub's SDK writes through [AspectResource.java]."""

import json

from datahub.metadata.schema_classes import ASPECT_NAME_MAP

from tests.support.datahub.gms.errors import HttpError, IllegalArgument, Invalid, Unsupported
from tests.support.datahub.gms.events import generic_aspect
from tests.support.datahub.gms.policies import READ_LINEAGE, READ_TIMESERIES
from tests.support.datahub.gms.registry import is_timeseries, schema, type_of
from tests.support.datahub.gms.requests import Request
from tests.support.datahub.gms.storage import Change


def answer(request: Request) -> object:
    """A failed precondition is a 422 like any other refusal [RestliUtils.java]."""
    try:
        return _route(request)
    except IllegalArgument as error:
        raise _error(400, str(error)) from None
    except Invalid as error:
        raise _error(422, str(error)) from None
    except Unsupported as error:
        raise _error(500, f"java.lang.UnsupportedOperationException: {error}") from None


def _route(request: Request) -> object:
    match request.method, request.path, request.one("action"):
        case "POST", ["aspects"], "ingestProposal":
            return _ingest(request, [_change(_parameter(request, "proposal"))])
        case "POST", ["aspects"], "ingestProposalBatch":
            return _ingest(request, list(map(_change, _parameter(request, "proposals"))))
        case "POST", ["entities"], "ingest":
            return _ingest(request, _snapshot(_parameter(request, "entity")["value"]))
        case "POST", ["aspects"], "getTimeseriesAspectValues":
            return _timeseries(request)
        case "GET", ["relationships"], None:
            return _relationships(request)
        case "GET", ["entitiesV2", urn], None:
            return _entity(request, urn)
    raise _error(404, f"No root resource defined for path '/{request.path[0]}'")


def _ingest(request: Request, changes: list[Change]) -> dict:
    """One item that the user may not write refuses the whole batch."""
    actor = request.session.actor
    if refused := [each.urn for each in changes if not request.session.may_update(each.urn)]:
        listed = ", ".join(f"HttpStatus: 403 Urn: {urn}" for urn in refused)
        raise _error(403, f"User {actor} is unauthorized to modify entity: {listed}")
    request.store.ingest(changes, actor)
    return {"value": "success"}


def _change(sent: dict) -> Change:
    """[ValidationApiUtils.java, GenericRecordUtils.java]"""
    urn, change = sent["entityUrn"], sent["changeType"]
    if sent["entityType"].lower() != type_of(urn).lower():
        raise Invalid(
            "URN entity type does not match MCP entity type. "
            f"{type_of(urn)} != {sent['entityType']}"
        )
    if change not in ("UPSERT", "PATCH"):
        raise Unsupported(f"The stand-in does not have the change type {change}")
    if change == "UPSERT" and sent["aspect"]["contentType"] != "application/json":
        raise IllegalArgument(f"{sent['aspect']['contentType']} content type is not supported")
    try:
        value = json.loads(sent["aspect"]["value"].encode("latin-1"))
    except UnicodeEncodeError:
        raise IllegalArgument(
            "/aspect/value is not a valid string representation of bytes"
        ) from None
    version = sent.get("headers", {}).get("If-Version-Match")
    return Change(urn, sent["aspectName"], value, change, version)


def _snapshot(union: dict) -> list[Change]:
    """A snapshot names each aspect by its record [EntityResource.java]."""
    names = {schema(name).fullname.replace(".pegasus2avro", ""): name for name in ASPECT_NAME_MAP}
    (snapshot,) = union.values()
    aspects = [item for member in snapshot["aspects"] for item in member.items()]
    return [Change(snapshot["urn"], names[record], value) for record, value in aspects]


def _timeseries(request: Request) -> dict:
    urn, kind, aspect = (_parameter(request, name) for name in ("urn", "entity", "aspect"))
    if not request.session.may_on_all(READ_TIMESERIES, [urn]):
        raise _error(403, f"User is unauthorized to get timeseries aspect for {urn}")
    registry = request.store.registry
    if aspect not in registry.aspects[registry.entity(kind)] or not is_timeseries(aspect):
        raise Unsupported(f"Search query failed: no index for {kind} and {aspect}")
    limit = json.loads(request.body).get("limit")
    values = request.store.visible.timeseries(urn, aspect)[:limit]
    wrapped = [{"aspect": generic_aspect(value)} for value in values]
    return {"value": {"entityName": kind, "aspectName": aspect, "limit": limit, "values": wrapped}}


def _relationships(request: Request) -> dict:
    """One entity's neighbours, which both graph stores get right [lineage/Relationships.java]."""
    request.note_unknown(request.query, "urn types direction start count")
    urn, types, direction = (request.one(name) for name in ("urn", "types", "direction"))
    if not (urn and types and direction in ("INCOMING", "OUTGOING")):
        raise IllegalArgument("The parameters 'urn', 'types' and 'direction' are required")
    if not request.session.may_on_all(READ_LINEAGE, [urn]):
        raise _error(403, f"User is unauthorized to get entity lineage: {urn}")
    # Only version 2 of the protocol has a syntax for lists. Version 1 repeats the parameter.
    listed = request.protocol == "2.0.0" and types.startswith("List(")
    names = types[5:-1].split(",") if listed else request.query["types"]
    near, far = (0, 1) if direction == "OUTGOING" else (1, 0)
    found = [e for e in request.store.visible.edges() if e[near] == urn and e.name in names]
    start, count = int(request.one("start", "0")), int(request.one("count", "100"))
    page = found[start : start + min(count, request.page_size)]
    related = [{"entity": edge[far], "type": edge.name} for edge in page]
    return {"start": start, "count": len(page), "total": len(found), "relationships": related}


def _entity(request: Request, urn: str) -> dict:
    """An entity that was never written still has its key [EntityV2Resource.java]."""
    registry, kind = request.store.registry, type_of(urn)
    if not request.session.may_read(kind, urn):
        raise _error(403, f"User is unauthorized to get entity {urn}")
    values = {registry.keys[registry.entity(kind)]: registry.key(urn)}
    values |= {name: stored.value for name, stored in request.store.entities.get(urn, {}).items()}
    aspects = {name: {"name": name, "value": value} for name, value in values.items()}
    return {"urn": urn, "entityName": kind, "aspects": aspects}


def _parameter(request: Request, name: str):
    given = json.loads(request.body).get(name)
    if given is None:
        raise IllegalArgument(f"Parameter '{name}' of method '{request.one('action')}' is required")
    return given


def _error(status: int, message: str) -> HttpError:
    exception = "com.linkedin.restli.server.RestLiServiceException"
    return HttpError(status, {"exceptionClass": exception, "message": message, "status": status})
