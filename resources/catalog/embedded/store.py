"""The catalog port on SQLite. Every read is an index lookup, so a larger catalog is no slower."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from sqlalchemy import ColumnElement, Connection, and_, exists, func, or_, select

from resources.batches import batches
from resources.catalog.embedded import tables
from resources.catalog.embedded.database import Database
from resources.catalog.embedded.indexing import SEARCH_FIELDS, name_key
from resources.catalog.embedded.writing import write
from resources.catalog.port import (
    Aspect,
    Changes,
    Direction,
    Edge,
    Entities,
    FeedUnavailable,
    Json,
    Lookup,
    Page,
    Proposal,
)
from resources.catalog.registry import ASPECTS
from resources.catalog.urns import dataset_key

_BATCH = 500
_FEED_PAGE = 5000


class EmbeddedCatalog:
    def __init__(self, path: Path, page_size: int = 500) -> None:
        self._database = Database(path)
        self._page_size = page_size

    def get(self, urns: Collection[str], aspects: Collection[str]) -> Entities:
        with self._database.reading() as connection:
            return _get(connection, urns, aspects)

    def scan(
        self,
        entity_type: str,
        aspects: Collection[str],
        where: Mapping[str, str] | None = None,
        cursor: str | None = None,
    ) -> Page:
        entity = tables.entities.c
        query = select(entity.urn).where(
            entity.type == entity_type, entity.urn > (cursor or ""), entity.stored, ~entity.removed
        )
        for field, value in (where or {}).items():
            if field not in SEARCH_FIELDS:
                raise ValueError(f"the embedded catalog does not index {field}")
            term = tables.terms.c
            matching = select(term.urn).where(term.field == field, term.value == value)
            query = query.where(entity.urn.in_(matching))
        query = query.order_by(entity.urn).limit(self._page_size + 1)
        with self._database.reading() as connection:
            urns: list[str] = list(connection.scalars(query))
            page = urns[: self._page_size]
            return Page(_get(connection, page, aspects), page[-1] if page != urns else None)

    def aspects(self, entity_type: str) -> frozenset[str]:
        return ASPECTS.get(entity_type, frozenset())

    def edges(
        self,
        urns: Collection[str],
        names: Collection[str],
        direction: Direction,
        sources: Collection[str] = (),
    ) -> Sequence[Edge]:
        edge = tables.edges.c
        end = edge.destination if direction == "in" else edge.source
        query = select(edge.source, edge.name, edge.destination).where(edge.name.in_(list(names)))
        with self._database.reading() as connection:
            return sorted(
                {
                    Edge(row.source, row.name, row.destination)
                    for part in batches(urns, _BATCH)
                    for row in connection.execute(query.where(end.in_(part)))
                    if not sources or row.source.split(":", 3)[2] in sources
                }
            )

    def emit(self, proposals: Sequence[Proposal]) -> None:
        """Unlike a server, this stores all of the proposals or none."""
        if proposals:
            with self._database.writing() as connection:
                write(connection, proposals)

    def timeseries(self, urn: str, aspect: str, limit: int) -> Sequence[Json]:
        event = tables.events.c
        query = select(event.value).where(event.urn == urn, event.aspect == aspect)
        with self._database.reading() as connection:
            newest = connection.execute(query.order_by(event.timestamp.desc()).limit(limit))
            return [json.loads(row.value) for row in newest]

    def changes(self, cursor: str | None) -> Changes:
        aspect = tables.aspects.c
        with self._database.reading() as connection:
            last = connection.scalar(select(func.max(aspect.sequence))) or 0
            if cursor is None:
                return Changes((), str(last))
            if not cursor.isdecimal() or int(cursor) > last:
                raise FeedUnavailable("feed_unavailable", "The feed cursor is another catalog's.")
            query = select(aspect.urn, aspect.aspect, aspect.sequence).order_by(aspect.sequence)
            rows = connection.execute(
                query.where(aspect.sequence > int(cursor)).limit(_FEED_PAGE)
            ).all()
        changed = tuple((row.urn, row.aspect) for row in rows)
        return Changes(changed, str(rows[-1].sequence) if rows else cursor)

    def find(self, by: Lookup, values: Collection[str]) -> set[str]:
        entity = tables.entities.c
        referenced = exists().where(tables.edges.c.destination == entity.urn)
        live = select(entity.urn).where(~entity.removed, or_(entity.stored, referenced))
        found: set[str] = set()
        with self._database.reading() as connection:
            for condition in _conditions(by, values):
                found.update(connection.scalars(live.where(condition)))
        folded = {value.lower() for value in values}
        return {urn for urn in found if dataset_key(urn) and (by != "urn" or urn.lower() in folded)}


def _conditions(by: Lookup, values: Collection[str]) -> Iterator[ColumnElement[bool]]:
    entity, term = tables.entities.c, tables.terms.c
    for part in batches(values, _BATCH):
        if by == "urn":
            yield entity.name_key.in_({name_key(urn) for urn in part})
        elif by == "name":
            # A range, so that the index serves it. "/" comes right after ".".
            for key in map(name_key, part):
                yield and_(entity.name_key >= key, entity.name_key < key[:-1] + "/")
        else:
            wanted = term.value.in_([f"{by}={value}" for value in part])
            yield entity.urn.in_(select(term.urn).where(term.field == "customProperties", wanted))


def _get(connection: Connection, urns: Collection[str], names: Collection[str]) -> Entities:
    column = tables.aspects.c
    query = select(column.urn, column.aspect, column.value, column.version)
    query = query.where(column.aspect.in_(list(names)))
    found: Entities = {}
    for part in batches(urns, _BATCH):
        for row in connection.execute(query.where(column.urn.in_(part))):
            found.setdefault(row.urn, {})[row.aspect] = Aspect(json.loads(row.value), row.version)
    return found
