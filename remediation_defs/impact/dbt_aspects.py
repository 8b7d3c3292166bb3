"""dbt projects as catalog entities, under the URNs that DataHub's own dbt source gives them.

The chain is DataHub's too: warehouse table -> dbt source -> dbt model -> warehouse table.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from remediation_defs.impact.table_aspects import AUDIT_STAMP, Described, describe_table
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.catalog.port import Json
from resources.catalog.urns import DBT, dataset_urn, encode, platform_urn, relation_urn
from resources.dbt.project import BUILT_TYPES, Node, Project

_EXPOSURE_TYPES = {"ml": "ML Model"}


@dataclass(frozen=True)
class _Dataset:
    project: Project
    node: Node
    urn: str
    table: str  # URN of its warehouse table; empty if nothing is built

    @property
    def is_source(self) -> bool:
        return self.node.resource_type == "source"


def describe_projects(projects: Sequence[Project], naming: CatalogSettings) -> Described:
    """Everything but schemas, which come from the warehouse."""
    by_project = [_datasets(project, naming) for project in projects]
    # Several nodes can share a relation. The one that builds it speaks for it, so a source that
    # is another project's model joins the two projects up.
    speakers: dict[str, _Dataset] = {}
    everything = [dataset for datasets in by_project for dataset in datasets.values()]
    for dataset in sorted(everything, key=lambda d: (d.is_source, d.node.unique_id)):
        speakers.setdefault(dataset.urn, dataset)

    described: Described = {}
    for dataset in speakers.values():
        described |= _describe_dataset(dataset)
    for project, datasets in zip(projects, by_project, strict=True):
        for dataset in datasets.values():
            parents = [speakers[datasets[p].urn] for p in dataset.node.parents if p in datasets]
            upstreams = [
                parent.urn if parent.is_source else parent.table or parent.urn
                for parent in parents
                if parent.urn != dataset.urn
            ]
            _add_upstreams(described[dataset.urn], upstreams, "TRANSFORMED")
        for node in project.nodes.values():
            if node.resource_type == "exposure":
                inputs = sorted({datasets[p].urn for p in node.parents if p in datasets})
                name = ".".join(filter(None, (naming.dbt_platform_instance, node.unique_id)))
                described[f"urn:li:dashboard:(dbt,{encode(name)})"] = _describe_exposure(
                    node, inputs
                )
    return described


def column_descriptions(
    projects: Sequence[Project], naming: CatalogSettings
) -> dict[str, dict[str, str]]:
    """What the YAML says of each column, by dbt URN and lower-case name."""
    found: dict[str, dict[str, str]] = {}
    for project in projects:
        for dataset in _datasets(project, naming).values():
            for name, column in dataset.node.columns.items():
                if text := column.get("description"):
                    found.setdefault(dataset.urn, {}).setdefault(name.strip('"').lower(), text)
    return found


def declared_owners(node: Node) -> tuple[str, ...]:
    """URNs of those that `meta.owner` names, or an exposure's own `owner`."""
    owner = _meta(node).get("owner")
    if node.resource_type == "exposure" and (named := node.details.get("owner")):
        owner = named.get("email") or str(named.get("name") or "").replace(" ", "_").lower()
    return tuple(sorted({_owner_urn(name) for name in _names(owner)}))


def _datasets(project: Project, naming: CatalogSettings) -> dict[str, _Dataset]:
    found = {}
    for unique_id, node in project.nodes.items():
        if node.resource_type == "semantic_model":
            urn = dataset_urn(DBT, unique_id.lower(), naming.env, naming.dbt_platform_instance)
            found[unique_id] = _Dataset(project, node, urn, "")
        elif node.relation and node.resource_type in (*BUILT_TYPES, "source"):
            urn = relation_urn(DBT, node.relation, naming)
            table = relation_urn(project.target.adapter, node.relation, naming)
            built = node.materialized != "ephemeral"
            found[unique_id] = _Dataset(project, node, urn, table if built else "")
    return found


def _describe_dataset(dataset: _Dataset) -> Described:
    node = dataset.node
    custom = _custom_properties(node) | {"node_type": node.resource_type}
    if node.resource_type in BUILT_TYPES:
        custom |= {"materialization": node.materialized, "language": node.language}
    aspects = _shared_aspects(node) | {
        "datasetProperties": {
            "name": node.relation.name if node.relation else node.name,
            "description": str(node.details.get("description") or ""),
            "customProperties": custom,
        },
        "subTypes": {"typeNames": [node.resource_type.replace("_", " ").title()]},
    }
    if not (dataset.table and node.relation):
        return {dataset.urn: aspects}
    table = describe_table(dataset.project.target.adapter, node.relation)
    aspects["siblings"] = {"siblings": [dataset.table], "primary": True}
    table["siblings"] = {"siblings": [dataset.urn], "primary": False}
    if dataset.is_source:
        _add_upstreams(aspects, [dataset.table], "COPY")
    else:
        _add_upstreams(table, [dataset.urn], "COPY")
    return {dataset.urn: aspects, dataset.table: table}


def _describe_exposure(node: Node, inputs: list[str]) -> dict[str, Json]:
    kind = str(node.details.get("type") or "dashboard")
    info: Json = {
        "title": node.name,
        "description": str(node.details.get("description") or ""),
        "customProperties": _custom_properties(node) | {"exposure_type": kind},
        "lastModified": {"created": AUDIT_STAMP, "lastModified": AUDIT_STAMP},
        "datasets": inputs,
    }
    if url := node.details.get("url"):
        info["externalUrl"] = str(url)
    return _shared_aspects(node) | {
        "dashboardInfo": info,
        "subTypes": {"typeNames": [_EXPOSURE_TYPES.get(kind, kind.title())]},
    }


def _shared_aspects(node: Node) -> dict[str, Json]:
    aspects: dict[str, Json] = {
        "status": {"removed": False},
        "dataPlatformInstance": {"platform": platform_urn(DBT)},
    }
    if owners := declared_owners(node):
        aspects["ownership"] = {
            "owners": [{"owner": urn, "type": "DATAOWNER"} for urn in owners],
            "lastModified": AUDIT_STAMP,
        }
    if tags := sorted(set(_names(node.details.get("tags")))):
        aspects["globalTags"] = {"tags": [{"tag": f"urn:li:tag:dbt:{encode(t)}"} for t in tags]}
    return aspects


def _add_upstreams(aspects: dict[str, Json], urns: Iterable[str], kind: str) -> None:
    for urn in sorted(set(urns)):
        upstreams = aspects.setdefault("upstreamLineage", {"upstreams": []})["upstreams"]
        if all(upstream["dataset"] != urn for upstream in upstreams):
            upstreams.append({"dataset": urn, "type": kind, "auditStamp": AUDIT_STAMP})


def _custom_properties(node: Node) -> dict[str, str]:
    own = {
        "dbt_unique_id": node.unique_id,
        "dbt_package_name": node.package,
        "dbt_file_path": node.path,
    }
    return {str(key): str(value) for key, value in {**_meta(node), **own}.items()}


def _meta(node: Node) -> Mapping[str, Any]:
    return {**(node.config.get("meta") or {}), **(node.details.get("meta") or {})}


def _names(value: object) -> list[str]:
    """`meta` is free-form: an owner may be a name, a list, or a mapping with an email."""
    if isinstance(value, Mapping):
        return _names(value.get("email") or value.get("name"))
    if isinstance(value, list | tuple):
        return [name for item in value for name in _names(item)]
    return [value.strip()] if isinstance(value, str) and value.strip() else []


def _owner_urn(name: str) -> str:
    for prefix in ("urn:li:corpuser:", "urn:li:corpGroup:"):
        if name.startswith(prefix):
            return prefix + encode(name.removeprefix(prefix))
    return f"urn:li:corpuser:{encode(name)}"
