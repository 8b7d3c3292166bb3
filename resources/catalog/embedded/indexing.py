"""What DataHub's graph and search indexes derive from an aspect."""

from collections.abc import Iterator, Mapping

from resources.catalog.port import Edge, Json
from resources.catalog.registry import RELATIONSHIPS, values_at
from resources.catalog.urns import dataset_key, field_urn

# aspect -> search field -> path
_SEARCHED: Mapping[str, Mapping[str, str]] = {
    "documentInfo": {
        "state": "status/state",
        "relatedAssets": "relatedAssets/*/asset",
        "relatedDocuments": "relatedDocuments/*/document",
    },
    "globalTags": {"tags": "tags/*/tag"},
    "glossaryTerms": {"glossaryTerms": "terms/*/urn"},
    "incidentInfo": {"state": "status/state", "type": "type", "entities": "entities/*"},
    "subTypes": {"typeNames": "typeNames/*"},
}
SEARCH_FIELDS = frozenset({"customProperties", *(f for s in _SEARCHED.values() for f in s)})


def edges_of(urn: str, aspect: str, value: Json) -> Iterator[Edge]:
    for relationship in RELATIONSHIPS.get(aspect, ()):
        for target in relationship.urns(value):
            yield Edge(urn, relationship.name, target)
    for entry in value.get("fineGrainedLineages", ()):
        for downstream in entry.get("downstreams", ()):
            for upstream in entry.get("upstreams", ()):
                yield Edge(downstream, "DownstreamOf", upstream)
    if aspect == "inputFields":
        for field in value["fields"]:
            if "schemaField" in field:
                own = field_urn(urn, field["schemaField"]["fieldPath"])
                yield Edge(own, "DownstreamOf", field["schemaFieldUrn"])


def terms_of(aspect: str, value: Json) -> Iterator[tuple[str, str]]:
    """Search fields and their values."""
    for field, path in _SEARCHED.get(aspect, {}).items():
        for text in values_at(value, path.split("/")):
            yield field, text
    for key, text in value.get("customProperties", {}).items():
        # Text cut in the middle of an emoji is legal in JSON, but not in SQLite.
        yield "customProperties", f"{key}={text}".encode(errors="replace").decode()


def name_key(name_or_urn: str) -> str:
    """`Shop.raw.orders` is `orders.raw.shop.`, so that every ending of a name is a prefix."""
    key = dataset_key(name_or_urn)
    parts = (key.name if key else name_or_urn).lower().split(".")
    return "".join(f"{part}." for part in reversed(parts))
