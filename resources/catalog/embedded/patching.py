"""DataHub's PATCH: JSON Patch in which arrays are addressed by their elements' keys.

With `tags` keyed by `tag`, the path `/tags/urn:li:tag:pii` names one element of that array.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

from resources.catalog.port import Json
from resources.catalog.registry import values_at

_Keys = Mapping[str, Sequence[str]]  # an array's field name -> the key fields of its elements

_ITSELF = ("",)  # an array of strings
_EDGE = ("destinationUrn",)
_NESTED = "\u241f"
_LABELS: _Keys = {"tags": ("tag",), "terms": ("urn",)}
_TITLED = {"title": "", "description": "", "lastModified": {}}

# Only these aspects take a bare list of operations. Any other needs `arrayPrimaryKeys`.
_TEMPLATES: Mapping[str, _Keys] = {
    "chartInfo": {"inputEdges": _EDGE, "inputs": ("string",)},
    "containerProperties": {},
    "dashboardInfo": {
        **dict.fromkeys(("charts", "datasets"), _ITSELF),
        **dict.fromkeys(("chartEdges", "datasetEdges", "dashboards"), _EDGE),
    },
    "dataFlowInfo": {},
    "dataJobInfo": {},
    "dataJobInputOutput": {
        **dict.fromkeys(("inputDatasetEdges", "outputDatasetEdges", "inputDatajobEdges"), _EDGE),
        **dict.fromkeys(("inputDatasetFields", "outputDatasetFields"), _ITSELF),
    },
    "dataProductProperties": {"assets": _EDGE},
    "datasetProperties": {"tags": _ITSELF},
    "editableDatasetProperties": {},
    "editableSchemaMetadata": {"editableSchemaFieldInfo": ("fieldPath",), **_LABELS},
    "globalTags": _LABELS,
    "glossaryTerms": _LABELS,
    "ownership": {"owners": ("owner", "type")},
    "siblings": {"siblings": _ITSELF},
    "status": {},
    "structuredProperties": {"properties": ("propertyUrn",)},
    "upstreamLineage": {"upstreams": ("dataset",)},
}

_NO_STAMP = {"time": 0, "actor": "urn:li:corpuser:unknown"}
# What a record that a patch creates starts from, by the name of its aspect or field.
_BLANKS: Mapping[str, Json] = {
    "chartInfo": _TITLED,
    "dashboardInfo": _TITLED,
    "dataFlowInfo": {"name": ""},
    "dataJobInfo": {"name": "", "type": {"string": ""}},
    "dataJobInputOutput": {"inputDatasets": [], "outputDatasets": []},
    "domains": {"domains": []},
    "editableSchemaMetadata": {"editableSchemaFieldInfo": []},
    "globalTags": {"tags": []},
    "glossaryTerms": {"terms": [], "auditStamp": _NO_STAMP},
    "institutionalMemory": {"elements": []},
    "ownership": {"owners": []},
    "siblings": {"siblings": [], "primary": False},
    "structuredProperties": {"properties": []},
    "upstreamLineage": {"upstreams": []},
}


def patched(aspect: str, current: Json | None, patch: Json | list[Json]) -> Json:
    """A copy with the operations applied. Raises ValueError if they make no sense."""
    operations = patch.get("patch") if isinstance(patch, dict) else patch
    keys = patch.get("arrayPrimaryKeys") if isinstance(patch, dict) else None
    generic = isinstance(patch, dict) and (keys or patch.get("forceGenericPatch"))
    if not generic and aspect not in _TEMPLATES:
        raise ValueError("a patch of this aspect needs arrayPrimaryKeys")
    if not isinstance(operations, list):
        raise ValueError("a patch is a list of operations")
    if keys and not (isinstance(keys, dict) and all(map(_is_list_of_names, keys.values()))):
        raise ValueError("arrayPrimaryKeys must give a list of field names for each array")
    value = deepcopy(current if current is not None else _BLANKS.get(aspect, {}))
    for operation in operations:
        adds, path = _read(operation)
        change = deepcopy(operation["value"]) if adds else None
        if path[0] == "fineGrainedLineages" and len(path) > 1:
            _patch_column_lineage(value.setdefault(path[0], []), path[1:], change)
        else:
            _patch_record(value, path, change, keys or _TEMPLATES.get(aspect, {}))
    if aspect == "domains" and "domainAssociations" in value:
        value["domains"] = list(dict.fromkeys(a["domain"] for a in value["domainAssociations"]))
    return value


def _is_list_of_names(names: Any) -> bool:
    return isinstance(names, list) and all(isinstance(name, str) for name in names)


def _read(operation: Any) -> tuple[bool, list[str]]:
    if not isinstance(operation, dict) or not str(operation.get("path")).startswith("/"):
        raise ValueError("every operation needs a path that starts with /")
    if operation.get("op") not in ("add", "replace", "remove"):
        raise ValueError(f"{operation.get('op')!r} is not an operation")
    adds = operation["op"] != "remove"
    if adds and "value" not in operation:
        raise ValueError(f"the operation on {operation['path']} has no value")
    steps = operation["path"][1:].split("/")
    return adds, [step.replace("~1", "/").replace("~0", "~") for step in steps]


def _patch_record(record: Any, path: list[str], change: Any, keys: _Keys) -> None:
    """`change` is the new value, or None to remove."""
    if not isinstance(record, dict):
        raise ValueError(f"the path to {path[0]} leads through something that is not an object")
    name, rest = path[0], path[1:]
    if change is None and name not in record:
        return
    if not rest:
        if change is not None:
            record[name] = change
        elif name in keys:
            record[name] = []
        else:
            del record[name]
    elif name in keys:
        _patch_array(record.setdefault(name, []), keys[name], rest, change, keys)
    else:
        _patch_record(record.setdefault(name, deepcopy(_BLANKS.get(name, {}))), rest, change, keys)


def _patch_array(
    array: list[Any], fields: Sequence[str], path: list[str], change: Any, keys: _Keys
) -> None:
    key, rest = path[: len(fields)], path[len(fields) :]
    matches = [i for i, element in enumerate(array) if _key(element, fields)[: len(key)] == key]
    if rest:
        if not matches and change is not None:
            matches = [len(array)]
            array.append(dict(zip(fields, key, strict=True)))
        for index in matches:
            _patch_record(array[index], rest, change, keys)
        return
    new = [] if change is None else [change]
    for _ in fields[len(key) :]:  # a partial key takes an object, nested by the remaining ones
        new = [member for nested in new for member in _members(nested)]
    place = matches[0] if matches else len(array)
    for index in reversed(matches):
        del array[index]
    array[place:place] = new


def _members(nested: Any) -> list[Any]:
    if not isinstance(nested, dict):
        raise ValueError("the path does not name one element of its array")
    return list(nested.values())


def _key(element: Any, fields: Sequence[str]) -> list[str]:
    if not isinstance(element, dict):
        return [str(element)]
    return [str(next(values_at(element, field.split(_NESTED)), "")) for field in fields]


def _patch_column_lineage(entries: list[Json], path: list[str], change: Any) -> None:
    """The path is operation, downstream field, query and upstream field."""
    if len(path) != 4:
        raise ValueError("a column edge needs an operation, a downstream, a query and an upstream")
    operation, downstream, query, upstream = path
    own = None
    for entry in list(entries):
        key = (entry.get("transformOperation") or "NONE", entry.get("query") or "NONE")
        if key != (operation, query) or downstream not in entry.get("downstreams", ()):
            continue
        if others := [field for field in entry["downstreams"] if field != downstream]:
            entries.append({**deepcopy(entry), "downstreams": others})
        own = entry
        own["downstreams"] = [downstream]
        if change is None:
            own["upstreams"] = [field for field in own.get("upstreams", ()) if field != upstream]
            if not own["upstreams"]:
                entries.remove(own)
    if change is None:
        return
    if own is None:
        own = {"upstreamType": "FIELD_SET", "downstreamType": "FIELD", "downstreams": [downstream]}
        named = (("transformOperation", operation), ("query", query))
        own.update((name, text) for name, text in named if text != "NONE")
        entries.append(own)
    if upstream not in own.setdefault("upstreams", []):
        own["upstreams"].append(upstream)
    if isinstance(change, dict):
        own.update(change)
