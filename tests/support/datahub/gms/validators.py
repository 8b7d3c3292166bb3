"""The rules that the server applies to an aspect beyond its schema. Each yields its complaints."""

from collections.abc import Callable, Iterator

from tests.support.datahub.gms.registry import Registry, annotated, type_of

Read = Callable[[str, str], dict | None]

# Made when the server first starts [bootstrap_mcps/data-types.yaml, IngestEntityTypesStep.java].
_DATA_TYPES = {
    f"urn:li:dataType:datahub.{name}": member
    for name, member in {
        **dict.fromkeys(("string", "rich_text", "urn", "date"), "string"),
        "number": "double",
    }.items()
}


def complaints(registry: Registry, urn: str, aspect: str, value: dict, read: Read) -> list[str]:
    found = list(_references(aspect, value))
    if aspect == "schemaMetadata":
        found += _field_paths("SchemaMetadata", value["fields"])
    elif aspect == "editableSchemaMetadata":
        found += _field_paths("EditableSchemaMetadata", value["editableSchemaFieldInfo"])
    elif aspect == "propertyDefinition":
        found += _definition(registry, urn, value, read)
    elif aspect == "structuredProperties":
        for assignment in value["properties"]:
            found += _assignment(assignment, read)
    return found


def defined_only(registry: Registry, value: dict, read: Read) -> dict:
    """From v1.6, values with no definition are dropped if others remain [application.yaml]."""
    kept = [p for p in value["properties"] if read(p["propertyUrn"], "propertyDefinition")]
    return {**value, "properties": kept} if kept and registry.version >= (1, 6) else value


def _references(aspect: str, value: dict) -> Iterator[str]:
    """[UrnAnnotationValidator.java]"""
    for path, rule, urn in annotated(aspect, value, "UrnValidation"):
        if rule.get("entityTypes") and type_of(urn) not in rule["entityTypes"]:
            yield (
                f"Invalid entity type urn validation failure (Required: {rule['entityTypes']}). "
                f"Path: {path} Urn: {urn}"
            )


def _field_paths(record: str, fields: list[dict]) -> Iterator[str]:
    """[FieldPathValidator.java]"""
    paths = [field["fieldPath"] for field in fields]
    if not all(paths):
        yield "SchemaMetadata aspect has empty field path."
    if len(set(paths)) != len(paths):
        yield (
            f"Cannot perform UPSERT action on proposal. {record} aspect has duplicated field paths"
        )


def _definition(registry: Registry, urn: str, new: dict, read: Read) -> Iterator[str]:
    """[PropertyDefinitionValidator.java, StructuredPropertyDefinition.pdl]"""
    old = read(urn, "propertyDefinition")
    existing = {*_DATA_TYPES, *(f"urn:li:entityType:datahub.{kind}" for kind in registry.keys)}
    for named in (new["valueType"], *new["entityTypes"]):
        if named not in existing:
            yield f"Urn validation failure. Urn does not exist. Urn: {named}"
    if " " in urn:
        yield "Urn ID cannot have spaces"
    if " " in new["qualifiedName"]:
        yield "Qualified names cannot have spaces"
    if (read(urn, "status") or {}).get("removed"):
        yield "Cannot mutate a soft deleted Structured Property Definition"
    if old is None:
        return
    if new["qualifiedName"] != old["qualifiedName"]:
        yield "Cannot change the fully qualified name of a Structured Property"
    if new.get("version", "") > old.get("version", ""):
        return
    if new["valueType"] != old["valueType"]:
        yield "Value type cannot be changed as this is a backwards incompatible change"
    if old.get("cardinality") == "MULTIPLE" and new.get("cardinality", "SINGLE") == "SINGLE":
        yield "Property definition cardinality cannot be changed from MULTI to SINGLE"
    if "allowedValues" in new and (
        "allowedValues" not in old or any(v not in _allowed(new) for v in _allowed(old))
    ):
        yield "Cannot restrict values that were previously allowed"


def _assignment(assignment: dict, read: Read) -> Iterator[str]:
    """[StructuredPropertiesValidator.java]"""
    urn, values = assignment["propertyUrn"], assignment["values"]
    definition = read(urn, "propertyDefinition")
    if definition is None:
        yield f"Unexpected null value found for {urn} Structured Property Definition."
        return
    if (read(urn, "status") or {}).get("removed"):
        yield "Cannot apply a soft deleted Structured Property value"
    if len(values) > 1 and definition.get("cardinality", "SINGLE") == "SINGLE":
        yield f"Property: {urn} has cardinality 1, but multiple values were assigned: {values}"
    member = _DATA_TYPES[definition["valueType"]]
    for value in values:
        if member not in value:
            yield f"Property: {urn}, value: {value} should be a {member}"
        elif "allowedValues" in definition and value not in _allowed(definition):
            yield f"Property: {urn}, value: {value} should be one of {_allowed(definition)}"


def _allowed(definition: dict) -> list[dict]:
    return [each["value"] for each in definition["allowedValues"]]
