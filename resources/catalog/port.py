"""The methods that every catalog offers. Aspects are JSON, as DataHub's API gives them."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from remediation_defs.model.errors import Failure

Json = dict[str, Any]


@dataclass(frozen=True)
class Aspect:
    value: Json
    version: int  # rises only when the content changes


Entities = dict[str, dict[str, Aspect]]  # URN -> aspect name -> aspect


@dataclass(frozen=True)
class Page:
    entities: Entities
    cursor: str | None  # None after the last page


@dataclass(frozen=True, order=True)
class Edge:
    source: str
    name: str
    destination: str


@dataclass(frozen=True)
class Proposal:
    urn: str
    aspect: str
    value: Json | list[Json]
    change: Literal["UPSERT", "PATCH"] = "UPSERT"
    if_version: int | None = None  # -1: only if the aspect is absent

    def __post_init__(self) -> None:
        if self.change == "PATCH" and self.if_version is not None:
            raise ValueError("DataHub ignores the condition on a PATCH")


@dataclass(frozen=True)
class Changes:
    changed: tuple[tuple[str, str], ...]  # URN and aspect name
    cursor: str


class Conflict(Failure):
    """A conditional write found another version."""


class FeedUnavailable(Failure):
    """The change feed is forbidden or absent. Only a sweep can find changes."""


class Rejected(Failure):
    """The catalog found a write invalid. Sending it again cannot help."""


Direction = Literal["in", "out"]
Lookup = Literal["urn", "name", "dbt_unique_id"]


class Catalog(Protocol):
    def aspects(self, entity_type: str) -> frozenset[str]:
        """Those that it can store for a type. Empty if it is too old to have the type."""

    def get(self, urns: Collection[str], aspects: Collection[str]) -> Entities:
        """Read from primary storage. A URN with none of these aspects is left out."""

    def scan(
        self,
        entity_type: str,
        aspects: Collection[str],
        where: Mapping[str, str] | None = None,
        cursor: str | None = None,
    ) -> Page:
        """One page of a type's entities. `where` matches search fields, such as `state`."""

    def edges(
        self,
        urns: Collection[str],
        names: Collection[str],
        direction: Direction,
        sources: Collection[str] = (),
    ) -> Sequence[Edge]:
        """Every edge with one of these names that enters or leaves one of these URNs.

        With `sources`, only those that leave an entity of one of these types.
        """

    def emit(self, proposals: Sequence[Proposal]) -> None:
        """Write in order, and return once the writes can be read back."""

    def timeseries(self, urn: str, aspect: str, limit: int) -> Sequence[Json]:
        """Newest first."""

    def changes(self, cursor: str | None) -> Changes:
        """What was written since the cursor; with none, start from now."""

    def find(self, by: Lookup, values: Collection[str]) -> set[str]:
        """URNs of the datasets that match any of the values and are not soft-deleted.

        A `urn` matches in any letter case. So does a `name`, which may be the last dotted parts of
        a longer one. Only the embedded catalog also finds datasets that are merely referenced.
        """


def read_aspect(catalog: Catalog, urns: Collection[str], aspect: str) -> dict[str, Json]:
    """Its value by URN, for those that have it."""
    entities = catalog.get(urns, [aspect]) if urns else {}
    return {urn: aspects[aspect].value for urn, aspects in entities.items()}
