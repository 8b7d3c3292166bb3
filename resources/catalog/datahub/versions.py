"""Which DataHub a server is, and what that version lacks."""

import re
from dataclasses import dataclass

from remediation_defs.model.errors import Failure
from resources.catalog.datahub.queries import (
    ABSENT_URN,
    EDGE_SCROLL,
    ENTITY_SCROLL,
    all_of,
    criterion,
)
from resources.catalog.datahub.transport import Declined, Transport
from resources.catalog.port import Json
from resources.catalog.registry import ASPECTS

Release = tuple[int, int]

_V1_3, _V1_4, _V1_6 = (1, 3), (1, 4), (1, 6)
_RELEASE = re.compile(r"v?(\d+)\.(\d+)(?:\.\d+){1,2}")
# Entity types and aspects that the registry has and v1.3 has not, with the release that added each.
_ADDED = {
    ("document", "*"): _V1_4,
    ("dataset", "assetSettings"): _V1_4,
    ("incident", "incidentExternalLinks"): _V1_6,
    ("incident", "incidentNotes"): _V1_6,
    **{
        (kind, "documentation"): _V1_6
        for kind in ASPECTS
        if kind not in ("document", "schemaField")
    },
}


@dataclass(frozen=True)
class Version:
    name: str  # as people know it, such as `DataHub v1.4.0`
    release: Release  # the open-source release whose API it has

    @property
    def batches_edges(self) -> bool:
        return self.release >= _V1_6

    @property
    def patches_empty_keys(self) -> bool:
        return self.release >= _V1_6

    def aspects(self, entity_type: str) -> frozenset[str]:
        if self.release < _ADDED.get((entity_type, "*"), _V1_3):
            return frozenset()
        known = ASPECTS.get(entity_type, ())
        return frozenset(a for a in known if self.release >= _ADDED.get((entity_type, a), _V1_3))


def read_version(transport: Transport) -> Version:
    """Raises Failure for a server that is too old.

    Only an open-source release is taken at its word. DataHub Cloud numbers its releases in its own
    way, and a development build names an earlier tag or none, so those are asked what they can do.
    """
    stated, cloud = transport.read("/config", _stated)
    name = f"DataHub {'Cloud ' if cloud else ''}{stated or 'of an unknown version'}"
    number = None if cloud else _RELEASE.fullmatch(stated)
    release = (int(number[1]), int(number[2])) if number else _probed(transport)
    if release is None or release < _V1_3:
        raise Failure(
            "datahub_too_old",
            f"The server at {transport.url} is {name}. It must have the API of v1.3 or later.",
            "Upgrade it. To work without it, set catalog.backend to embedded.",
        )
    return Version(name, release)


def _stated(config: Json) -> tuple[str, bool]:
    # The frontend has a /config too, but without `versions`.
    version = str(config["versions"].get("acryldata/datahub", {}).get("version") or "")
    environment = (config.get("datahub") or {}).get("serverEnv") or "core"
    return "" if version == "null" else version, environment != "core"


def _probed(transport: Transport) -> Release | None:
    nothing = all_of(criterion("urn", [ABSENT_URN]))

    def answer(path: str, body: object, key: str, absent: tuple[int, ...]) -> list[Json] | None:
        try:
            return transport.read(path, lambda got: list(got[key] if key else got), body)
        except Declined as error:
            if error.status in absent:
                return None
            raise

    # A server before v1.3 refuses the filter, or ignores it and sends datasets.
    scroll = {"entities": ["dataset"], "aspects": ["datasetKey"], "filter": nothing}
    if answer(ENTITY_SCROLL, scroll, "entities", (400, 404, 405)) != []:
        return None
    document = [{"urn": "urn:li:document:remediation-graph.absent", "documentInfo": {}}]
    if answer("/openapi/v3/entity/document/batchGet", document, "", (400, 404)) is None:
        return _V1_3
    # The server's catch-all handler can turn "no such method" into a 500. To take a real failure
    # for that does no harm, since later versions still have the older ways to read edges.
    edges = answer(EDGE_SCROLL, {"sourceFilter": nothing}, "results", (400, 404, 405, 500))
    return _V1_4 if edges is None else _V1_6
