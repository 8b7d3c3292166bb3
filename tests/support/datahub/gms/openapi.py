"""/openapi: entities here, relationships and events in their own modules."""

import json

from tests.support.datahub.gms import events, relationships
from tests.support.datahub.gms.errors import HttpError, IllegalArgument, Unauthorized, Unsupported
from tests.support.datahub.gms.filters import body_of, filter_of
from tests.support.datahub.gms.registry import type_of
from tests.support.datahub.gms.requests import Request


def answer(request: Request) -> object:
    """[GlobalControllerExceptionHandler.java]"""
    try:
        return _route(request)
    except IllegalArgument as error:
        raise HttpError(400, {"error": str(error)}) from None
    except Unauthorized as error:
        message = f"{request.session.actor} is unauthorized to READ {error}"
        raise HttpError(403, {"error": message}) from None
    except Unsupported:
        raise HttpError(500, {"error": "Internal server error occurred"}) from None


def _route(request: Request) -> object:
    match request.method, request.path[1:]:
        case "POST", ["v3", "entity", _, "batchGet"]:
            return _batch_get(request)
        case "POST", ["v3", "entity", "scroll"]:
            return _scroll(request)
        case "POST", ["v3", "relationship", "scroll"] if request.version >= (1, 6):
            return relationships.scroll(request)
        case "POST", ["v3", "relationship", _]:
            # Before v1.6 only GET /{relationshipType} has this path. The status is Spring's.
            raise HttpError(405, {"error": "Method 'POST' is not supported."})
        case "GET", ["v3", "relationship", _, urn]:
            return relationships.of_entity(request, urn)
        case "GET", ["v1", "events", "poll"]:
            return events.poll(request)
    raise HttpError(404, {"error": f"No endpoint {request.method} /{'/'.join(request.path)}."})


def _batch_get(request: Request) -> list[dict]:
    """The type in the path is not looked at [v3/controller/EntityController.java]."""
    request.note_unknown(request.query, "systemMetadata")
    registry, asked = request.store.registry, {}
    for entity in json.loads(request.body):
        if "urn" not in entity:
            raise IllegalArgument("Missing `urn` field")
        legal = registry.aspects[registry.entity(type_of(entity["urn"]))]
        # Asked for no aspect that the type has, the server sends all of them.
        asked[entity["urn"]] = legal & entity.keys() or legal
    if not all(request.session.may_read(type_of(urn), urn) for urn in asked):
        raise Unauthorized(" entities.")
    found = (_entity(request, urn, names) for urn, names in asked.items())
    return [entity for entity in found if len(entity) > 1]


def _scroll(request: Request) -> dict:
    """The index picks the URNs and storage gives the aspects [EntityController.java]."""
    request.note_unknown(request.query, "count scrollId systemMetadata skipCache includeSoftDelete")
    # Before v1.3 the body has no filter, so every entity comes back.
    filters = request.version >= (1, 3)
    body = body_of(request, "entities aspects filter" if filters else "entities aspects")
    chosen = filter_of(request, body.get("filter") if filters else None)
    registry = request.store.registry
    kinds = [registry.entity(name) for name in body.get("entities", registry.keys)]
    if not all(map(request.session.may_read, kinds)):
        raise Unauthorized(" entities.")
    urns = request.store.visible.search(kinds, chosen, request.one("includeSoftDelete") == "true")
    page, cursor = request.page(urns, int(request.one("count", "10")), request.one("scrollId"))
    if not all(request.session.may_read(type_of(urn), urn) for urn in page):
        raise Unauthorized("entities.")
    # An empty list of aspects means all of them, and no list means none [RequestInputUtil.java].
    names = body.get("aspects", ())
    entities = [
        _entity(request, urn, registry.aspects[type_of(urn)] if names == [] else names)
        for urn in page
    ]
    return {
        "entities": [entity for entity in entities if len(entity) > 1 or "aspects" not in body],
        "facets": [],
        "totalCount": len(urns),
        **({"scrollId": cursor} if cursor else {}),
    }


def _entity(request: Request, urn: str, names) -> dict:
    entity: dict = {"urn": urn}
    for name, stored in request.store.entities.get(urn, {}).items():
        if name in names:
            entity[name] = {"value": stored.value}
            if request.one("systemMetadata") == "true":
                entity[name]["systemMetadata"] = {"version": str(stored.version)}
    return entity
