"""The entity types and aspects of each release [entity-registry.yml].

Schemas and annotations come from DataHub's SDK. It is newer than every release here, so what
came later is taken out.
"""

from collections.abc import Iterator
from functools import cache
from urllib.parse import quote_plus

from avro.schema import ArraySchema, EnumSchema, RecordSchema, Schema, UnionSchema
from datahub.metadata.schema_classes import ASPECT_NAME_MAP, KEY_ASPECTS

from tests.support.datahub.gms.errors import IllegalArgument

Version = tuple[int, int]
_LATER = (1, 7)

# What each release added: entity types, and aspects of one type or of any (*).
_NEW_TYPES = {
    (1, 4): "dataHubFile document",
    (1, 6): "lifecycleStageType",
    _LATER: "agentSkill aiAgent api metric repository searchTemplate semanticModel service",
}
_NEW_ASPECTS = {
    (1, 3): {
        "mlModelGroup": "institutionalMemory",
        "schemaField": "globalTags glossaryTerms",
        "*": "assetSettings",
    },
    (1, 4): {"dataset": "assetSettings"},
    (1, 6): {
        "incident": "incidentExternalLinks incidentNotes",
        **dict.fromkeys(
            ("dataset", "dataJob", "dataFlow", "chart", "dashboard", "notebook", "container"),
            "documentation",
        ),
        **dict.fromkeys(
            ("mlModel", "mlModelGroup", "mlFeatureTable", "mlFeature"), "documentation"
        ),
    },
    _LATER: {
        "*": "dataProducts repositoryLineage upstreamMetrics",
        "application": "applicationLineage",
        "assertion": "assertionNote assertionRunSummary ownership",
        "dashboard": "access",
        "dataProduct": "deprecation",
        "dataset": "aliases semanticModelProperties storageFeatures usageFeatures",
        "document": "documentUsageStatistics semanticText",
        "domain": "deprecation",
        "glossaryNode": "applications domains globalTags",
        "glossaryTerm": "displayProperties globalTags versionProperties",
        "schemaField": "aiContext domains incidentsSummary ownership semanticFieldAnnotation",
        **dict.fromkeys(("mlFeature", "mlFeatureTable", "mlModel"), "incidentsSummary"),
    },
}
# [IncidentInfo.pdl, DataProductProperties.pdl, CustomAssertionInfo.pdl]
_LATER_TARGETS = {
    "IncidentOn": {"mlModel", "mlFeature", "mlFeatureTable"},
    "DataProductContains": {"application"},
}
LATER_FIELDS = {
    ("ApplicationProperties", "parentApplication"),
    ("CustomAssertionInfo", "fields"),
    ("DataProductProperties", "parentDataProduct"),
    ("FormActorAssignment", "ownershipTypes"),
}


class Registry:
    def __init__(self, version: Version) -> None:
        self.version = version
        absent = _words(names for since, names in _NEW_TYPES.items() if since > version)
        later = [added for since, added in _NEW_ASPECTS.items() if since > version]
        self.keys: dict[str, str] = {}
        self.aspects: dict[str, set[str]] = {}
        for kind, key in KEY_ASPECTS.items():
            name = key.ASPECT_NAME
            if kind not in absent:
                lacks = _words(added.get(on, "") for added in later for on in (kind, "*"))
                self.keys[kind] = name
                self.aspects[kind] = {name, *key.ASPECT_INFO["entityAspects"]} - lacks

    def entity(self, name: str) -> str:
        """Names match in any case [SnapshotEntityRegistry.java]."""
        if name in self.keys:
            return name
        for kind in self.keys:
            if kind.lower() == name.lower():
                return kind
        raise IllegalArgument(f"Failed to find entity with name {name} in EntityRegistry")

    def targets(self, relationship: dict) -> set[str]:
        later = _LATER_TARGETS.get(relationship["name"], set())
        return set(relationship.get("entityTypes", ())) & self.keys.keys() - later

    def key(self, urn: str) -> dict:
        """The key aspect that a URN spells out [EntityKeyUtils.java]."""
        kind, parts = split_urn(urn)
        fields = schema(self.keys[self.entity(kind)]).fields
        if len(parts) != len(fields):
            raise IllegalArgument(
                "Failed to convert urn to entity key: urns parts and key fields do not have same "
                f"length for {urn}"
            )
        for field, part in zip(fields, parts, strict=True):
            if isinstance(field.type, EnumSchema) and part not in field.type.symbols:
                raise IllegalArgument(f'Invalid urn: {urn}: "{part}" is not an enum symbol')
            if "Urn" in field.props:
                self.key(part)
        return {field.name: part for field, part in zip(fields, parts, strict=True)}

    def check_urn(self, urn: str) -> None:
        """For the entity that is written to [UrnValidationUtil.java]."""
        self.key(urn)
        if urn != urn.strip():
            raise IllegalArgument("cannot provide an URN with leading or trailing whitespace")
        encoded = quote_plus(urn, safe="*").replace("~", "%7E")
        if type_of(urn) != "schemaField" and len(encoded) > 512:
            raise IllegalArgument("cannot provide an URN longer than 512 bytes (when URL encoded)")
        if "\u241f" in urn:
            raise IllegalArgument("URN cannot contain \u241f character")


@cache
def split_urn(urn: str) -> tuple[str, tuple[str, ...]]:
    """The entity type and the parts of the key [Urn.java, TupleKey.java]."""
    pieces = urn.split(":", 3)
    if len(pieces) < 4 or pieces[0] != "urn" or not all(pieces):
        raise IllegalArgument(f"Invalid urn: {urn}")
    kind, key = pieces[2:]
    if not key.startswith("("):
        return kind, (key,)
    parts, depth = [""], 0
    for character in key[1:-1]:
        depth += {"(": 1, ")": -1}.get(character, 0)
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    if depth or not key.endswith(")") or not all(parts):
        raise IllegalArgument(f"Invalid urn: {urn}")
    return kind, tuple(parts)


def type_of(urn: str) -> str:
    return split_urn(urn)[0]


def schema(aspect: str) -> RecordSchema:
    return ASPECT_NAME_MAP[aspect].RECORD_SCHEMA


def is_timeseries(aspect: str) -> bool:
    return ASPECT_NAME_MAP[aspect].ASPECT_TYPE == "timeseries"


def annotated(aspect: str, value: dict, annotation: str) -> Iterator[tuple[str, dict, object]]:
    """Each value under an annotation such as `Relationship`, with its path and the annotation."""
    for path, details in annotations(aspect, annotation).items():
        for found in _at(value, path.split("/")[1:]):
            yield path, details, found


@cache
def annotations(aspect: str, annotation: str) -> dict[str, dict]:
    """An outer record's annotation overrides an inner one's [PropertyOverrideComparator.java]."""
    found: dict[str, dict] = {}

    def visit(node: Schema, path: str, inside: tuple[str, ...]) -> None:
        if isinstance(node, UnionSchema):
            for member in node.schemas:
                visit(member, path, inside)
        elif isinstance(node, ArraySchema):
            visit(node.items, f"{path}/*", inside)
        elif isinstance(node, RecordSchema) and node.name not in inside:
            for field in node.fields:
                if (node.name, field.name) in LATER_FIELDS:
                    continue
                given = field.props.get(annotation)
                if given is not None:
                    nested = any(key.startswith("/") for key in given)
                    for below, details in (given if nested else {"": given}).items():
                        found.setdefault(f"{path}/{field.name}{below}", details)
                visit(field.type, f"{path}/{field.name}", (*inside, node.name))

    visit(schema(aspect), "", ())
    return {path: details for path, details in found.items() if details is not None}


def _at(value: object, steps: list[str]) -> Iterator[object]:
    if not steps:
        yield from value if isinstance(value, list) else [value]
    elif steps[0] == "*" and isinstance(value, dict):
        # A map is indexed as "key=value" [SearchDocumentTransformer.java].
        yield from (f"{key}={item}" for key, item in value.items())
    elif steps[0] == "*":
        for item in value:
            yield from _at(item, steps[1:])
    elif isinstance(value, dict) and steps[0] in value:
        yield from _at(value[steps[0]], steps[1:])


def _words(texts) -> set[str]:
    return {word for text in texts for word in text.split()}
