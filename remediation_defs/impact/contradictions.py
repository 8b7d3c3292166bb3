"""Holds the graph index to the aspects that it is built from, so lost lineage is never missed."""

from collections.abc import Collection, Iterator

from remediation_defs.impact.downstream import Downstream, Link, downstream_links, link_of
from remediation_defs.impact.facts import Facts
from remediation_defs.impact.gaps import listed
from remediation_defs.model.errors import Failure
from resources.catalog.lag import IndexWait
from resources.catalog.port import Catalog, Edge
from resources.catalog.registry import RELATIONSHIPS
from resources.catalog.urns import short_name


def missing_links(catalog: Catalog, cone: Downstream) -> set[Link]:
    """Links that a fetched aspect states, and that the index did not give when it was asked."""
    stated = {link for facts in cone.facts.values() if not facts.removed for link in _stated(facts)}
    missing = {link for link in stated if link[0] in cone.members} - cone.links
    if missing or cone.links:
        return missing
    # Nothing was found downstream. An index that knows no upstream either has lost its edges.
    upstream = {link for link in stated if link[1] in cone.members}
    return set() if _indexed(catalog, upstream) else upstream


def await_any(catalog: Catalog, links: Collection[Link], wait: IndexWait) -> None:
    """Give the index time to show one of these links. Raises Failure if it does not."""
    while not _indexed(catalog, links):
        if not wait.pause():
            raise contradiction(links)


def _indexed(catalog: Catalog, links: Collection[Link]) -> set[Link]:
    return set(downstream_links(catalog, {up for up, _ in links})).intersection(links)


def contradiction(missing: Collection[Link]) -> Failure:
    links = listed(f"{short_name(up)} to {short_name(down)}" for up, down in missing)
    return Failure(
        "catalog_inconsistent",
        f"The catalog's graph index lacks lineage that its own aspects state: {links}. "
        "Other consumers may be missing too.",
        "If ingestion is running, try again when it is done. Otherwise ask DataHub's "
        "administrator to restore its indices (the RestoreIndices job).",
    )


def _stated(facts: Facts) -> Iterator[Link]:
    for name, aspect in facts.aspects.items():
        for relationship in RELATIONSHIPS.get(name, ()):
            for target in relationship.urns(aspect.value):
                if link := link_of(Edge(facts.urn, relationship.name, target)):
                    yield link
