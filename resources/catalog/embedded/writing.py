"""Applies proposals in order, in memory, then stores the outcome in a few statements."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, func, select, update
from sqlalchemy.dialects.sqlite import insert

from resources.batches import batches
from resources.catalog.embedded import tables
from resources.catalog.embedded.indexing import edges_of, name_key, terms_of
from resources.catalog.embedded.patching import patched
from resources.catalog.port import Aspect, Conflict, Json, Proposal
from resources.catalog.registry import TIMESERIES
from resources.catalog.urns import DBT_DATASETS, entity_type
from resources.catalog.validation import check_target, rejection, validated

_Key = tuple[str, str]  # URN and aspect name


def write(connection: Connection, proposals: Sequence[Proposal]) -> None:
    for part in batches(proposals, 2000):
        batch = _Batch(connection, {proposal.urn for proposal in part})
        for proposal in part:
            batch.apply(proposal)
        batch.pair_siblings()
        batch.store()


class _Batch:
    def __init__(self, connection: Connection, urns: Iterable[str]) -> None:
        self._connection = connection
        self._loaded: set[str] = set()
        self._stored: dict[_Key, tuple[str, int]] = {}
        self._changed: dict[_Key, Aspect] = {}
        self._events: list[Json] = []
        self._load(urns)

    def apply(self, proposal: Proposal) -> None:
        urn, name, value = proposal.urn, proposal.aspect, proposal.value
        check_target(urn, name)
        current = self._aspect(urn, name)
        found = current.version if current else -1
        if proposal.if_version not in (None, found):
            raise Conflict(
                "catalog_conflict",
                f"Expected version {proposal.if_version} of {name} on {urn}, but found {found}.",
                "Try again.",
            )
        if proposal.change == "PATCH":
            try:
                value = patched(name, current.value if current else None, value)
            except ValueError as error:
                raise rejection(urn, name, error) from None
            except (AttributeError, KeyError, TypeError):
                raise rejection(urn, name, "the patch does not fit the aspect's shape") from None
        checked = validated(urn, name, value, self._value)
        if name in TIMESERIES:
            self._events.append(_event(urn, name, checked))
        else:
            self._put(urn, name, checked)

    def pair_siblings(self) -> None:
        """As the server's hook does: a dbt node and the table that it describes or builds."""
        touched = (urn for urn, name in self._changed if name in ("upstreamLineage", "subTypes"))
        pairs = [pair for urn in dict.fromkeys(touched) for pair in self._sibling_pair(urn)]
        self._load(urn for pair in pairs for urn in pair)
        for node, table in pairs:
            for urn, other in ((node, table), (table, node)):
                current = self._value(urn, "siblings") or {"siblings": [], "primary": urn == node}
                if other not in current["siblings"]:
                    merged = {**current, "siblings": [*current["siblings"], other]}
                    self._put(urn, "siblings", merged)

    def store(self) -> None:
        last = self._connection.scalar(select(func.max(tables.aspects.c.sequence))) or 0
        aspects, edges, terms = [], [], []
        for sequence, ((urn, name), aspect) in enumerate(self._changed.items(), last + 1):
            writer: Json = {"urn": urn, "aspect": name}
            text = json.dumps(aspect.value, separators=(",", ":"))
            aspects.append(
                writer | {"value": text, "version": aspect.version, "sequence": sequence}
            )
            edges += [writer | vars(edge) for edge in set(edges_of(urn, name, aspect.value))]
            terms += [writer | {"field": f, "value": v} for f, v in terms_of(name, aspect.value)]
        replaced = [{"u": urn, "a": name} for urn, name in self._changed.keys() & self._stored]
        for table, rows in ((tables.edges, edges), (tables.terms, terms)):
            mine = (table.c.urn == bindparam("u"), table.c.aspect == bindparam("a"))
            self._run(delete(table).where(*mine), replaced)
            self._run(insert(table), rows)
        self._run(_replacing(tables.aspects), aspects)
        self._run(_replacing(tables.events), self._events)
        self._store_entities({edge["destination"] for edge in edges})

    def _store_entities(self, referenced: set[str]) -> None:
        table = tables.entities
        written = {urn for urn, _ in self._changed} | {event["urn"] for event in self._events}
        datasets = {urn for urn in referenced if urn.startswith("urn:li:dataset:")} - written
        mark = insert(table).on_conflict_do_update(index_elements=["urn"], set_={"stored": True})
        self._run(mark, [_entity(urn, stored=True) for urn in written])
        mention = insert(table).on_conflict_do_nothing()
        self._run(mention, [_entity(urn, stored=False) for urn in datasets])
        statuses = [
            {"u": urn, "r": aspect.value.get("removed", False)}
            for (urn, name), aspect in self._changed.items()
            if name == "status"
        ]
        remove = update(table).where(table.c.urn == bindparam("u")).values(removed=bindparam("r"))
        self._run(remove, statuses)

    def _sibling_pair(self, urn: str) -> Iterator[tuple[str, str]]:
        upstreams = [
            upstream["dataset"]
            for upstream in (self._value(urn, "upstreamLineage") or {}).get("upstreams", ())
        ]
        on_dbt = [upstream for upstream in upstreams if upstream.startswith(DBT_DATASETS)]
        if not urn.startswith(DBT_DATASETS):
            if len(on_dbt) == 1:
                yield on_dbt[0], urn
        elif len(upstreams) == 1 and not on_dbt:
            subtypes = (self._value(urn, "subTypes") or {}).get("typeNames", ())
            if any(subtype.lower() == "source" for subtype in subtypes):
                yield urn, upstreams[0]

    def _put(self, urn: str, name: str, value: Json) -> None:
        current = self._aspect(urn, name)
        if current is None or current.value != value:
            self._changed[urn, name] = Aspect(value, current.version + 1 if current else 1)

    def _aspect(self, urn: str, name: str) -> Aspect | None:
        if (urn, name) in self._changed:
            return self._changed[urn, name]
        if urn not in self._loaded:
            self._load([urn])
        stored = self._stored.get((urn, name))
        return Aspect(json.loads(stored[0]), stored[1]) if stored else None

    def _value(self, urn: str, name: str) -> Json | None:
        aspect = self._aspect(urn, name)
        return aspect.value if aspect else None

    def _load(self, urns: Iterable[str]) -> None:
        columns = tables.aspects.c
        query = select(columns.urn, columns.aspect, columns.value, columns.version)
        for part in batches(set(urns) - self._loaded, 500):
            for row in self._connection.execute(query.where(columns.urn.in_(part))):
                self._stored[row.urn, row.aspect] = (row.value, row.version)
            self._loaded.update(part)

    def _run(self, statement: Any, rows: list[Json]) -> None:
        if rows:
            self._connection.execute(statement, rows)


def _replacing(table: Table) -> Any:
    return insert(table).prefix_with("OR REPLACE")


def _entity(urn: str, *, stored: bool) -> Json:
    kind = entity_type(urn)
    name = name_key(urn) if kind == "dataset" else None
    return {"urn": urn, "type": kind, "name_key": name, "stored": stored, "removed": False}


def _event(urn: str, aspect: str, value: Json) -> Json:
    """A run ID is no part of an event's identity, so a retry with the same time overwrites."""
    partition = value.get("partitionSpec", {}).get("partition", "FULL_TABLE_SNAPSHOT")
    return {
        "urn": urn,
        "aspect": aspect,
        "timestamp": value["timestampMillis"],
        "identity": json.dumps([value.get("messageId"), partition]),
        "value": json.dumps(value),
    }
