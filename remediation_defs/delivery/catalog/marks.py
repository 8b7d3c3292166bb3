"""What we add to other people's assets. Nothing here removes or replaces what they wrote."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from remediation_defs.delivery.catalog.writes import ACTOR, ASSET_TYPES, Write, audit_stamp
from resources.catalog.own_names import PROPOSED, WARNING, application_urn, property_urn
from resources.catalog.port import Json
from resources.catalog.urns import entity_type

_SOURCE = "attribution\u241fsource"  # how a keyed PATCH spells a nested key


def is_asset(urn: str) -> bool:
    return entity_type(urn) in ASSET_TYPES


def add_tag(urn: str, tag: str) -> Write:
    add = {"op": "add", "path": f"/tags//{_segment(tag)}", "value": {"tag": tag}}
    patch = {"arrayPrimaryKeys": {"tags": [_SOURCE, "tag"]}, "patch": [add]}
    return Write(urn, "globalTags", lambda stored: tag in _tags(stored), patch)


def remove_tag(urn: str, tag: str) -> Write:
    def without(stored: Json) -> Json:
        return stored | {"tags": [item for item in stored["tags"] if item["tag"] != tag]}

    return Write(urn, "globalTags", lambda stored: tag not in _tags(stored), without)


def set_properties(urn: str, namespace: str, values: Mapping[str, str]) -> Write:
    """Define them first, in an earlier call to `write`: DataHub drops undefined ones silently."""
    adds = [
        {
            "op": "add",
            "path": f"/properties/{_segment(property_urn(namespace, name))}/",
            "value": {"propertyUrn": property_urn(namespace, name), "values": [{"string": value}]},
        }
        for name, value in values.items()
    ]
    return Write(
        urn,
        "structuredProperties",
        lambda stored: values.items() <= our_properties(stored, namespace).items(),
        {"arrayPrimaryKeys": {"properties": ["propertyUrn", _SOURCE]}, "patch": adds},
    )


def our_properties(stored: Json, namespace: str) -> dict[str, str]:
    """Our values in a structuredProperties aspect, by their short names."""
    prefix = property_urn(namespace, "")
    return {
        item["propertyUrn"].removeprefix(prefix): item["values"][0].get("string", "")
        for item in stored.get("properties", ())
        if item["propertyUrn"].startswith(prefix) and item["values"]
    }


def add_link(urn: str, url: str, label: str) -> Write:
    def with_link(stored: Json) -> Json:
        link = {"url": url, "description": label, "createStamp": audit_stamp()}
        return stored | {"elements": [*stored.get("elements", ()), link]}

    def linked(stored: Json) -> bool:
        return any(element["url"] == url for element in stored.get("elements", ()))

    return Write(urn, "institutionalMemory", linked, with_link)


def propose_owners(urn: str, namespace: str, owners: Sequence[str]) -> Write:
    """Only an asset with no owner gets them."""
    # dbt ingestion replaces owners whose source is SOURCE_CONTROL, and keeps these.
    source = {"type": "SERVICE", "url": application_urn(namespace)}
    entries = [{"owner": owner, "type": "TECHNICAL_OWNER", "source": source} for owner in owners]
    return Write(
        urn,
        "ownership",
        lambda stored: bool(stored.get("owners")),
        lambda stored: stored | {"owners": entries, "lastModified": audit_stamp()},
    )


def propose_description(urn: str, text: str) -> Write:
    """In the editable aspect, which ingestion leaves alone, and only if that has no text."""

    def described(stored: Json) -> Json:
        stamp = audit_stamp()
        added = {"description": f"{text} {PROPOSED}", "lastModified": stamp}
        return {"created": stamp} | stored | added

    return Write(
        urn,
        "editableDatasetProperties",
        lambda stored: bool((stored.get("description") or "").strip()),
        described,
    )


def set_ml_warning(urn: str, key: str, warning: str, ingested: str) -> Write:
    """Keep one line of a model's description for `key`. An empty warning takes the line away.

    An edited description hides the ingested one, so the first warning starts from a copy of it,
    and the last to go takes that copy along.
    """
    start = f"{WARNING} ({key}):**"
    lines = [f"{start} {' '.join(warning.split())}"] if warning else []

    def holds(stored: Json) -> bool:
        text = stored.get("description") or ""
        return [line for line in text.splitlines() if line.startswith(start)] == lines

    def rewrite(stored: Json) -> Json:
        before = (stored.get("description") or ingested).splitlines()
        rest = "\n".join(line for line in before if not line.startswith(start)).strip("\n")
        text = "\n\n".join(filter(None, [*lines, rest]))
        others = {name: value for name, value in stored.items() if name != "description"}
        return others if text.strip() == ingested.strip() else others | {"description": text}

    return Write(urn, "editableMlModelProperties", holds, rewrite)


def deprecate(urn: str, note: str, sunset: datetime, replacement: str = "") -> Write:
    """For a column or a dataset. One that is deprecated already keeps its note and date."""
    value = {
        "deprecated": True,
        "note": note,
        "actor": ACTOR,
        "decommissionTime": int(sunset.timestamp() * 1000),
    }
    if replacement:
        value["replacement"] = replacement
    return Write(urn, "deprecation", lambda stored: bool(stored.get("deprecated")), lambda _: value)


def _tags(stored: Json) -> set[str]:
    return {item["tag"] for item in stored.get("tags", ())}


def _segment(key: str) -> str:
    return key.replace("~", "~0").replace("/", "~1")
