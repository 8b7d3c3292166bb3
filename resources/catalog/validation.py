"""The checks that a DataHub server makes before it stores an aspect."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from resources.catalog.port import Json, Rejected
from resources.catalog.registry import ASPECTS, RELATIONSHIPS
from resources.catalog.shapes import Misshapen, check_urn, conform
from resources.catalog.urns import entity_type

Reader = Callable[[str, str], Json | None]  # the stored aspect of a URN, by its name

_VALUE_MEMBERS = {
    f"urn:li:dataType:datahub.{name}": "double" if name == "number" else "string"
    for name in ("string", "rich_text", "date", "urn", "number")
}


def rejection(urn: str, aspect: str, problem: object) -> Rejected:
    return Rejected("catalog_rejected", f"The catalog rejects {aspect} on {urn}: {problem}.")


def check_target(urn: str, aspect: str) -> None:
    try:
        check_urn(urn)
    except Misshapen as error:
        raise rejection(urn, aspect, f"the URN {error}") from None
    if aspect not in ASPECTS.get(entity_type(urn), ()):
        raise rejection(urn, aspect, f"a {entity_type(urn)} takes no such aspect")


def well_formed(urn: str, aspect: str, value: Any, *, trim: bool = False) -> Json:
    """The value in the API's form, after every check that needs no stored data."""
    try:
        conformed = conform(aspect, value, trim=trim)
        _check_relationships(aspect, conformed)
        _check_field_paths(aspect, conformed)
    except Misshapen as error:
        raise rejection(urn, aspect, error if error.path else f"it {error}") from None
    return conformed


def validated(urn: str, aspect: str, value: Any, read: Reader) -> Json:
    """The value as the server would store it."""
    conformed = well_formed(urn, aspect, value)
    try:
        if aspect == "structuredProperties":
            return _defined_properties(conformed, read)
        if aspect == "propertyDefinition":
            _check_definition(conformed, read(urn, aspect))
    except Misshapen as error:
        raise rejection(urn, aspect, error) from None
    return conformed


def _check_relationships(aspect: str, value: Json) -> None:
    for relationship in RELATIONSHIPS.get(aspect, ()):
        for target in relationship.urns(value):
            if entity_type(target) not in relationship.targets.split():
                allowed = relationship.targets.replace(" ", ", ")
                raise Misshapen(f"points at {target}, but /{relationship.path} takes {allowed}")
    if aspect == "assertionRunEvent" and entity_type(value["asserteeUrn"]) != "dataset":
        raise Misshapen(f"points at {value['asserteeUrn']}, but /asserteeUrn takes dataset")


def _check_field_paths(aspect: str, value: Json) -> None:
    key = {"schemaMetadata": "fields", "editableSchemaMetadata": "editableSchemaFieldInfo"}
    if aspect in key:
        for path, count in Counter(field["fieldPath"] for field in value[key[aspect]]).items():
            if count > 1:
                raise Misshapen(f"has the field path {path} twice")


def _defined_properties(value: Json, read: Reader) -> Json:
    """Values of undefined properties are dropped without a word, unless none would remain."""
    kept = []
    for assignment in value["properties"]:
        if definition := read(assignment["propertyUrn"], "propertyDefinition"):
            _check_values(assignment["propertyUrn"], assignment["values"], definition)
            kept.append(assignment)
    if value["properties"] and not kept:
        raise Misshapen("none of its properties is defined")
    return {**value, "properties": kept}


def _check_values(name: str, values: list[Json], definition: Json) -> None:
    if len(values) > 1 and definition.get("cardinality", "SINGLE") == "SINGLE":
        raise Misshapen(f"{name} takes a single value")
    allowed = _allowed(definition)
    for value in values:
        if _VALUE_MEMBERS[definition["valueType"]] not in value:
            raise Misshapen(f"{name} takes values of {definition['valueType']}")
        if allowed and value not in allowed:
            raise Misshapen(f"{name} does not allow {next(iter(value.values()))!r}")


def _check_definition(new: Json, old: Json | None) -> None:
    if " " in new["qualifiedName"]:
        raise Misshapen("a property's name takes no spaces")
    if new["valueType"] not in _VALUE_MEMBERS:
        raise Misshapen(f"{new['valueType']} is not a value type")
    if old is None:
        return
    if (new["valueType"], new["qualifiedName"]) != (old["valueType"], old["qualifiedName"]):
        raise Misshapen("a property's name and type cannot change")
    if old.get("cardinality") == "MULTIPLE" and new.get("cardinality") != "MULTIPLE":
        raise Misshapen("a property's cardinality cannot narrow")
    before, after = _allowed(old), _allowed(new)
    if after and (not before or any(value not in after for value in before)):
        raise Misshapen("a property's allowed values cannot narrow")


def _allowed(definition: Json) -> list[Json]:
    return [entry["value"] for entry in definition.get("allowedValues", ())]
