"""Transactions on SQLite or PostgreSQL, on a schema that is up to date."""

import sqlite3
import time
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from remediation_defs.model.errors import BadInput, Failure

_SCHEMA = Path(__file__).with_name("schema")
_BUSY_SECONDS = 60
_WRITER_LOCK = 0x52454D44  # any number; it names our advisory lock
# A machine that vanishes in a transaction would otherwise keep that lock for hours.
_IDLE_LIMIT = f"SET LOCAL idle_in_transaction_session_timeout = '{_BUSY_SECONDS}s'"


class Database:
    def __init__(self, url: sa.URL | str) -> None:
        self._sqlite = sa.make_url(url).get_backend_name() == "sqlite"
        patience = {} if self._sqlite else {"connect_timeout": _BUSY_SECONDS // 3}
        self._engine = sa.create_engine(
            url, pool_pre_ping=True, hide_parameters=True, connect_args=patience
        )
        # A sensor's process lives long, and opens the ledger on every tick.
        weakref.finalize(self, self._engine.dispose)
        if self._sqlite:
            sa.event.listen(self._engine, "connect", _configure_sqlite)
        self._upgrade()

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                yield connection
        except sa.exc.DatabaseError as error:
            cause = " ".join(str(error.orig).split())
            raise Failure(
                "ledger_unavailable",
                f"Cannot use the ledger at {self._engine.url.database}: {cause}.",
                "Check that it is reachable, writable and not on a full disk, then retry.",
            ) from error

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """One writer at a time on both engines, so what a transaction read stays true."""
        with self.read() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                connection.exec_driver_sql(_IDLE_LIMIT)
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_WRITER_LOCK)))
            yield connection

    def rows(self, query: sa.Select[Any]) -> Sequence[sa.Row[Any]]:
        with self.read() as connection:
            return connection.execute(query).all()

    def first(self, query: sa.Select[Any]) -> sa.Row[Any] | None:
        return next(iter(self.rows(query.limit(1))), None)

    def now(self, connection: sa.Connection) -> float:
        """By the one clock that all its users share."""
        if self._sqlite:
            return time.time()
        epoch = sa.text("SELECT extract(epoch FROM clock_timestamp())")
        return float(connection.execute(epoch).scalar_one())

    def _upgrade(self) -> None:
        known = sorted(path.name.split("_")[0] for path in _SCHEMA.glob("versions/[0-9]*.py"))
        with self.read() as connection:
            found = None
            if sa.inspect(connection).has_table("ledger_version"):
                found = connection.scalar(sa.text("SELECT version_num FROM ledger_version"))
        if found == known[-1]:
            return
        if found and found not in known:
            raise BadInput(
                "ledger_too_new",
                f"The ledger at {self._engine.url.database} was written by a later version.",
                "Upgrade remediation-graph.",
            )
        # Alembic is slow to import, and nearly every start can do without it.
        from alembic import command, config

        alembic = config.Config()
        alembic.set_main_option("script_location", str(_SCHEMA).replace("%", "%%"))
        with self.write() as connection:
            alembic.attributes["connection"] = connection
            command.upgrade(alembic, "head")


def put(
    connection: sa.Connection, table: sa.Table, key: dict[str, Any], values: dict[str, Any]
) -> None:
    """Update the row with this key, or insert it. Call it inside `write`."""
    if not connection.execute(table.update().filter_by(**key).values(values)).rowcount:
        connection.execute(table.insert().values(key | values))


def _configure_sqlite(connection: sqlite3.Connection, _record: object) -> None:
    connection.isolation_level = None  # `write` begins transactions itself
    connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            # Switching a new file to WAL does not wait for the busy timeout.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
