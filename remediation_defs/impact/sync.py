"""Fill the embedded catalog from the dbt projects and their warehouses."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from remediation_defs.impact.aspect_merge import merge_aspect
from remediation_defs.impact.baseline import columns_in, start_baseline
from remediation_defs.impact.bound_models import record_bound
from remediation_defs.impact.column_aspects import add_column_lineage
from remediation_defs.impact.column_lineage import Definition, project_definitions, view_definitions
from remediation_defs.impact.dbt_aspects import column_descriptions, describe_projects
from remediation_defs.impact.gaps import listed
from remediation_defs.impact.table_aspects import Described, describe_schema, describe_table
from remediation_defs.model.errors import BadInput
from remediation_defs.model.settings.catalog import CatalogSettings
from remediation_defs.model.wording import counted
from resources.catalog.choice import datahub_url
from resources.catalog.port import Conflict, Json, Proposal
from resources.catalog.urns import DBT, relation_urn
from resources.dbt.artifacts import CompiledProject
from resources.dbt.offline import OfflineDbt
from resources.dbt.project import Project
from resources.dbt.reader import open_projects
from resources.engines.interface import Tables
from resources.engines.registry import open_warehouse
from resources.services import Services

# Held from reading a warehouse to writing what it showed, so older columns never replace newer.
SYNC_LEASE = "the catalog"

_NAMESPACE = "catalog_sync"  # by URN: what the last sync described, without the schema
_SCHEMA = "schemaMetadata"
_REMOVED = {"status": {"removed": True}}
_DBT_LEFTOVERS = ("__dbt_tmp", "__dbt_backup")
_ATTEMPTS = 3


@dataclass(frozen=True)
class Synced:
    projects: int
    entities: int = 0
    changed: int = 0  # entities that were written to
    removed: int = 0
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        summary = f"Read {counted(self.projects, 'dbt project')}"
        if self.entities or self.removed:
            summary += f": {self.entities} catalog entities, {self.changed} new or changed"
            summary += f", {self.removed} removed" if self.removed else ""
        return " ".join((f"{summary}.", *self.notes))


def sync_catalog(services: Services) -> Synced:
    """Write nothing unless every project parses and no warehouse is locked."""
    with closing(OfflineDbt(services)) as dbt:
        return _sync(services, open_projects(services, dbt=dbt), dbt)


def _sync(services: Services, projects: Sequence[Project], dbt: OfflineDbt) -> Synced:
    if datahub_url(services.settings):
        note = "The catalog is DataHub, which its own ingestion fills: nothing was written to it."
        return Synced(len(projects), notes=(note,))
    naming = services.settings.catalog
    described = describe_projects(projects, naming)
    descriptions = column_descriptions(projects, naming)
    with services.ledger.leases.hold(SYNC_LEASE, waiting=services.progress):
        tables, views, notes = _read_warehouses(services, projects)
        for adapter, found in tables.items():
            _add_tables(described, naming, adapter, found, descriptions)
        unbound = _add_columns(services, described, projects, dbt, tables, views)
        before: Described = services.ledger.values.list(_NAMESPACE)
        # A warehouse that could not be read says nothing about the tables it had.
        gone = [
            urn
            for urn, aspects in before.items()
            if urn not in described
            and not aspects["status"]["removed"]
            and not (notes and "qualifiedName" in aspects.get("datasetProperties", ()))
        ]
        services.progress("Writing the catalog")
        changed = _store(services, before, described)
        _store(services, before, {urn: before[urn] | _REMOVED for urn in gone})
        record_bound(services.ledger, projects, (each.node for each in unbound if each.node))
    if unbound:
        names = listed(each.node.name if each.node else each.relation.name for each in unbound)
        notes += (f"Column lineage is missing where SQL could not be rendered or bound: {names}.",)
    return Synced(len(projects), len(described), changed, len(gone), notes)


def sync_tables(services: Services, adapter: str, tables: Tables) -> None:
    """Bring only the columns up to date, which needs no dbt project. Hold SYNC_LEASE."""
    naming = services.settings.catalog
    urns = [relation_urn(each, table, naming) for table in tables for each in (adapter, DBT)]
    before: Described = services.ledger.values.get(_NAMESPACE, urns)
    described = {urn: dict(old) for urn, old in before.items() if not old["status"]["removed"]}
    _add_tables(described, naming, adapter, tables, {})
    _store(services, before, described)


def _read_warehouses(
    services: Services, projects: Sequence[Project]
) -> tuple[dict[str, Tables], list[Definition], tuple[str, ...]]:
    """The tables by adapter, the views, and a note for each warehouse that is not there to read."""
    tables: dict[str, Tables] = {}
    views: list[Definition] = []
    notes = []
    for project in projects:
        target = project.target
        if isinstance(project, CompiledProject):
            tables.setdefault(target.adapter, {}).update(project.tables)
            continue
        services.progress(f"Reading the columns in {target.database}")
        warehouse = open_warehouse([target], services.settings.sandbox)
        try:
            found = warehouse.tables()
            views += view_definitions(warehouse, target, found)
        except BadInput as error:
            if error.code != "warehouse_missing":
                raise
            notes.append(f"{error.message} Its columns are added once it is built.")
            found = warehouse.tables(missing_ok=True)
        tables.setdefault(target.adapter, {}).update(found)
    return tables, views, tuple(dict.fromkeys(notes))


def _add_columns(
    services: Services,
    described: Described,
    projects: Sequence[Project],
    dbt: OfflineDbt,
    tables: Mapping[str, Tables],
    views: Sequence[Definition],
) -> list[Definition]:
    """Add column lineage, and return the definitions that it could not be found for."""
    unbound = []
    for adapter, found in tables.items():
        services.progress("Tracing columns")
        own = [project for project in projects if project.target.adapter == adapter]
        # The last project first, since its worker may still be running.
        models = [each for p in reversed(own) for each in project_definitions(p, dbt, found)]
        # A view that dbt builds is defined by its model.
        built = {model.relation.folded for model in models}
        others = [
            view
            for view in views
            if view.target.adapter == adapter
            and view.relation.folded not in built
            and not view.relation.name.endswith(_DBT_LEFTOVERS)
        ]
        naming = services.settings.catalog
        unbound += add_column_lineage(described, naming, own, [*others, *models], found)
    return unbound


def _add_tables(
    described: Described,
    naming: CatalogSettings,
    adapter: str,
    tables: Tables,
    descriptions: Mapping[str, Mapping[str, str]],
) -> None:
    # Names that differ only in case share a URN. The lower-case one sorts last, and wins.
    for relation, columns in sorted(tables.items()):
        if relation.name.endswith(_DBT_LEFTOVERS):
            continue
        urn, node = relation_urn(adapter, relation, naming), relation_urn(DBT, relation, naming)
        table = described.setdefault(urn, describe_table(adapter, relation))
        table[_SCHEMA] = describe_schema(adapter, relation, columns, {})
        if node in table.get("siblings", {}).get("siblings", ()) and node in described:
            texts = descriptions.get(node, {})
            described[node][_SCHEMA] = describe_schema(DBT, relation, columns, texts)


def _store(services: Services, before: Described, described: Described) -> int:
    """Merge into the catalog, and return how many entities that changed."""
    schemas = {urn: columns_in(new[_SCHEMA]) for urn, new in described.items() if _SCHEMA in new}
    start_baseline(services.ledger, schemas)
    for attempt in range(1, _ATTEMPTS + 1):
        proposals = _differences(services, before, described)
        try:
            services.catalog.emit(proposals)
            break
        except Conflict:  # a write-back or a load came in between
            if attempt == _ATTEMPTS:
                raise
    records = {urn: _without_schema(aspects) for urn, aspects in described.items()}
    services.ledger.values.put(
        _NAMESPACE, {urn: record for urn, record in records.items() if record != before.get(urn)}
    )
    return len({proposal.urn for proposal in proposals})


def _differences(services: Services, before: Described, described: Described) -> list[Proposal]:
    names = {name for urn, new in described.items() for name in {**before.get(urn, {}), **new}}
    entities = services.catalog.get(described, names)
    proposals = []
    for urn, new in described.items():
        old = before.get(urn, {})
        for name in {**old, **new}:
            stored = entities.get(urn, {}).get(name)
            if stored is None:
                if name in new:
                    proposals.append(Proposal(urn, name, new[name], if_version=-1))
                continue
            merged = merge_aspect(name, stored.value, old.get(name, {}), new.get(name, {}))
            if merged != stored.value:
                proposals.append(Proposal(urn, name, merged, if_version=stored.version))
    # Siblings first: the catalog pairs datasets itself when it sees the lineage between them.
    return sorted(proposals, key=lambda proposal: proposal.aspect != "siblings")


def _without_schema(aspects: Mapping[str, Json]) -> dict[str, Json]:
    return {name: value for name, value in aspects.items() if name != _SCHEMA}
