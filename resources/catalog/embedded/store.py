"""The catalog port on SQLite. Every read is an index lookup, so a larger catalog is no slower."""

import json
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, exists, func, or_, select

from resources.catalog.batches import batches
from resources.catalog.embedded import tables
from resources.catalog.embedded.database import Database
from resources.catalog.embedded.indexing import SEARCH_FIELDS, table_name
from resources.catalog.embedded.writing import write
from resources.catalog.port import (
    Aspect,
    Changes,
    Edge,
    Entities,
    FeedUnavailable,
    Json,
    Lookup,
    Page,
    Proposal,
)
from resources.catalog.urns import name_matches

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
        with self._database.reading() as connection:
            urns = connection.scalars(query.order_by(entity.urn).limit(self._page_size + 1)).all()
            page = urns[: self._page_size]
            return Page(_get(connection, page, aspects), page[-1] if page != urns else None)

    def edges(
        self, urns: Collection[str], names: Collection[str], direction: Literal["in", "out"]
    ) -> Sequence[Edge]:
        edge = tables.edges.c
        end = edge.destination if direction == "in" else edge.source
        query = select(edge.source, edge.name, edge.destination).where(edge.name.in_(list(names)))
        with self._database.reading() as connection:
            return sorted(
                {
                    Edge(*row)
                    for part in batches(urns, _BATCH)
                    for row in connection.execute(query.where(end.in_(part)))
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
            newest = connection.scalars(query.order_by(event.timestamp.desc()).limit(limit))
            return [json.loads(text) for text in newest]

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
        entity, term = tables.entities.c, tables.terms.c
        referenced = exists().where(tables.edges.c.destination == entity.urn)
        live = select(entity.urn).where(~entity.removed, or_(entity.stored, referenced))
        found: set[str] = set()
        with self._database.reading() as connection:
            for part in batches(values, _BATCH):
                if by == "dbt_unique_id":
                    pairs = [f"{by}={value}" for value in part]
                    query = live.join(tables.terms, term.urn == entity.urn).where(
                        term.field == "customProperties", term.value.in_(pairs)
                    )
                else:
                    query = live.where(entity.table_name.in_({table_name(v) for v in part}))
                found.update(connection.scalars(query))
        if by == "urn":
            folded = {value.lower() for value in values}
            return {urn for urn in found if urn.lower() in folded}
        if by == "name":
            return {urn for urn in found if any(name_matches(urn, value) for value in values)}
        return {urn for urn in found if urn.startswith("urn:li:dataset:")}


def _get(connection: Connection, urns: Collection[str], names: Collection[str]) -> Entities:
    column = tables.aspects.c
    query = select(column.urn, column.aspect, column.value, column.version)
    query = query.where(column.aspect.in_(list(names)))
    found: Entities = {}
    for part in batches(urns, _BATCH):
        for urn, name, text, version in connection.execute(query.where(column.urn.in_(part))):
            found.setdefault(urn, {})[name] = Aspect(json.loads(text), version)
    return found
