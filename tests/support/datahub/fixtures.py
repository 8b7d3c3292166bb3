"""One suite for every catalog. In a conftest: `from tests.support.datahub.fixtures import *`.

`site`, `catalog` and `catalog_services` run a test on the embedded catalog and, through the real
client, on the stand-in. Under `-m live` they run it on the server in LIVE_DATAHUB_URL.
"""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pytest

from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.catalog.embedded.indexing import edges_of
from resources.catalog.port import Catalog
from resources.catalog.registry import TIMESERIES
from resources.catalog.urns import entity_type
from resources.services import Services
from resources.settings_file import save_settings
from tests.support.datahub.server import StandIn

__all__ = ["catalog", "catalog_services", "site", "stand_in"]

_SITES = ["embedded", "stand-in", pytest.param("live", marks=pytest.mark.live)]
# Also runs a test on each older release that the product supports.
on_every_version = pytest.mark.parametrize(
    "site", [*_SITES, "stand-in-1.3", "stand-in-1.4", "stand-in-1.5"], indirect=True
)

_INDEX_SECONDS = 120
_SHARED_TYPES = ("corpuser", "corpGroup", "dataPlatform", "ownershipType", "structuredProperty")


@dataclass(frozen=True)
class Site:
    """A home whose remediation.yml names one catalog, which starts empty."""

    backend: str  # embedded, stand-in or live
    services: Services
    server: StandIn | None = None

    @property
    def home(self) -> Path:
        return self.services.home.root


@pytest.fixture
def stand_in() -> Iterator[StandIn]:
    with StandIn() as server:
        yield server


@pytest.fixture(params=_SITES)
def site(request, tmp_path_factory, monkeypatch) -> Iterator[Site]:
    home = Home(tmp_path_factory.mktemp("home"))
    if request.param == "embedded":
        yield Site("embedded", _services(home, CatalogSettings(backend="embedded")))
    elif request.param == "stand-in":
        server = request.getfixturevalue("stand_in")
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", server.token)
        yield Site("stand-in", _services(home, CatalogSettings(url=server.url)), server)
    elif request.param.startswith("stand-in-"):
        with StandIn(version=request.param.removeprefix("stand-in-")) as server:
            monkeypatch.setenv("DATAHUB_GMS_TOKEN", server.token)
            yield Site("stand-in", _services(home, CatalogSettings(url=server.url)), server)
    else:
        if not os.environ.get("LIVE_DATAHUB_URL"):
            pytest.skip("needs a disposable DataHub server in LIVE_DATAHUB_URL")
        monkeypatch.setenv("DATAHUB_GMS_TOKEN", os.environ.get("LIVE_DATAHUB_TOKEN", ""))
        services = _services(home, CatalogSettings(url=os.environ["LIVE_DATAHUB_URL"]))
        live = vars(services)["catalog"] = LiveCatalog(services.catalog)
        yield Site("live", services)
        live.delete_what_was_written()


@pytest.fixture
def catalog_services(site) -> Services:
    return site.services


@pytest.fixture
def catalog(site) -> Catalog:
    return site.services.catalog


def _services(home: Home, chosen: CatalogSettings) -> Services:
    settings = Settings(catalog=chosen)
    save_settings(home, settings)
    return Services(home, settings)


class LiveCatalog:
    """Waits for the indexes after each write, and remembers what to delete after the test."""

    def __init__(self, client) -> None:
        self._client = client
        self._written: set[str] = set()

    def __getattr__(self, name: str):
        return getattr(self._client, name)

    def emit(self, proposals) -> None:
        self._written.update(proposal.urn for proposal in proposals)
        self._client.emit(proposals)
        names = {proposal.aspect for proposal in proposals} - TIMESERIES
        stored = self._client.get({proposal.urn for proposal in proposals}, names)
        expected = {
            edge
            for urn, aspects in stored.items()
            for name, aspect in aspects.items()
            for edge in edges_of(urn, name, aspect.value)
            if edge.source == urn
        }
        sources, edge_names = {e.source for e in expected}, {e.name for e in expected}
        deadline = time.monotonic() + _INDEX_SECONDS
        while not expected <= set(self._client.edges(sources, edge_names, "out")):
            assert time.monotonic() < deadline, "the graph index did not catch up"
            time.sleep(0.5)
        self._pause()

    def delete_what_was_written(self) -> None:
        import httpx

        token = os.environ.get("LIVE_DATAHUB_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with httpx.Client(base_url=os.environ["LIVE_DATAHUB_URL"], headers=headers) as http:
            for urn in self._written:
                if entity_type(urn) not in ("", *_SHARED_TYPES):
                    http.delete(f"/openapi/v3/entity/{entity_type(urn)}/{quote(urn, safe='')}")
        self._pause()

    def _pause(self) -> None:
        """The search index and the sibling hook give no sign of having caught up."""
        time.sleep(float(os.environ.get("LIVE_DATAHUB_PAUSE", "5")))
