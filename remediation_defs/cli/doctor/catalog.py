"""Whether the catalog can be read, and whether DataHub would take our writes."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from remediation_defs.cli.doctor.results import Caution, Health, Result, attempt
from remediation_defs.delivery.catalog.assertions import RUN_EVENT, assertion_urn
from remediation_defs.delivery.catalog.documents import published
from remediation_defs.delivery.catalog.writes import WRITTEN_TYPES
from remediation_defs.model.errors import Failure
from resources.catalog.choice import datahub_url
from resources.catalog.port import FeedUnavailable
from resources.catalog.registry import key_aspect
from resources.catalog.urns import short_name
from resources.services import Services

if TYPE_CHECKING:
    from resources.catalog.datahub.client import DataHubCatalog

_EDIT = "EDIT_ENTITY"
_INSTEAD_OF_EDIT = {"structuredProperty": "MANAGE_STRUCTURED_PROPERTIES"}
# Every caller is this user where authentication is off. It may do anything, without a policy.
_SYSTEM_USER = "urn:li:corpuser:__datahub_system"
_ASK = "Ask DataHub's administrator for the policies in docs/datahub.md."


def catalog_results(services: Services) -> Iterator[Result]:
    access = attempt("catalog", lambda: _access(services))
    yield access
    if access.status is not Health.FAILED and datahub_url(services.settings):
        from resources.catalog.datahub.client import DataHubCatalog

        catalog = services.catalog
        assert isinstance(catalog, DataHubCatalog)
        yield attempt("catalog version", lambda: _version(catalog))
        yield attempt("catalog reads", lambda: _reads(services))
        yield attempt("catalog privileges", lambda: _privileges(catalog))
        yield attempt("catalog change feed", lambda: _feed(catalog))


def _a_dataset(services: Services) -> str:
    """One with an upstream if the first page has any, since its lineage can be checked."""
    aspects = ["datasetKey", "datasetProperties", "schemaMetadata", "upstreamLineage"]
    found = services.catalog.scan("dataset", aspects).entities
    return min(found, key=lambda urn: "upstreamLineage" not in found[urn], default="")


def _access(services: Services) -> str:
    url = datahub_url(services.settings)
    name = f"DataHub at {url}" if url else "The embedded catalog"
    if not _a_dataset(services):
        fix = "Run its ingestion recipes." if url else "Run `remediate catalog sync`."
        raise Caution("empty_catalog", f"{name} shows no dataset.", fix)
    return f"{name} can be read."


def _version(catalog: "DataHubCatalog") -> str:
    version = catalog.version
    if not catalog.aspects("document"):
        message = f"{version.name} has no documents, so plans leave out playbooks and records."
        raise Caution("no_documents", message, "They need DataHub v1.4 or later.")
    slower = "" if version.batches_edges else " Before v1.6, walking lineage is slower."
    return f"{version.name} is supported.{slower}"


def _reads(services: Services) -> str:
    """One request of every kind that a plan, an incident or a sensor sends. The feed is apart."""
    from resources.catalog.datahub.queries import ABSENT_URN

    catalog, namespace = services.catalog, services.settings.namespace
    dataset = _a_dataset(services) or ABSENT_URN
    reads: dict[str, Callable[[], object]] = {
        "find a dataset by URN": lambda: catalog.find("urn", [dataset]),
        "find a dataset by name": lambda: catalog.find("name", [short_name(dataset)]),
        "find a dbt node": lambda: catalog.find("dbt_unique_id", ["model.remediation.doctor"]),
        "read lineage": lambda: _lineage(services, dataset),
        "read entities": lambda: _one_of_each_type(services),
        "list jobs": lambda: catalog.scan("dataJob", ["dataJobInfo", "dataJobInputOutput"]),
        "list incidents": lambda: catalog.scan("incident", ["incidentInfo"], {"state": "ACTIVE"}),
        "list documents": lambda: published(catalog, namespace),
        "read assertion results": lambda: catalog.timeseries(
            assertion_urn(namespace, "doctor", dataset), RUN_EVENT, 1
        ),
        "read a job's runs": lambda: catalog.timeseries(
            _example("dataProcessInstance"), "dataProcessInstanceRunEvent", 1
        ),
    }
    for purpose, read in reads.items():
        try:
            read()
        except Failure as error:
            message = f"Cannot {purpose}. {error.message}"
            raise Failure(error.code, message, error.next_step) from error
    return "Search, lineage, entities, jobs, runs, incidents and assertion results answer."


def _lineage(services: Services, dataset: str) -> None:
    """Both directions, held to the dataset's own aspect as a walk would hold them."""
    from remediation_defs.impact.contradictions import await_any
    from remediation_defs.impact.downstream import downstream_links
    from remediation_defs.impact.facts import Facts
    from resources.catalog.lag import IndexWait

    catalog = services.catalog
    catalog.edges([dataset], ["DownstreamOf"], "out")
    list(downstream_links(catalog, [dataset]))
    aspects = catalog.get([dataset], ["upstreamLineage"]).get(dataset, {})
    if upstreams := Facts(dataset, aspects, services.settings.namespace).upstreams:
        await_any(catalog, {(upstream, dataset) for upstream in upstreams}, IndexWait())


def _one_of_each_type(services: Services) -> None:
    """Reading is granted by type, and every write is read back."""
    for kind in WRITTEN_TYPES:
        if services.catalog.aspects(kind):
            services.catalog.get([_example(kind)], [key_aspect(kind)])


def _example(kind: str) -> str:
    """A well-formed URN of this type, which no entity has."""
    name, platform = "remediation-graph-doctor", "urn:li:dataPlatform:dbt"
    on_platform, flow = f"({platform},{name},PROD)", f"({name},{name},PROD)"
    keys = {
        **dict.fromkeys(("chart", "dashboard", "mlFeature", "mlPrimaryKey"), f"({name},{name})"),
        **dict.fromkeys(("dataset", "mlModel", "mlModelGroup"), on_platform),
        "dataFlow": flow,
        "dataJob": f"(urn:li:dataFlow:{flow},{name})",
        "mlFeatureTable": f"({platform},{name})",
        "schemaField": f"(urn:li:dataset:{on_platform},{name})",
    }
    return f"urn:li:{kind}:{keys.get(kind, name)}"


def _privileges(catalog: "DataHubCatalog") -> str:
    kinds = [kind for kind in sorted(WRITTEN_TYPES) if catalog.aspects(kind)]
    try:
        actor = catalog.actor()
        if actor == _SYSTEM_USER:
            return f"{actor} may do anything."
        granted = {kind: catalog.privileges(actor, _example(kind)) for kind in kinds}
    except Failure as error:
        message = f"Cannot list the token's privileges. {error.message}"
        raise Caution("privileges_unknown", message, _ASK) from error
    lacking = [k for k in kinds if not granted[k] & {_EDIT, _INSTEAD_OF_EDIT.get(k, _EDIT)}]
    if lacking:
        message = (
            f"{actor} lacks {_EDIT} on some or all entities of these types: {', '.join(lacking)}. "
            "Write-backs to those entities will fail."
        )
        raise Caution("missing_privilege", message, _ASK)
    return f"{actor} may edit all {len(kinds)} entity types that are written."


def _feed(catalog: "DataHubCatalog") -> str:
    try:
        catalog.changes(None)
    except FeedUnavailable as error:
        message = "It cannot be read, so the sensor finds changes only by its slower sweep."
        fix = f"It needs GET_METADATA_CHANGE_LOG_EVENTS. {_ASK}"
        raise Caution(error.code, message, fix) from error
    return "It can be read."
