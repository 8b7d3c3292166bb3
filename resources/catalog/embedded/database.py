"""The SQLite file: opening it, migrating it, and sharing it between processes."""

import fcntl
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from remediation_defs.model.errors import BadInput, Failure
from resources.catalog.embedded.tables import HEAD

_BUSY_SECONDS = 120
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        # With no pool there is nothing to close, and nothing for a fork or a thread to share.
        self._engine = create_engine(
            URL.create("sqlite", database=str(path)),
            poolclass=NullPool,
            connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
        )
        if not path.exists() or self._revision() != HEAD:
            self._migrate()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One consistent view, which neither waits for a writer nor delays one."""
        with self._connection("BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """All or nothing. Takes the write lock first, so that what it reads stays true."""
        with self._connection("PRAGMA cache_size = -65536", "BEGIN IMMEDIATE") as connection:
            yield connection
            connection.commit()

    @contextmanager
    def _connection(self, *statements: str) -> Iterator[Connection]:
        try:
            with self._engine.connect() as connection:
                for statement in statements:
                    connection.exec_driver_sql(statement)
                yield connection
        except DBAPIError as error:
            if getattr(error.orig, "sqlite_errorcode", None) in _DAMAGED:
                raise Failure(
                    "catalog_damaged",
                    f"The embedded catalog {self._path} is damaged: {error.orig}.",
                    "Restore it, or move it away and run `remediate catalog sync`.",
                ) from error
            raise self._unusable(error.orig) from error

    def _unusable(self, cause: object) -> Failure:
        return Failure(
            "catalog_unavailable",
            f"Cannot use the embedded catalog {self._path}: {cause}.",
            "Check its permissions, the free disk space, and that no other process is stuck on it.",
        )

    def _revision(self) -> str | None:
        with self.reading() as connection:
            ask = connection.exec_driver_sql
            if not ask("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").scalar():
                return None
            return ask("SELECT version_num FROM alembic_version").scalar()

    def _migrate(self) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            lock = self._path.with_name(self._path.name + ".lock").open("w")
        except OSError as error:
            raise self._unusable(error.strerror) from error
        # SQLite does not wait for its own lock when it changes the journal mode.
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            revision = self._revision()
            if revision and revision > HEAD:
                raise BadInput(
                    "catalog_too_new",
                    f"The embedded catalog {self._path} was written by a newer release.",
                    "Upgrade remediation-graph.",
                )
            if revision != HEAD:
                self._upgrade()

    def _upgrade(self) -> None:
        from alembic.command import upgrade
        from alembic.config import Config

        folder = str(Path(__file__).with_name("migrations"))
        with self._connection("PRAGMA journal_mode = WAL", "BEGIN IMMEDIATE") as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", folder.replace("%", "%%"))
            upgrade(config, HEAD)
            connection.commit()
