"""Keeps captures in a DuckDB file of their own, outside every clone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

import duckdb

from remediation_defs.model.relation import Column
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.captures.comparison import compare
from resources.engines.captures.keys import Key, Stored, became_float, keys_for, places_query
from resources.engines.duckdb.connection import OFFLINE, OWN_PREFIX, Connection
from resources.engines.duckdb.containment import Fence, contain
from resources.engines.interface import Capture, Comparison


class CaptureStore:
    def __init__(self, folder: Path, settings: SandboxSettings) -> None:
        self._folder, self._settings = folder, settings
        self._connection: Connection | None = None
        self._fence: Fence | None = None
        self._stored: dict[str, list[Stored]] = {}
        self._numbers = count()

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            # DuckDB's limit leaves out some of what it allocates.
            memory = f"{self._settings.memory_mb * 5 // 8}MiB"
            file = self._folder / f"{OWN_PREFIX}.duckdb"
            raw = duckdb.connect(file, config={**OFFLINE, "memory_limit": memory})
            self._connection = Connection(raw, self._settings.timeout_seconds)
            if self._fence:
                contain(raw, self._fence)
        return self._connection

    def confine(self, fence: Fence) -> None:
        """A locked instance cannot be changed, so another fence means another start."""
        if fence != self._fence:
            self.close()
            self._fence = fence

    def another_connection(self) -> Connection:
        return Connection(self.connection.raw.cursor(), self._settings.timeout_seconds, self._fence)

    def keep(
        self,
        connection: Connection,
        query: str,
        columns: tuple[Column, ...],
        families: Sequence[str] = (),
    ) -> Capture:
        """Store a query's rows. `families` says what columns that arrive as text really hold."""
        table = f"{OWN_PREFIX}.main.capture_{next(self._numbers)}"
        names = [f"c{position}" for position in range(len(columns))]
        connection.run(f"CREATE TABLE {table} ({', '.join(names)}) AS {query}")
        counts = ", ".join(f"count({name})" for name in names)
        ((rows, *filled),) = connection.run(f"SELECT count(*), {counts} FROM {table}")
        types = connection.raw.sql(f"FROM {table}").types
        self._stored[table] = list(map(Stored, types, families or [""] * len(types)))
        all_null = frozenset(position for position, found in enumerate(filled) if not found)
        return Capture(table, columns, rows, all_null)

    def compare(
        self,
        first: Capture,
        second: Capture,
        pairs: Sequence[tuple[int, int]] | None = None,
        tolerance: float = 0.0,
    ) -> Comparison:
        """Compare columns by position, or only these pairs of positions.

        Numbers compare by value whatever their type, floats to 12 digits; '1' is not 1.
        A decimal in the first keeps all its digits against a float in the second.
        """
        if pairs is None:
            shared = min(len(first.columns), len(second.columns))
            if extra := first.columns[shared:] + second.columns[shared:]:
                return Comparison(first.rows, second.rows, tuple(c.name for c in extra))
            pairs = [(position, position) for position in range(shared)]
        if not pairs:
            return Comparison(max(first.rows - second.rows, 0), max(second.rows - first.rows, 0))
        named = [
            (key, first.columns[a].name)
            for a, b in pairs
            for key in self._keys(first, a, second, b)
        ]
        keys, names = zip(*named, strict=True)
        return compare(self.connection, (first, second), keys, names, tolerance)

    def close(self) -> None:
        if self._connection:
            # The log is enough to start again from, and most often nobody does.
            self._connection.attempt("PRAGMA disable_checkpoint_on_shutdown")
            self._connection.close()
            self._connection = None

    def _keys(self, first: Capture, a: int, second: Capture, b: int) -> list[Key]:
        was, now = self._stored[first.id][a], self._stored[second.id][b]
        if became_float(was, now) and (
            found := self.connection.run(places_query(first.id, f"c{a}"))
        ):
            was = replace(was, places=found[0][0])
        return keys_for(f"c{a}", was, f"c{b}", now)
