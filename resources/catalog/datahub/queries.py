"""The parts that requests to DataHub's search and graph indexes have in common."""

from collections.abc import Callable
from typing import TypeVar

from resources.catalog.datahub.transport import Transport
from resources.catalog.port import Json

_T = TypeVar("_T")

# No entity has this URN, so a filter on it must match nothing.
ABSENT_URN = "urn:li:dataset:(urn:li:dataPlatform:remediation-graph,absent,PROD)"
ENTITY_SCROLL = "/openapi/v3/entity/scroll"
EDGE_SCROLL = "/openapi/v3/relationship/scroll"


def criterion(field: str, values: list[str], condition: str = "EQUAL") -> Json:
    return {"field": field, "values": values, "condition": condition}


def all_of(*criteria: Json) -> Json:
    """A filter for the OpenAPI scrolls. They take fewer conditions than GraphQL does."""
    return {"and": [{"criteria": list(criteria)}]}


def every_page(
    transport: Transport, page: Callable[[str | None], tuple[list[_T], str | None]]
) -> list[_T]:
    found, cursor = page(None)
    seen = set()
    while cursor:
        if cursor in seen:
            raise transport.incomplete()
        seen.add(cursor)
        more, cursor = page(cursor)
        found += more
    return found
