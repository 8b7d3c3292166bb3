"""/api/graphql. Every query is validated against the server's schema before it runs."""

import gzip
import json
import re
from functools import cache, partial
from pathlib import Path

from graphql import GraphQLError, GraphQLSchema, build_client_schema, build_schema, graphql_sync

from tests.support.datahub.gms.errors import HttpError
from tests.support.datahub.gms.indexes import Criterion
from tests.support.datahub.gms.policies import SYSTEM
from tests.support.datahub.gms.registry import type_of
from tests.support.datahub.gms.requests import Request
from tests.support.needs import CHECKOUT

WHOLE_SCHEMA = CHECKOUT.parent / "shared" / "datahub" / "graphql-schema.json.gz"

# In the enum, but not in the map from it to entity types [EntityTypeMapper.java].
_UNMAPPED = ("OTHER", "VERSION_SET", "DATAHUB_CONNECTION", "DATAHUB_FILE")


@cache
def whole_schema() -> GraphQLSchema:
    return build_client_schema(json.loads(gzip.decompress(WHOLE_SCHEMA.read_bytes())))


@cache
def subset_schema() -> GraphQLSchema:
    return build_schema(Path(__file__).with_name("subset.graphql").read_text())


def answer(request: Request) -> dict:
    """Errors come with status 200 [GraphQLController.java]."""
    if request.path != ["api", "graphql"]:
        raise HttpError(404, None)
    body = json.loads(request.body)
    if "query" not in body:
        raise HttpError(400, None)
    if request.version < (1, 4) and "DOCUMENT" in _words(request.body):
        # A value that the enum lacks fails the whole query [entity.graphql at v1.3.0].
        message = "Invalid input for enum 'EntityType'. No value found for name 'DOCUMENT'"
        return {"errors": [{"message": message}]}
    root = {
        "me": lambda _: {"corpUser": _entity(request.session.actor)},
        "dataset": partial(_dataset, request),
        "getGrantedPrivileges": partial(_granted, request),
        "scrollAcrossEntities": partial(_scroll, request),
        "createPolicy": partial(_create_policy, request),
    }
    schema = whole_schema() if WHOLE_SCHEMA.exists() else subset_schema()
    variables, operation = body.get("variables"), body.get("operationName")
    return graphql_sync(schema, body["query"], root, None, variables, operation).formatted


def _scroll(request: Request, _, input: dict) -> dict:
    """Search results are not checked against policies [ScrollAcrossEntitiesResolver.java]."""
    if input["query"].strip() not in ("", "*"):
        raise GraphQLError("The stand-in has no full-text search")
    kinds = [_entity_type(request, name) for name in input.get("types") or ["DATASET"]]
    chosen = [
        [
            Criterion(
                c["field"],
                c.get("values") or [],
                c.get("condition") or "EQUAL",
                c.get("negated") is True,
            )
            for c in each.get("and") or ()
        ]
        for each in input.get("orFilters") or ()
    ]
    soft_deleted = bool((input.get("searchFlags") or {}).get("includeSoftDeleted"))
    urns = request.store.visible.search(kinds, chosen, soft_deleted)
    page, cursor = request.page(urns, input.get("count") or 10, input.get("scrollId"))
    results = [{"entity": _entity(urn), "matchedFields": []} for urn in page]
    return {
        "nextScrollId": cursor,
        "count": len(page),
        "total": len(urns),
        "searchResults": results,
    }


def _dataset(request: Request, _, urn: str) -> dict:
    def listed(kind: str, criteria: list[Criterion], start: int, count: int) -> dict:
        urns = request.store.visible.search([kind], [criteria])
        return {"total": len(urns), f"{kind}s": list(map(_entity, urns[start : start + count]))}

    def incidents(_, state: str | None = None, start: int = 0, count: int = 20) -> dict:
        """Only those that list the dataset itself, not a field [EntityIncidentsResolver.java]."""
        criteria = [Criterion("entities", [urn]), *([Criterion("state", [state])] if state else [])]
        return listed("incident", criteria, start, count)

    def documents(_, input: dict) -> dict:
        """By search, so not one that the index refused [RelatedDocumentsResolver.java]."""
        criteria = [Criterion("relatedAssets", [urn]), Criterion("state", ["PUBLISHED"])]
        return listed("document", criteria, input.get("start", 0), input.get("count", 100))

    return {**_entity(urn), "incidents": incidents, "relatedDocuments": documents}


def _granted(request: Request, _, input: dict) -> dict:
    """[GetGrantedPrivilegesResolver.java]"""
    if input["actorUrn"] != request.session.actor and not _manages_policies(request):
        raise GraphQLError("Unauthorized to get privileges for the given author.")
    asked = input.get("resourceSpec")
    resource = asked and (_entity_type(request, asked["resourceType"]), asked["resourceUrn"])
    return {"privileges": sorted(request.session.policies.granted(input["actorUrn"], resource))}


def _create_policy(request: Request, _, input: dict) -> str:
    """[UpsertPolicyResolver.java]"""
    if not _manages_policies(request):
        raise GraphQLError("Unauthorized to perform this action.")
    request.session.policies.all.append(input)
    return f"urn:li:dataHubPolicy:{len(request.session.policies.all)}"


def _manages_policies(request: Request) -> bool:
    actor = request.session.actor
    return actor == SYSTEM or "MANAGE_POLICIES" in request.session.policies.granted(actor, None)


def _entity_type(request: Request, name: str) -> str:
    if name in _UNMAPPED:
        raise GraphQLError(f"Unknown entity type: {name}")
    return request.store.registry.entity(name.removeprefix("CUSTOM_").replace("_", ""))


def _entity(urn: str) -> dict:
    kind = {"corpuser": "corpUser"}.get(type_of(urn), type_of(urn))
    constant = "".join(f"_{c}" if c.isupper() else c for c in kind).upper().replace("ML_", "ML")
    name = "ML" + kind[2:] if kind.startswith("ml") else kind[0].upper() + kind[1:]
    return {"__typename": name, "urn": urn, "type": constant}


def _words(body: bytes) -> list[str]:
    return re.findall(r"(?<![\w.:,(])[A-Z_]+\b|(?<=Type:)[A-Z_]+", body.decode())
