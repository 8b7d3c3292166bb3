"""Warehouse tables as catalog entities."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from remediation_defs.model.relation import Column, Relation
from resources.catalog.port import Json
from resources.catalog.urns import platform_urn

Described = dict[str, dict[str, Json]]  # URN -> aspect name -> value

# No clock in it, so that an unchanged project gives unchanged aspects.
AUDIT_STAMP = {"time": 0, "actor": "urn:li:corpuser:unknown"}

_TYPE_FAMILIES = (
    (r".*\]$|array|list", "Array"),
    (r"struct|record|json|variant|union", "Record"),
    (r"map", "Map"),
    (r"bool", "Boolean"),
    (r"date$", "Date"),
    (r"time|datetime|interval", "Time"),
    (r"u?(tiny|small|big|huge)?int|numeric|decimal|number|float|double|real", "Number"),
    (r"blob|bytea|binary|varbinary", "Bytes"),
    (r"enum", "Enum"),
    (r"n?(var)?char|text|string|uuid", "String"),
)


def describe_table(platform: str, relation: Relation) -> dict[str, Json]:
    return {
        "status": {"removed": False},
        "dataPlatformInstance": {"platform": platform_urn(platform)},
        "datasetProperties": {"name": relation.name, "qualifiedName": str(relation)},
    }


def describe_schema(
    platform: str, relation: Relation, columns: Sequence[Column], descriptions: Mapping[str, str]
) -> Json:
    """`descriptions` is keyed by lower-case column name."""
    fields = []
    for column in columns:
        field: Json = {
            "fieldPath": column.name,
            "nativeDataType": column.type,
            "type": {"type": {f"com.linkedin.schema.{_family(column.type)}Type": {}}},
        }
        if text := descriptions.get(column.name.lower()):
            field["description"] = text
        fields.append(field)
    return {
        "schemaName": str(relation),
        "platform": platform_urn(platform),
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": fields,
    }


@cache
def _family(native: str) -> str:
    name = native.lower()
    return next((family for pattern, family in _TYPE_FAMILIES if re.match(pattern, name)), "Null")
