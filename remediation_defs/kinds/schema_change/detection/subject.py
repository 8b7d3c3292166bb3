"""The relation that a schema drift is about, whichever sibling reported it."""

from dataclasses import dataclass
from functools import cached_property

from resources.catalog.port import Catalog, read_aspect
from resources.catalog.urns import DBT_DATASETS, entity_type, short_name


def relation_name(urn: str) -> str:
    """`database.schema.table`, without a platform instance. The URN, if it has no such name."""
    parts = short_name(urn).split(".")
    return ".".join(parts[-3:]) if len(parts) >= 3 else urn


def _bare(relation: str) -> str:
    """A request quotes the parts that need it, and a URN does not."""
    return relation.replace('"', "").lower()


def _table(urn: str) -> list[str]:
    return short_name(urn).lower().split(".")[-2:]


@dataclass
class Subject:
    catalog: Catalog
    urn: str

    @cached_property
    def urns(self) -> tuple[str, ...]:
        """With its siblings, the warehouse's first."""
        aspect = read_aspect(self.catalog, [self.urn], "siblings").get(self.urn)
        # DataHub also pairs a view with the one dbt node it reads, which is another relation.
        siblings = aspect["siblings"] if aspect else ()
        urns = {self.urn, *(urn for urn in siblings if _table(urn) == _table(self.urn))}
        return tuple(sorted(urns, key=lambda urn: (urn.startswith(DBT_DATASETS), urn)))

    @property
    def relation(self) -> str:
        return relation_name(self.urns[0])

    @property
    def key(self) -> str:
        """Alike for siblings even before DataHub has paired them, and apart for environments."""
        return f"{self.relation.lower()} {self.urns[0].rpartition(',')[2].rstrip(')')}"

    def is_named(self, relation: str) -> bool:
        return _bare(relation) in {relation_name(urn).lower() for urn in self.urns}

    def reads(self, relation: str) -> bool:
        return _bare(relation) in self._ancestors and not self.is_named(relation)

    @cached_property
    def _ancestors(self) -> set[str]:
        seen, frontier = set(self.urns), set(self.urns)
        while frontier:
            edges = self.catalog.edges(frontier, ["DownstreamOf"], "out")
            frontier = {e.destination for e in edges if entity_type(e.destination) == "dataset"}
            frontier -= seen
            seen |= frontier
        return {relation_name(urn).lower() for urn in seen}
