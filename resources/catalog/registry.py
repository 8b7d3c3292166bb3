"""What a DataHub v1.6.0 server accepts, for the entities that ingestion and this product write.

The SDK's own tables describe a newer server, so they cannot stand in for these.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from resources.catalog.port import Json

_LABELS = "globalTags glossaryTerms domains"
_CURATED = "ownership institutionalMemory status structuredProperties subTypes"
_GOVERNED = f"{_CURATED} {_LABELS} forms testResults"
_ASSET = f"{_GOVERNED} applications dataPlatformInstance deprecation"
_BROWSED = f"{_ASSET} browsePaths browsePathsV2 documentation"
_MONITORED = f"{_BROWSED} container incidentsSummary"
_MEMBER = "forms globalTags origin roleMembership status structuredProperties subTypes testResults"

_ACCEPTED = {
    "application": f"{_GOVERNED} applicationProperties",
    "assertion": "assertionActions assertionInfo assertionRunEvent dataPlatformInstance"
    " globalTags status",
    "chart": f"{_MONITORED} chartInfo chartQuery chartUsageStatistics editableChartProperties"
    " embed inputFields",
    "container": f"{_BROWSED} access container containerProperties editableContainerProperties",
    "corpGroup": f"{_MEMBER} corpGroupEditableInfo corpGroupInfo ownership",
    "corpuser": f"{_MEMBER} corpUserCredentials corpUserEditableInfo corpUserInfo"
    " corpUserSettings corpUserStatus groupMembership nativeGroupMembership slackUserInfo",
    "dashboard": f"{_MONITORED} dashboardInfo dashboardUsageStatistics"
    " editableDashboardProperties embed inputFields",
    "dataContract": "dataContractProperties dataContractStatus status structuredProperties",
    "dataFlow": f"{_MONITORED} dataFlowInfo editableDataFlowProperties versionInfo",
    "dataJob": f"{_MONITORED} dataJobInfo dataJobInputOutput dataTransformLogic versionInfo"
    " datahubIngestionCheckpoint datahubIngestionRunSummary editableDataJobProperties",
    "dataPlatform": "dataPlatformInfo",
    "dataPlatformInstance": "dataPlatformInstanceProperties deprecation globalTags"
    " icebergWarehouseInfo institutionalMemory ownership status",
    "dataProcessInstance": "container dataPlatformInstance dataProcessInstanceInput"
    " dataProcessInstanceOutput dataProcessInstanceProperties dataProcessInstanceRelationships"
    " dataProcessInstanceRunEvent mlTrainingRunProperties status subTypes testResults",
    "dataProduct": f"{_GOVERNED} applications assetSettings dataProductProperties",
    "dataset": f"{_MONITORED} access assetSettings datasetDeprecation datasetProfile"
    " datasetProperties datasetUpstreamLineage datasetUsageStatistics editableDatasetProperties"
    " editableSchemaMetadata embed icebergCatalogInfo logicalParent operation partitionsSummary"
    " schemaMetadata siblings upstreamLineage versionProperties viewProperties",
    "document": f"{_CURATED} {_LABELS} browsePathsV2 dataPlatformInstance documentInfo"
    " documentSettings documentation semanticContent",
    "domain": "assetSettings displayProperties domainProperties forms institutionalMemory"
    " ownership structuredProperties testResults",
    "glossaryNode": f"{_CURATED} assetSettings displayProperties forms glossaryNodeInfo"
    " testResults",
    "glossaryTerm": f"{_CURATED} applications assetSettings browsePaths deprecation domains forms"
    " glossaryRelatedTerms glossaryTermInfo schemaMetadata testResults",
    "incident": "globalTags incidentExternalLinks incidentInfo incidentNotes",
    "mlFeature": f"{_BROWSED} editableMlFeatureProperties mlFeatureProperties",
    "mlFeatureTable": f"{_BROWSED} editableMlFeatureTableProperties mlFeatureTableProperties",
    "mlModel": f"{_BROWSED} container cost editableMlModelProperties intendedUse sourceCode"
    " mlModelCaveatsAndRecommendations mlModelEthicalConsiderations mlModelEvaluationData"
    " mlModelFactorPrompts mlModelMetrics mlModelProperties mlModelQuantitativeAnalyses"
    " mlModelTrainingData versionProperties",
    "mlModelDeployment": "container dataPlatformInstance deprecation globalTags"
    " mlModelDeploymentProperties ownership status testResults",
    "mlModelGroup": f"{_BROWSED} container editableMlModelGroupProperties mlModelGroupProperties",
    "mlPrimaryKey": f"{_ASSET} editableMlPrimaryKeyProperties mlPrimaryKeyProperties",
    "ownershipType": "ownershipTypeInfo status",
    "platformResource": "dataPlatformInstance platformResourceInfo status",
    "post": "postInfo subTypes",
    "query": "dataPlatformInstance queryProperties querySubjects queryUsageStatistics status"
    " subTypes",
    "schemaField": "businessAttributes deprecation documentation forms globalTags glossaryTerms"
    " logicalParent schemaFieldAliases schemafieldInfo status structuredProperties subTypes"
    " testResults",
    "structuredProperty": "institutionalMemory propertyDefinition status"
    " structuredPropertySettings",
    "tag": "deprecation ownership status tagProperties testResults",
    "versionSet": "versionSetProperties",
}


def key_aspect(entity_type: str) -> str:
    return "corpUserKey" if entity_type == "corpuser" else f"{entity_type}Key"


ASPECTS: Mapping[str, frozenset[str]] = {
    kind: frozenset({key_aspect(kind), *names.split()}) for kind, names in _ACCEPTED.items()
}

TIMESERIES = frozenset(
    {
        "assertionRunEvent",
        "chartUsageStatistics",
        "dashboardUsageStatistics",
        "dataProcessInstanceRunEvent",
        "datahubIngestionCheckpoint",
        "datahubIngestionRunSummary",
        "datasetProfile",
        "datasetUsageStatistics",
        "operation",
        "queryUsageStatistics",
    }
)


@dataclass(frozen=True)
class Relationship:
    """A place in an aspect that holds URNs. Each one there is an edge from the aspect's entity."""

    path: str  # `*` stands for every element of an array
    name: str
    targets: str  # entity types, separated by spaces

    def urns(self, value: Json) -> Iterator[str]:
        return values_at(value, self.path.split("/"))


def _both(plain: str, edges: str, name: str, targets: str) -> tuple[Relationship, ...]:
    """Many relationships have an older list of URNs and a newer list of edge records."""
    return (
        Relationship(f"{plain}/*", name, targets),
        Relationship(f"{edges}/*/destinationUrn", name, targets),
    )


_JOBS = (
    Relationship("trainingJobs/*", "TrainedBy", "dataJob dataProcessInstance"),
    Relationship("downstreamJobs/*", "UsedBy", "dataJob dataProcessInstance"),
)
_SOURCES = (Relationship("sources/*", "DerivedFrom", "dataset"),)
_RUN_PEERS = "dataset mlModel dataProcessInstance"
_DOCUMENTED = (
    "container dataset dataJob dataFlow dashboard chart application mlModel mlModelGroup"
    " mlPrimaryKey mlFeature mlFeatureTable dataProduct domain glossaryTerm glossaryNode tag"
    " structuredProperty"
)

RELATIONSHIPS: Mapping[str, tuple[Relationship, ...]] = {
    "applications": (Relationship("applications/*", "AssociatedWith", "application"),),
    "assertionInfo": (
        Relationship("customAssertion/entity", "Asserts", "dataset"),
        Relationship("customAssertion/field", "Asserts", "schemaField"),
        Relationship("datasetAssertion/dataset", "Asserts", "dataset"),
    ),
    "chartInfo": (
        Relationship("inputs/*/string", "Consumes", "dataset"),
        Relationship("inputEdges/*/destinationUrn", "Consumes", "dataset chart"),
    ),
    "container": (Relationship("container", "IsPartOf", "container"),),
    "dashboardInfo": (
        *_both("charts", "chartEdges", "Contains", "chart"),
        *_both("datasets", "datasetEdges", "Consumes", "dataset"),
        Relationship("dashboards/*/destinationUrn", "DashboardContainsDashboard", "dashboard"),
    ),
    "dataJobInputOutput": (
        *_both("inputDatasets", "inputDatasetEdges", "Consumes", "dataset"),
        *_both("outputDatasets", "outputDatasetEdges", "Produces", "dataset"),
        *_both("inputDatajobs", "inputDatajobEdges", "DownstreamOf", "dataJob"),
        Relationship("inputDatasetFields/*", "Consumes", "schemaField"),
        Relationship("outputDatasetFields/*", "Produces", "schemaField"),
    ),
    "dataProcessInstanceInput": (
        Relationship("inputs/*", "Consumes", "dataset mlModel"),
        Relationship("inputEdges/*/destinationUrn", "DataProcessInstanceConsumes", _RUN_PEERS),
    ),
    "dataProcessInstanceOutput": (
        Relationship("outputs/*", "Produces", "dataset mlModel"),
        Relationship("outputEdges/*/destinationUrn", "DataProcessInstanceProduces", _RUN_PEERS),
    ),
    "dataProcessInstanceRelationships": (
        Relationship("parentTemplate", "InstanceOf", "dataJob dataFlow dataset"),
    ),
    "documentInfo": (
        Relationship("relatedAssets/*/asset", "RelatedAsset", _DOCUMENTED),
        Relationship("relatedDocuments/*/document", "RelatedDocument", "document"),
        Relationship("parentDocument/document", "IsChildOf", "document"),
    ),
    "domains": (Relationship("domains/*", "AssociatedWith", "domain"),),
    "globalTags": (Relationship("tags/*/tag", "TaggedWith", "tag"),),
    "glossaryTerms": (Relationship("terms/*/urn", "TermedWith", "glossaryTerm"),),
    "incidentInfo": (
        Relationship(
            "entities/*", "IncidentOn", "dataset chart dashboard dataFlow dataJob schemaField"
        ),
    ),
    "inputFields": (Relationship("fields/*/schemaFieldUrn", "consumesField", "schemaField"),),
    "mlFeatureProperties": _SOURCES,
    "mlFeatureTableProperties": (
        Relationship("mlFeatures/*", "Contains", "mlFeature"),
        Relationship("mlPrimaryKeys/*", "KeyedBy", "mlPrimaryKey"),
    ),
    "mlModelGroupProperties": _JOBS,
    "mlModelProperties": (
        *_JOBS,
        Relationship("mlFeatures/*", "Consumes", "mlFeature"),
        Relationship("deployments/*", "DeployedTo", "mlModelDeployment"),
        Relationship("groups/*", "MemberOf", "mlModelGroup"),
    ),
    "mlPrimaryKeyProperties": _SOURCES,
    "ownership": (
        Relationship("owners/*/owner", "OwnedBy", "corpuser corpGroup"),
        Relationship("owners/*/typeUrn", "ownershipType", "ownershipType"),
    ),
    "propertyDefinition": (Relationship("entityTypes/*", "StructuredPropertyOf", "entityType"),),
    "siblings": (Relationship("siblings/*", "SiblingOf", "dataset"),),
    "upstreamLineage": (Relationship("upstreams/*/dataset", "DownstreamOf", "dataset"),),
}


def values_at(value: Any, path: list[str]) -> Iterator[Any]:
    """Everything found at a path, where `*` stands for every element of an array."""
    if not path:
        yield value
    elif path[0] == "*":
        for element in value if isinstance(value, list) else ():
            yield from values_at(element, path[1:])
    elif isinstance(value, dict) and value.get(path[0]) is not None:
        yield from values_at(value[path[0]], path[1:])
