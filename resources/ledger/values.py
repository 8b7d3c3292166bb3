"""JSON values by namespace and key, for sensors' snapshots and the kinds' own state."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from resources.batches import batches
from resources.ledger.database import Database
from resources.ledger.tables import entries

_BATCH = 500  # keys in one statement, well under both engines' limits on parameters


@dataclass(frozen=True)
class Values:
    _database: Database

    def get(self, namespace: str, keys: Iterable[str]) -> dict[str, Any]:
        """The values of those keys that have one."""
        with self._database.read() as connection:
            return {
                row.key: row.value
                for among in _among(namespace, keys)
                for row in connection.execute(entries.select().where(among))
            }

    def find(self, namespace: str, key: str) -> Any:
        """None if the key has no value."""
        return self.get(namespace, [key]).get(key)

    def put(self, namespace: str, values: Mapping[str, Any]) -> None:
        """Write all of them or none. A value of None deletes its key."""
        rows = [
            {"namespace": namespace, "key": key, "value": value}
            for key, value in values.items()
            if value is not None
        ]
        with self._database.write() as connection:
            _delete(connection, namespace, values)
            if rows:
                connection.execute(entries.insert(), rows)

    def delete(self, namespace: str, keys: Iterable[str]) -> None:
        with self._database.write() as connection:
            _delete(connection, namespace, keys)

    def list(self, namespace: str, limit: int | None = None) -> dict[str, Any]:
        """In key order."""
        query = entries.select().filter_by(namespace=namespace).order_by(entries.c.key)
        return {row.key: row.value for row in self._database.rows(query.limit(limit))}


def _delete(connection: sa.Connection, namespace: str, keys: Iterable[str]) -> None:
    for among in _among(namespace, keys):
        connection.execute(entries.delete().where(among))


def _among(namespace: str, keys: Iterable[str]) -> Iterator[sa.ColumnElement[bool]]:
    if isinstance(keys, str):
        raise TypeError("expected a collection of keys, not one key")
    for batch in batches(keys, _BATCH):
        yield (entries.c.namespace == namespace) & entries.c.key.in_(batch)
