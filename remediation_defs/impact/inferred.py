"""Lineage that a sync infers from SQL, and the catalog as it would be without it.

A plan binds the SQL of its own commit, and reads the warehouse's views itself. If it also pinned
what a sync inferred, each sync could make a waiting plan stale though no consumer had changed.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, cast

from resources.catalog.embedded.indexing import edges_of
from resources.catalog.port import Catalog, Edge, Entities, Json, read_aspect
from resources.catalog.urns import dataset_key, split_field

LINEAGE = "upstreamLineage"
_BY_SYNC = "inferred by catalog sync"
# What marks an entry of `fineGrainedLineages`, and one of `upstreams`.
COLUMN_MARK = {"transformOperation": _BY_SYNC}
TABLE_MARK = {"properties": {"origin": _BY_SYNC}}


def is_inferred(entry: Json) -> bool:
    return COLUMN_MARK.items() <= entry.items() or TABLE_MARK.items() <= entry.items()


def without_inferred(catalog: Catalog) -> Catalog:
    return cast(Catalog, _Declared(catalog))


class _Declared:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def __getattr__(self, name: str) -> Any:
        return getattr(self._catalog, name)

    def get(self, urns: Collection[str], aspects: Collection[str]) -> Entities:
        return {
            urn: {
                name: replace(aspect, value=_declared(aspect.value)) if name == LINEAGE else aspect
                for name, aspect in found.items()
            }
            for urn, found in self._catalog.get(urns, aspects).items()
        }

    def edges(self, *arguments: Any, **options: Any) -> Sequence[Edge]:
        edges = self._catalog.edges(*arguments, **options)
        readers = {split_field(edge.source)[0] for edge in edges if edge.name == "DownstreamOf"}
        readers = set(filter(dataset_key, readers))
        hidden = set()
        for urn, lineage in read_aspect(self._catalog, readers, LINEAGE).items():
            hidden |= _edges(urn, lineage) - _edges(urn, _declared(lineage))
        return [edge for edge in edges if edge not in hidden]


def _declared(lineage: Json) -> Json:
    lists = (key for key in ("upstreams", "fineGrainedLineages") if lineage.get(key))
    return lineage | {key: [e for e in lineage[key] if not is_inferred(e)] for key in lists}


def _edges(urn: str, lineage: Json) -> set[Edge]:
    return set(edges_of(urn, LINEAGE, lineage))
