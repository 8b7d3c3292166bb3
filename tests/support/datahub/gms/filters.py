"""The bodies of the OpenAPI scrolls, as Jackson reads them [openapi/v3/models]."""

import json

from tests.support.datahub.gms.errors import HttpError, IllegalArgument
from tests.support.datahub.gms.indexes import Criterion, Filter
from tests.support.datahub.gms.requests import Request


def body_of(request: Request, known: str) -> dict:
    try:
        body = json.loads(request.body)
    except ValueError as error:
        raise _unreadable(request, str(error)) from None
    return _object(request, body, known)


def filter_of(request: Request, given: dict | None) -> Filter:
    """`and` is, despite its name, a list of alternatives [Filter.java]."""
    alternatives = _object(request, given or {}, "and").get("and") or ()
    return [
        [_criterion(request, each) for each in _object(request, one, "criteria")["criteria"]]
        for one in alternatives
    ]


def _criterion(request: Request, given: dict) -> Criterion:
    """This API has its own list of conditions, not that of GraphQL [Criterion.java]."""
    _object(request, given, "field values condition negated")
    accepted = ["EQUAL", "STARTS_WITH", "ENDS_WITH", "EXISTS", "IN", "CONTAIN"]
    if request.version >= (1, 4):
        accepted += ["GREATER_THAN", "LESS_THAN"]
    condition = given.get("condition") or "EQUAL"
    if condition not in accepted:
        raise _unreadable(
            request,
            f'Cannot deserialize value of type `` from String "{condition}": not one of the values '
            f"accepted for Enum class: [{', '.join(accepted)}]",
        )
    if condition in ("STARTS_WITH", "ENDS_WITH"):
        # They parse, but the internal list that they are looked up in spells them otherwise.
        raise IllegalArgument(
            f"No enum constant com.linkedin.metadata.query.filter.Condition.{condition}"
        )
    values = given.get("values") or []
    if not isinstance(values, list):
        raise _unreadable(request, "Cannot construct instance of `java.util.ArrayList`")
    return Criterion(given["field"], values, condition, bool(given.get("negated")))


def _object(request: Request, given: object, known: str) -> dict:
    if not isinstance(given, dict):
        raise _unreadable(request, "Cannot deserialize value from Array value")
    request.note_unknown(given, known)
    return given


def _unreadable(request: Request, why: str) -> HttpError:
    """[GlobalControllerExceptionHandler.java]"""
    if request.version >= (1, 6):
        return HttpError(400, {"error": "Malformed request body"})
    return HttpError(400, {"error": "Invalid JSON format", "message": why})
