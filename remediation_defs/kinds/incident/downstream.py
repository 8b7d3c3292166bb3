"""What lies downstream of bad data, by the catalog and the dbt projects, and how each stores it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from remediation_defs.impact.code_graph import code_graph
from remediation_defs.impact.lineage import Asset, Lineage
from remediation_defs.impact.ordering import upstreams_first
from resources.catalog.port import Aspect
from resources.catalog.urns import DBT, entity_type, relation_urn
from resources.dbt.project import BUILT_TYPES, Node, Project
from resources.services import Services

_READS_ITSELF = re.compile(r"(?<!delete )\b(from|join)\s+\{\{-?\s*this\s*-?\}\}", re.IGNORECASE)


class Storage(Enum):
    """How an asset keeps rows, which decides what gets bad ones out of it."""

    NO_TABLE = auto()  # a job, a run, a dashboard, an ML model
    VIEW = auto()
    EPHEMERAL = auto()
    TABLE = auto()  # every run replaces all of it
    SEED = auto()
    INCREMENTAL = auto()
    MICROBATCH = auto()
    MATERIALIZED_VIEW = auto()
    CUSTOM = auto()  # a materialization that a project or an adapter defines
    READS_ITSELF = auto()
    SNAPSHOT = auto()
    UNKNOWN = auto()  # a table that something other than dbt writes


_MATERIALIZATIONS = {
    "view": Storage.VIEW,
    "ephemeral": Storage.EPHEMERAL,
    "table": Storage.TABLE,
    "external": Storage.TABLE,
    "seed": Storage.SEED,
    "incremental": Storage.INCREMENTAL,
    "materialized_view": Storage.MATERIALIZED_VIEW,
    "dynamic_table": Storage.MATERIALIZED_VIEW,
    "snapshot": Storage.SNAPSHOT,
}


@dataclass(frozen=True)
class Builder:
    project: Project
    node: Node


@dataclass(frozen=True)
class Reached:
    """One asset or dbt node that the bad data reaches."""

    id: str
    name: str
    storage: Storage
    upstreams: tuple[str, ...]  # IDs
    is_root: bool = False
    urns: tuple[str, ...] = ()  # none if only a dbt project shows it
    builder: Builder | None = None


def downstream(services: Services, lineage: Lineage, projects: Sequence[Project]) -> list[Reached]:
    """Upstreams first, with the roots. It includes dbt nodes that the catalog does not have yet."""
    assets = {asset.id: asset for asset in lineage.assets}
    matched = list(_matches(services, lineage.assets, projects))
    builders = {id_: each for id_, each in matched if each.node.resource_type in BUILT_TYPES}
    ids = {each.node.unique_id: id_ for id_, each in matched}
    reads = {id_: set(asset.upstreams) for id_, asset in assets.items()}
    nodes = {key: Builder(p, node) for p in projects for key, node in p.nodes.items()}
    relations = [each.node.relation for _, each in matched if each.node.relation]
    for node in code_graph(relations, projects).nodes:
        if node.relation:
            id_ = ids.get(node.unique_id, node.unique_id)
            reads.setdefault(id_, set()).update(ids.get(each, each) for each in node.parents)
            if node.kind in BUILT_TYPES:
                builders.setdefault(id_, nodes[node.unique_id])
    unbuilt = [urn for id_, asset in assets.items() if id_ not in builders for urn in asset.urns]
    tables = [urn for urn in unbuilt if entity_type(urn) == "dataset"]
    stored = services.catalog.get(tables, ["datasetProperties", "subTypes", "viewProperties"])
    roots, found = {root.id for root in lineage.roots}, []
    for id_ in upstreams_first(reads, reads):
        asset, builder = assets.get(id_), builders.get(id_)
        if builder:
            storage = _storage_of_node(builder.node)
        else:
            # A source that only the code shows is another name for the table that it reads.
            storage = _storage_in_catalog(asset, stored) if asset else Storage.VIEW
        name = asset.name if asset else nodes[id_].node.name
        upstreams = tuple(sorted((reads[id_] & reads.keys()) - {id_}))
        urns = asset.urns if asset else ()
        found.append(Reached(id_, name, storage, upstreams, id_ in roots, urns, builder))
    return found


def _matches(
    services: Services, assets: Sequence[Asset], projects: Sequence[Project]
) -> Iterator[tuple[str, Builder]]:
    """Asset IDs with their dbt nodes: by table, then by unique ID, as for another target."""
    by_urn = {urn.lower(): asset.id for asset in assets for urn in asset.urns}
    by_unique_id = {unique_id: asset.id for asset in assets for unique_id in asset.unique_ids}
    by_table, by_name = [], []
    for project in projects:
        for node in project.nodes.values():
            if not node.relation or node.resource_type not in (*BUILT_TYPES, "source"):
                continue
            urns = (
                relation_urn(platform, node.relation, services.settings.catalog).lower()
                for platform in (DBT, project.target.adapter)
            )
            if id_ := next(filter(None, map(by_urn.get, urns)), None):
                by_table.append((id_, Builder(project, node)))
            elif node.unique_id in by_unique_id:
                by_name.append((by_unique_id[node.unique_id], Builder(project, node)))
    yield from by_table
    claimed = {(id_, each.node.unique_id) for id_, each in by_table}
    yield from (pair for pair in by_name if (pair[0], pair[1].node.unique_id) not in claimed)


def _storage_of_node(node: Node) -> Storage:
    storage = _MATERIALIZATIONS.get(node.materialized, Storage.CUSTOM)
    if storage is Storage.TABLE and _READS_ITSELF.search(node.code):
        return Storage.READS_ITSELF
    if storage is Storage.INCREMENTAL and node.config.get("incremental_strategy") == "microbatch":
        return Storage.MICROBATCH if node.config.get("begin") else storage
    return storage


def _storage_in_catalog(asset: Asset, stored: Mapping[str, Mapping[str, Aspect]]) -> Storage:
    if asset.kind == "semantic_model" or all(entity_type(urn) != "dataset" for urn in asset.urns):
        return Storage.NO_TABLE
    described = [{n: a.value for n, a in stored.get(urn, {}).items()} for urn in asset.urns]
    for aspects in described:
        custom = aspects.get("datasetProperties", {}).get("customProperties") or {}
        if asset.kind in BUILT_TYPES and custom.get("materialization"):
            return _MATERIALIZATIONS.get(custom["materialization"], Storage.CUSTOM)
    for aspects in described:
        is_view = "view" in map(str.lower, aspects.get("subTypes", {}).get("typeNames") or ())
        if is_view and aspects.get("viewProperties", {}).get("materialized") is False:
            return Storage.VIEW
    return Storage.UNKNOWN
