"""The entities that our marks refer to. Write these first."""

from remediation_defs.delivery.catalog.writes import ASSET_TYPES, Write, unless_present
from resources.catalog.own_names import application_urn, property_urn

# Every kind shares these, so that one search finds all that a migration touched.
PROPERTIES = {
    "migration_id": ("Migration", "The latest migration to touch this asset."),
    "state": ("Migration state", "How far that migration has come."),
    "owner": ("Migration owner", "Who answers for this asset in that migration."),
    "evidence": ("Migration evidence", "The verdict on this asset, and what supports it."),
    "decision": ("Migration decision", "What was approved, and by whom."),
}


def define_properties(namespace: str) -> list[Write]:
    entity_types = [f"urn:li:entityType:datahub.{name}" for name in ASSET_TYPES]
    return [
        unless_present(
            property_urn(namespace, name),
            "propertyDefinition",
            {
                "qualifiedName": f"{namespace}.{name}",
                "displayName": title,
                "description": description,
                "valueType": "urn:li:dataType:datahub.string",
                "cardinality": "SINGLE",
                "entityTypes": entity_types,
            },
        )
        for name, (title, description) in PROPERTIES.items()
    ]


def define_tag(tag: str, description: str) -> Write:
    name = tag.removeprefix("urn:li:tag:")
    return unless_present(tag, "tagProperties", {"name": name, "description": description})


def define_application(namespace: str) -> Write:
    value = {
        "name": "Remediation Graph",
        "description": "Plans, proves and delivers repairs. Its documents record each migration.",
    }
    return unless_present(application_urn(namespace), "applicationProperties", value)
