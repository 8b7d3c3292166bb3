"""Follows the catalog's edges downstream, a whole level in each batch of requests."""

from collections.abc import Collection, Iterable, Iterator

from remediation_defs.impact.facts import Facts, read_facts
from remediation_defs.impact.sameness import siblings_of, spellings, twins
from remediation_defs.model.errors import BadInput
from resources.catalog.port import Catalog, Edge
from resources.catalog.urns import dataset_key, entity_type, field_key, split_field

MOST_ENTITIES = 250_000
_RUN = "dataProcessInstance"
# Edge name -> types of its source. Names are reused, so the type matters too.
_READS = {
    "Consumes": ("chart", "dashboard", "dataJob", "mlModel"),
    "Contains": ("dashboard", "mlFeatureTable"),
    "DashboardContainsDashboard": ("dashboard",),
    "DataProcessInstanceConsumes": (_RUN,),
    "DerivedFrom": ("mlFeature", "mlPrimaryKey"),
    "DownstreamOf": ("dataset", "dataJob"),
    "KeyedBy": ("mlFeatureTable",),
    "TrainedBy": ("mlModel", "mlModelGroup"),
}
_FEEDS = {
    "DataProcessInstanceProduces": (_RUN,),
    "DeployedTo": ("mlModel",),
    "MemberOf": ("mlModel",),
    "Produces": ("dataJob",),
    "UsedBy": ("mlModel", "mlModelGroup"),
}
_FEEDERS = frozenset(kind for kinds in _FEEDS.values() for kind in kinds)
# Every past run of a scheduled job `Consumes` its inputs. Asking for the other edges apart from
# those that only runs have keeps that history out of the answers.
_RUN_READS = [name for name, kinds in _READS.items() if _RUN in kinds]
_ASSET_READS = [name for name in _READS if name not in _RUN_READS]
_READERS = frozenset(kind for name in _ASSET_READS for kind in _READS[name])
_READS_FIELD = ("Consumes", "DownstreamOf", "consumesField")

Link = tuple[str, str]  # the upstream's URN, then the downstream's


class Downstream:
    """The URNs reached so far, and how they connect."""

    def __init__(self, catalog: Catalog, namespace: str) -> None:
        self._catalog, self._namespace = catalog, namespace
        self.facts: dict[str, Facts] = {}
        self.members: set[str] = set()
        self.links: set[Link] = set()
        self.same: set[tuple[str, str]] = set()  # siblings and twins
        self.lookalikes: set[tuple[str, str]] = set()  # differ only in case, but are two tables

    def extend(self, seeds: Iterable[str]) -> None:
        """Add these URNs, soft-deleted or not, and everything downstream of them."""
        certain = set(seeds) - self.members
        reached: set[str] = set()
        while certain or reached:
            _ensure_within_limit(len(self.members) + len(certain | reached))
            level = self._admit(certain, reached)
            self.members |= level
            certain = {sibling for urn in level for sibling in self._siblings(urn)}
            certain |= self._follow(level)
            certain -= self.members
            reached = {down for up, down in self.links if up in level} - self.members - certain

    def field_readers(self, fields: Collection[str]) -> set[Link]:
        """Entities outside the cone with a column edge from one of these schemaField URNs."""
        edges = self._catalog.edges(fields, _READS_FIELD, "in") if fields else ()
        links = {(split_field(e.destination)[0], split_field(e.source)[0]) for e in edges}
        links = {link for link in links if link[1] not in self.members}
        self.read({reader for _, reader in links})
        return {link for link in links if not self.facts[link[1]].removed}

    def cut_off(self) -> set[str]:
        """Soft-deleted entities at which the walk stopped, though something live reads them."""
        deleted = {down for _, down in self.links} - self.members
        links = set(downstream_links(self._catalog, deleted))
        links = {(up, down) for up, down in links if down not in self.members}
        self.read({down for _, down in links})
        return {up for up, down in links if not self.facts[down].removed}

    def read(self, urns: Collection[str]) -> None:
        new = {urn for urn in urns if urn not in self.facts}
        self.facts |= read_facts(self._catalog, new, self._namespace)

    def _admit(self, certain: set[str], reached: set[str]) -> set[str]:
        """The next level: these URNs without soft-deleted consumers, and their twins."""
        datasets = {urn for urn in certain | reached if dataset_key(urn)}
        alike = self._catalog.find("urn", datasets) if datasets else set()
        self.read(certain | reached | alike)
        level = certain | {urn for urn in reached if not self.facts[urn].removed}
        by_spelling: dict[str, set[str]] = {}
        for urn in alike:
            by_spelling.setdefault(urn.lower(), set()).add(urn)
        for urn in sorted(level):
            for other in by_spelling.get(urn.lower(), set()) - {urn}:
                if twins(self.facts[urn], self.facts[other]):
                    self.same.add((urn, other))
                    level.add(other)
                else:
                    self.lookalikes.add((urn, other))
        return level - self.members

    def _siblings(self, urn: str) -> set[str]:
        """Record them. What the catalog wrongly pairs with it counts as a reader."""
        facts = self.facts[urn]
        siblings = siblings_of(facts)
        self.same |= {(urn, other) for other in siblings}
        self.links |= {(urn, other) for other in {*facts.siblings} - siblings - {*facts.upstreams}}
        return siblings

    def _follow(self, level: set[str]) -> set[str]:
        """Record the level's links. Returns other spellings of its URNs that have readers.

        DataHub's search knows nothing of a URN that is merely referenced, so those are guessed.
        """
        known = self.members | {other for _, other in self.lookalikes}
        guesses = {(urn, other) for urn in level for other in spellings(urn) - known}
        links = set(downstream_links(self._catalog, level | {other for _, other in guesses}))
        self.links |= {link for link in links if link[0] in level}
        read = {up for up, _ in links}
        confirmed = {pair for pair in guesses if pair[1] in read}
        self.same |= confirmed
        return {other for _, other in confirmed}


def downstream_links(catalog: Catalog, urns: Collection[str]) -> Iterator[Link]:
    """The table-level lineage edges that leave these entities."""
    feeders = [urn for urn in urns if entity_type(urn) in _FEEDERS]
    edges: list[Edge] = []
    if urns:
        edges += catalog.edges(urns, _ASSET_READS, "in", _READERS)
        edges += catalog.edges(urns, _RUN_READS, "in")
    if feeders:
        edges += catalog.edges(feeders, _FEEDS.keys(), "out")
    return filter(None, map(link_of, edges))


def link_of(edge: Edge) -> Link | None:
    """None for an edge that is not table-level lineage."""
    kind = entity_type(edge.source)
    if field_key(edge.destination):
        return None
    if kind in _READS.get(edge.name, ()):
        return edge.destination, edge.source
    return (edge.source, edge.destination) if kind in _FEEDS.get(edge.name, ()) else None


def _ensure_within_limit(entities: int) -> None:
    if entities > MOST_ENTITIES:
        raise BadInput(
            "graph_too_large",
            f"More than {MOST_ENTITIES:,} catalog entities are downstream, which is the limit.",
            "Start from a table further downstream, or remove stale lineage from the catalog.",
        )
