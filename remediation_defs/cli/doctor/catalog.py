"""Whether the catalog can be read, and whether DataHub would take our writes."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from remediation_defs.cli.doctor.results import Caution, Health, Result, attempt
from remediation_defs.model.errors import Failure
from resources.catalog.choice import datahub_url
from resources.catalog.port import FeedUnavailable
from resources.services import Services

if TYPE_CHECKING:
    from resources.catalog.datahub.client import DataHubCatalog

_PRIVILEGES = ("EDIT_ENTITY", "MANAGE_STRUCTURED_PROPERTIES")
_ASK = "Ask DataHub's administrator for a policy that grants it."


def catalog_results(services: Services) -> Iterator[Result]:
    access = attempt("catalog", lambda: _access(services))
    yield access
    if access.status is Health.OK and datahub_url(services.settings):
        from resources.catalog.datahub.client import DataHubCatalog

        catalog = services.catalog
        assert isinstance(catalog, DataHubCatalog)
        yield attempt("catalog privileges", lambda: _privileges(catalog, _a_dataset(services)))
        yield attempt("catalog change feed", lambda: _feed(catalog))


def _a_dataset(services: Services) -> str:
    page = services.catalog.scan("dataset", ["datasetKey", "datasetProperties", "schemaMetadata"])
    return next(iter(page.entities), "")


def _access(services: Services) -> str:
    url = datahub_url(services.settings)
    name = f"DataHub at {url}" if url else "The embedded catalog"
    if not _a_dataset(services):
        fix = "Run its ingestion recipes." if url else "Run `remediate catalog sync`."
        raise Caution("empty_catalog", f"{name} shows no dataset.", fix)
    return f"{name} can be read."


def _privileges(catalog: "DataHubCatalog", dataset: str) -> str:
    try:
        actor, granted = catalog.privileges(dataset)
    except Failure as error:
        message = f"Cannot list the token's privileges. {error.message}"
        fix = f"Check in DataHub that it has {' and '.join(_PRIVILEGES)}."
        raise Caution("privileges_unknown", message, fix) from error
    if lacking := [name for name in _PRIVILEGES if name not in granted]:
        message = f"{actor} lacks {' and '.join(lacking)}, so write-backs may fail."
        raise Caution("missing_privilege", message, _ASK)
    return f"{actor} has {' and '.join(_PRIVILEGES)}, as tried on one dataset."


def _feed(catalog: "DataHubCatalog") -> str:
    try:
        catalog.changes(None)
    except FeedUnavailable as error:
        message = "It cannot be read, so the sensor finds changes only by its slower sweep."
        fix = f"It needs GET_METADATA_CHANGE_LOG_EVENTS. {_ASK}"
        raise Caution(error.code, message, fix) from error
    return "It can be read."
