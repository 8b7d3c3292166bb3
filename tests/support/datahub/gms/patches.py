"""JSON Patch as the server applies it: arrays become maps by their keys, and then arrays again."""

from copy import deepcopy

from tests.support.datahub.gms.errors import Unsupported
from tests.support.datahub.gms.registry import Version

_EDGE = ["destinationUrn"]
# The arrays of each aspect that has a template [SnapshotEntityRegistry.java, *Template.java].
_TEMPLATES = {
    "chartInfo": {"inputEdges": _EDGE, "inputs": []},
    "dashboardInfo": {
        **dict.fromkeys(("chartEdges", "datasetEdges", "dashboards"), _EDGE),
        "charts": [],
        "datasets": [],
    },
    "dataFlowInfo": {},
    "dataJobInfo": {},
    "dataJobInputOutput": {
        **dict.fromkeys(("inputDatasetEdges", "outputDatasetEdges", "inputDatajobEdges"), _EDGE),
        "inputDatasetFields": [],
        "outputDatasetFields": [],
    },
    "dataProductProperties": {"assets": _EDGE},
    "datasetProperties": {"tags": []},
    "domains": {"domains": []},
    "editableContainerProperties": {},
    "editableDatasetProperties": {},
    "editableMlModelGroupProperties": {},
    "editableSchemaMetadata": {"editableSchemaFieldInfo": ["fieldPath"]},
    "globalTags": {"tags": ["tag"]},
    "glossaryTerms": {"terms": ["urn"]},
    "ownership": {"owners": ["owner", "type"]},
    "siblings": {"siblings": []},
    "structuredProperties": {"properties": ["propertyUrn"]},
    "upstreamLineage": {"upstreams": ["dataset"]},
}
_STAMP = {"time": 0, "actor": "urn:li:corpuser:__datahub_system"}
_TITLED = {
    "title": "",
    "description": "",
    "lastModified": {"created": _STAMP, "lastModified": _STAMP},
}
_DEFAULTS = {
    "chartInfo": _TITLED,
    "dashboardInfo": _TITLED,
    "dataJobInputOutput": {"inputDatasets": [], "outputDatasets": []},
    "glossaryTerms": {"auditStamp": _STAMP},
    "ownership": {"lastModified": _STAMP},
    "siblings": {"primary": False},
}
_COLUMNS = "fineGrainedLineages"


def patched(aspect: str, current: dict | None, patch: dict | list, version: Version) -> dict:
    """[PatchItemImpl.java]"""
    generic = patch if isinstance(patch, dict) else {"patch": patch}
    keyed = bool(generic.get("arrayPrimaryKeys") or generic.get("forceGenericPatch"))
    if not keyed and aspect not in _TEMPLATES:
        raise Unsupported(f"Patch not supported for aspect with name {aspect}.")
    arrays = generic.get("arrayPrimaryKeys", {}) if keyed else _TEMPLATES[aspect]
    has_columns = not keyed and aspect in ("upstreamLineage", "dataJobInputOutput")

    document = deepcopy(_DEFAULTS.get(aspect, {}) if current is None else current)
    for name, keys in arrays.items():
        document[name] = _nested(document.get(name, []), keys)
    if has_columns:
        document[_COLUMNS] = _nested_columns(document.get(_COLUMNS, []))
    for operation in generic["patch"]:
        _make_parents(document, operation, version)
    for operation in generic["patch"]:
        _apply(document, operation)
    for name, keys in arrays.items():
        document[name] = _flat(document.get(name, {}), len(keys) or 1)
    if has_columns:
        document[_COLUMNS] = _flat_columns(document[_COLUMNS])
    return document


def _steps(path: str) -> list[str]:
    return [step.replace("~1", "/").replace("~0", "~") for step in path.split("/")[1:]]


def _make_parents(document: dict, operation: dict, version: Version) -> None:
    """Done for every operation first, so removing what is absent passes [TemplateUtil.java]."""
    # Before v1.6 the path is split in Java's default way, which drops empty segments at its end.
    steps = _steps(operation["path"] if version >= (1, 6) else operation["path"].rstrip("/"))
    for step in steps if operation["op"] == "remove" else steps[:-1]:
        if not isinstance(document, dict):
            raise Unsupported("ArrayNode cannot be cast to class ObjectNode")
        document = document.setdefault(step, {})


def _apply(document: dict, operation: dict) -> None:
    *parents, last = _steps(operation["path"])
    try:
        for step in parents:
            document = document[step]
        if operation["op"] == "add":
            document[last] = deepcopy(operation["value"])
        elif operation["op"] == "remove":
            del document[last]
        else:
            raise Unsupported(f"Unsupported PATCH operation: `{operation['op']}`")
    except (KeyError, TypeError) as error:
        raise Unsupported(f"Non-existing name/value pair in the object for key {error}") from None


def _nested(items: list, keys: list[str]) -> dict:
    """Items with equal keys merge, and an absent key is "" [ArrayMergingTemplate.java]."""
    if not keys:
        return {item if isinstance(item, str) else "": item for item in items}
    root: dict = {}
    for item in items:
        level = root
        for key in keys:
            found = item
            for step in key.split("\u241f"):
                found = found.get(step, "") if isinstance(found, dict) else ""
            level = level.setdefault(str(found), {})
        level.update(item)
    return root


def _flat(node: object, depth: int) -> list:
    if isinstance(node, list):
        return node
    if depth == 0:
        return [node]
    children = node.values() if isinstance(node, dict) else ()
    return [item for child in children for item in _flat(child, depth - 1)]


def _nested_columns(entries: list[dict]) -> dict:
    """By operation, downstream, query and upstream [FineGrainedLineageTemplateHelper.java]."""
    root: dict = {}
    for entry in entries:
        if len(entry.get("downstreams", ())) != 1:
            raise Unsupported(
                "Patching not supported on fine grained lineages with not exactly one downstream."
            )
        level = root.setdefault(entry.get("transformOperation", "NONE"), {})
        level = level.setdefault(entry["downstreams"][0], {})
        level = level.setdefault(entry.get("query", "NONE"), {})
        level.update(dict.fromkeys(entry.get("upstreams", ()), entry))
    return root


def _flat_columns(root: dict | list) -> list[dict]:
    if isinstance(root, list):
        return root
    return [
        {
            "upstreamType": "FIELD_SET",
            "upstreams": list(upstreams),
            "downstreamType": "FIELD",
            "downstreams": [downstream],
            "transformOperation": operation,
            "confidenceScore": next(iter(upstreams.values())).get("confidenceScore", 1.0),
            **({} if query == "NONE" else {"query": query}),
        }
        for operation, downstreams in root.items()
        for downstream, queries in downstreams.items()
        for query, upstreams in queries.items()
        if upstreams
    ]
