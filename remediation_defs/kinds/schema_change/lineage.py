"""A schema change's use of the catalog: who reads the relation, and whether that still holds."""

from collections.abc import Mapping, Sequence

from remediation_defs.consumers.catalog.source import CatalogSource
from remediation_defs.impact.code_graph import code_graph
from remediation_defs.impact.gaps import gap_notes
from remediation_defs.impact.lineage import Asset
from remediation_defs.impact.merged_lineage import MergedLineage, Subject, merge_lineage
from remediation_defs.kinds.schema_change.lineage_changes import unpredicted_changes
from remediation_defs.model.plan import Plan
from remediation_defs.model.relation import Relation
from remediation_defs.model.stages import Impact
from remediation_defs.model.values import digest_of
from resources.catalog.choice import datahub_url
from resources.dbt.project import Project
from resources.services import Services

_KEY = "lineage"


def read_lineage(
    services: Services, subjects: Mapping[Relation, tuple[str, ...]], projects: Sequence[Project]
) -> Impact:
    """`subjects` are the changed relations, with their changed columns."""
    found = merge_lineage(
        services.catalog,
        services.settings,
        [Subject(relation=relation, columns=subjects[relation]) for relation in sorted(subjects)],
        code_graph(subjects, projects),
    )
    lineage = found.lineage
    unseen = (
        "Readers that DataHub has not ingested, or whose lineage it has yet to index, are not seen."
        if datahub_url(services.settings)
        else "The embedded catalog shows only the readers that were synced or loaded into it."
    )
    slim = {"roots": _slim(lineage.roots), "consumers": _slim(lineage.consumers)}
    pinned = found.model_copy(update={"lineage": lineage.model_copy(update=slim)})
    return Impact(
        roots=lineage.root_urns,
        consumers=lineage.as_consumers(),
        fingerprint=digest_of([lineage.fingerprint, found.ambiguous]),
        blind_spots=(*lineage.blind_spots, unseen),
        notes=gap_notes(lineage),
        data={_KEY: pinned.model_dump(mode="json", exclude_defaults=True)},
    )


def catalog_source(impact: Impact) -> CatalogSource:
    return CatalogSource(MergedLineage.model_validate(impact.data[_KEY]))


def lineage_drift(services: Services, plan: Plan) -> tuple[str, ...]:
    """How lineage has changed in ways that the plan did not predict, a sentence each."""
    return unpredicted_changes(services, plan, MergedLineage.model_validate(plan.impact.data[_KEY]))


def _slim(assets: Sequence[Asset]) -> tuple[Asset, ...]:
    """Without what no later step reads, and what would make a wide cone's pins large."""
    dropped = {"fields": (), "description": ""}
    return tuple(asset.model_copy(update=dropped) for asset in assets)
