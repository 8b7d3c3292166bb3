"""Reading one entity's aspects, without what we wrote there ourselves."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from remediation_defs.impact.lineage import Field
from resources.catalog.own_names import PROPOSED, WARNING, application_urn, tag_urn
from resources.catalog.port import Aspect, Catalog, Json
from resources.catalog.registry import values_at
from resources.catalog.urns import entity_type, field_key, key_parts, short_name, simple_path

# By entity type: the aspect that ingestion fills, and the one that people edit.
_PROPERTIES = {
    "chart": ("chartInfo", "editableChartProperties"),
    "container": ("containerProperties", "editableContainerProperties"),
    "dashboard": ("dashboardInfo", "editableDashboardProperties"),
    "dataFlow": ("dataFlowInfo", "editableDataFlowProperties"),
    "dataJob": ("dataJobInfo", "editableDataJobProperties"),
    "dataProcessInstance": ("dataProcessInstanceProperties", ""),
    "dataset": ("datasetProperties", "editableDatasetProperties"),
    "mlFeature": ("mlFeatureProperties", "editableMlFeatureProperties"),
    "mlFeatureTable": ("mlFeatureTableProperties", "editableMlFeatureTableProperties"),
    "mlModel": ("mlModelProperties", "editableMlModelProperties"),
    "mlModelDeployment": ("mlModelDeploymentProperties", ""),
    "mlModelGroup": ("mlModelGroupProperties", "editableMlModelGroupProperties"),
    "mlPrimaryKey": ("mlPrimaryKeyProperties", "editableMlPrimaryKeyProperties"),
}
_INGESTED = (
    *(ingested for ingested, _ in _PROPERTIES.values()),
    *("dataJobInputOutput", "inputFields", "schemaMetadata", "status", "upstreamLineage"),
)
ASPECTS = (
    *_INGESTED,
    *(edited for _, edited in _PROPERTIES.values() if edited),
    *("domains", "editableSchemaMetadata", "globalTags", "glossaryTerms", "ownership", "siblings"),
)

_EXPOSURE = re.compile(r"urn:li:dashboard:\(dbt,(?:.*\.)?(exposure\.[^.]+\.[^.]+)\)")


@dataclass(frozen=True)
class Use:
    """A column of one entity that another reads. Paths are simple ones."""

    source: str
    source_column: str
    reader: str
    column: str = ""


@dataclass(frozen=True)
class Facts:
    urn: str
    aspects: Mapping[str, Aspect]
    namespace: str

    @property
    def stored(self) -> bool:
        """Whether anybody has described it. A mark of ours on a mere reference does not count."""
        return any(name in self.aspects for name in _INGESTED)

    @property
    def removed(self) -> bool:
        return any(self._at("status/removed"))

    @property
    def has_schema(self) -> bool:
        return "schemaMetadata" in self.aspects

    @property
    def siblings(self) -> list[str]:
        return self._at("siblings/siblings/*")

    @property
    def upstreams(self) -> list[str]:
        return self._at("upstreamLineage/upstreams/*/dataset")

    @property
    def unique_id(self) -> str:
        stated = self._properties.get("customProperties", {}).get("dbt_unique_id", "")
        exposure = _EXPOSURE.fullmatch(self.urn)
        return str(stated or (exposure[1] if exposure else ""))

    @property
    def name(self) -> str:
        if entity_type(self.urn) in ("dataset", "dataJob"):
            return short_name(self.urn)  # their own names leave out the schema or the flow
        properties = self._properties
        return str(properties.get("title") or properties.get("name") or short_name(self.urn))

    @property
    def description(self) -> str:
        edited = _PROPERTIES.get(entity_type(self.urn), ("", ""))[1]
        lines = "".join(self._at(f"{edited}/description")).split("\n")
        text = "\n".join(line for line in lines if not line.startswith(WARNING)).strip()
        if text and not text.endswith(PROPOSED):
            return text
        return str(self._properties.get("description") or "").strip()

    @property
    def owners(self) -> set[str]:
        ours = application_urn(self.namespace)
        owners = self._at("ownership/owners/*")
        return {o["owner"] for o in owners if (o.get("source") or {}).get("url") != ours}

    @property
    def labels(self) -> set[str]:
        return self._labels(self._values) | set(self._at("domains/domains/*"))

    @property
    def production(self) -> bool:
        kind = entity_type(self.urn)
        if kind == "mlModelDeployment":
            return self._properties.get("status") == "IN_SERVICE"
        return kind == "mlModel" and key_parts(self.urn)[-1] == "PROD"

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        edited: dict[str, set[str]] = {}
        for entry in self._at("editableSchemaMetadata/editableSchemaFieldInfo/*"):
            edited.setdefault(simple_path(entry["fieldPath"]), set()).update(self._labels(entry))
        return tuple(
            Field(
                name=(name := simple_path(field["fieldPath"])),
                path=field["fieldPath"],
                type=field.get("nativeDataType", ""),
                labels=tuple(sorted(self._labels(field) | edited.get(name, set()))),
            )
            for field in self._at("schemaMetadata/fields/*")
        )

    @cached_property
    def uses(self) -> tuple[Use, ...]:
        """From the aspects themselves: DataHub's graph index stops at an incomplete entry."""
        return tuple(self._uses())

    def _uses(self) -> Iterator[Use]:
        for aspect in ("upstreamLineage", "dataJobInputOutput"):
            for entry in self._at(f"{aspect}/fineGrainedLineages/*"):
                targets = list(_columns(entry.get("downstreams") or ()))
                for source in _columns(entry.get("upstreams") or ()):
                    if all(reader != self.urn for reader, _ in targets):
                        yield Use(*source, self.urn)
                    yield from (Use(*source, *target) for target in targets)
        for source in _columns(self._at("dataJobInputOutput/inputDatasetFields/*")):
            yield Use(*source, self.urn)
        for entry in self._at("inputFields/fields/*"):
            own = simple_path((entry.get("schemaField") or {}).get("fieldPath", ""))
            yield from (
                Use(*source, self.urn, own) for source in _columns([entry["schemaFieldUrn"]])
            )

    @cached_property
    def _values(self) -> Json:
        return {name: aspect.value for name, aspect in self.aspects.items()}

    @property
    def _properties(self) -> Json:
        found: Json = self._values.get(_PROPERTIES.get(entity_type(self.urn), ("",))[0], {})
        return found

    def _at(self, path: str) -> list[Any]:
        return list(values_at(self._values, path.split("/")))

    def _labels(self, holder: Json) -> set[str]:
        tags = values_at(holder, ["globalTags", "tags", "*", "tag"])
        terms = values_at(holder, ["glossaryTerms", "terms", "*", "urn"])
        return {*(t for t in tags if not t.startswith(tag_urn(self.namespace, ""))), *terms}


def read_facts(
    catalog: Catalog, urns: Collection[str], namespace: str, aspects: Collection[str] = ASPECTS
) -> dict[str, Facts]:
    """For each of the URNs, even one of which the catalog holds nothing."""
    found = catalog.get(urns, aspects) if urns else {}
    return {urn: Facts(urn, found.get(urn, {}), namespace) for urn in urns}


def _columns(urns: Any) -> Iterator[tuple[str, str]]:
    for urn in urns:
        if key := field_key(urn):
            yield key[0], simple_path(key[1])
