"""Three-way merge of an aspect, so that a sync changes only what an earlier sync wrote."""

from typing import Any

from remediation_defs.impact.inferred import is_inferred
from resources.catalog.port import Json

# The members that identify an element of each list of records.
_IDENTITIES = {
    "tags": ("tag",),
    "owners": ("owner",),
    "upstreams": ("dataset",),
    "fineGrainedLineages": ("upstreams", "downstreams"),
}
_KEPT = ("lastModified", "created", "primary")  # required, and nothing that a project decides


def merge_aspect(name: str, stored: Json, before: Json, now: Json) -> Json:
    """What to store, given what the last sync described and what this one does.

    >>> stored = {"tags": [{"tag": "old"}, {"tag": "theirs"}]}
    >>> merge_aspect("globalTags", stored, {"tags": [{"tag": "old"}]}, {"tags": [{"tag": "new"}]})
    {'tags': [{'tag': 'theirs'}, {'tag': 'new'}]}
    """
    if name == "schemaMetadata":
        return _merge_schema(stored, now)
    merged = _merge_record(stored, before, now)
    if name == "upstreamLineage":
        merged = _without_stray_columns(stored, merged)
        if entries := merged.get("fineGrainedLineages"):
            # DataHub's graph index stops at an entry with no downstream column.
            merged["fineGrainedLineages"] = sorted(entries, key=lambda e: not e.get("downstreams"))
    return merged


def _merge_record(stored: Json, before: Json, now: Json) -> Json:
    merged = dict(stored)
    for key in {**before, **now}:
        held, old, new = stored.get(key), before.get(key), now.get(key)
        if key in _KEPT and key in stored:
            continue
        if isinstance(held, list):
            merged[key] = _merge_list(key, held, old or [], new or [])
        elif isinstance(held, dict):
            merged[key] = _merge_record(held, old or {}, new or {})
        elif key not in now:
            merged.pop(key, None)
        elif new != "" or held in (None, old):  # an empty description erases only our own
            merged[key] = new
    return merged


def _merge_list(key: str, stored: list[Any], before: list[Any], now: list[Any]) -> list[Any]:
    def identity(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        members = (repr(item.get(member)) for member in _IDENTITIES[key])
        return (*members, is_inferred(item))

    gone = set(map(identity, before)) - set(map(identity, now))
    present = set(map(identity, stored))
    return [item for item in stored if identity(item) not in gone] + [
        item for item in now if identity(item) not in present
    ]


def _merge_schema(stored: Json, now: Json) -> Json:
    """The warehouse decides which columns exist. Their tags, terms and text stay."""
    known = {field["fieldPath"]: field for field in stored.get("fields", ())}
    return now | stored | {"fields": [known.get(f["fieldPath"], {}) | f for f in now["fields"]]}


def _without_stray_columns(stored: Json, merged: Json) -> Json:
    """Loaded column lineage goes with the table edge that it belonged to."""
    left = {upstream["dataset"] for upstream in merged["upstreams"]}
    gone = tuple(
        f"urn:li:schemaField:({upstream['dataset']},"
        for upstream in stored["upstreams"]
        if upstream["dataset"] not in left
    )
    if not (gone and merged.get("fineGrainedLineages")):
        return merged
    entries = [
        entry | {"upstreams": [u for u in entry.get("upstreams") or () if not u.startswith(gone)]}
        for entry in merged["fineGrainedLineages"]
    ]
    return merged | {"fineGrainedLineages": [entry for entry in entries if entry["upstreams"]]}
