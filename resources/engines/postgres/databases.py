"""A disposable server, and the databases on it. The current clone's have the warehouse's names."""

import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass

import psycopg2

from remediation_defs.model.errors import Failure
from remediation_defs.model.relation import quote
from remediation_defs.model.settings.sandbox import SandboxSettings
from remediation_defs.model.values import digest_of
from resources.engines.postgres.choice import start_server
from resources.engines.postgres.server import ADMIN, connect, private_folder
from resources.engines.postgres.session import Session
from resources.engines.sql_text import literal

_MAJOR = "current_setting('server_version_num')::int / 10000"


@dataclass(frozen=True)
class Origin:
    """What the sandbox imitates of one source database."""

    major: int
    collation: str
    ctype: str
    time_zone: str
    date_style: str
    search_path: str
    roles: list[str]

    @classmethod
    def read(cls, source: Session) -> "Origin":
        (row,) = source.run(
            f"SELECT {_MAJOR}, datcollate::text, datctype::text, current_setting('TimeZone'),"
            " current_setting('DateStyle'), current_setting('search_path'),"
            " ARRAY(SELECT rolname::text FROM pg_roles WHERE rolname !~ '^pg_')"
            " FROM pg_database WHERE datname = current_database()"
        )
        return cls(*row)


class Databases:
    def __init__(
        self,
        origins: Mapping[str, Origin],
        role: str,
        settings: SandboxSettings,
        progress: Callable[[str], None],
    ) -> None:
        self._databases, self._role, self._seconds = list(origins), role, settings.timeout_seconds
        first = next(iter(origins.values()))
        with ExitStack() as stack:
            folder = stack.enter_context(private_folder())
            server, why = start_server(folder, first.major, settings, progress)
            stack.callback(server.stop)
            self.socket = server.socket
            self._admin = stack.enter_context(closing(self.session("template1", ADMIN)))
            ((major,),) = self._admin.run(f"SELECT {_MAJOR}")
            self.notes = [f"Ran on PostgreSQL {major}, in {server.place}{why}."]
            if major != first.major:
                self.notes.append(f"The warehouse runs PostgreSQL {first.major}, not {major}.")
            self._create_roles(first, {name for o in origins.values() for name in o.roles})
            for database, origin in origins.items():
                self._create_database(database, origin)
            self.close = weakref.finalize(self, stack.pop_all().close)

    def session(self, database: str, user: str = "") -> Session:
        try:
            raw = connect(self.socket, database, user or self._role)
        except psycopg2.Error as error:
            raise Failure(
                "connection_lost",
                "The sandbox's PostgreSQL server has stopped.",
                "Try again, with a higher `sandbox.memory_mb` or `sandbox.lifetime_seconds`.",
            ) from error
        return Session(raw, self._seconds, "the sandbox")

    def park_copy(self, clone: str) -> None:
        self._disconnect()
        for database in self._databases:
            self._admin.run(
                f"CREATE DATABASE {_parked(clone, database)} TEMPLATE {quote(database)}"
                f" OWNER {quote(self._role)}"
            )

    def swap(self, current: str, parked: str) -> None:
        self._disconnect()
        self._admin.run(
            ";".join(
                f"ALTER DATABASE {quote(name)} RENAME TO {_parked(current, name)};"
                f"ALTER DATABASE {_parked(parked, name)} RENAME TO {quote(name)}"
                for name in self._databases
            )
        )

    def drop(self, parked: str) -> None:
        for database in self._databases:
            self._admin.run(f"DROP DATABASE {_parked(parked, database)}")

    def _disconnect(self) -> None:
        """A database in use cannot be copied or renamed. The server's own wait is much coarser."""
        others = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = ANY($1)"
        deadline = time.monotonic() + 30
        while self._admin.run(others, [self._databases]) and time.monotonic() < deadline:
            time.sleep(0.002)

    def _create_roles(self, origin: Origin, names: set[str]) -> None:
        """Ours can run no program and write no file. The rest are names for grants to refer to."""
        role = quote(self._role)
        statements = [
            f"CREATE ROLE {role} LOGIN",
            f"ALTER ROLE {role} SET statement_timeout = '{self._seconds}s'",
        ]
        for name in sorted(names - {self._role, ADMIN}):
            statements.append(f"CREATE ROLE {quote(name)} ROLE {role}")
        self._admin.run(";".join(statements))
        for name, value in (("TimeZone", origin.time_zone), ("DateStyle", origin.date_style)):
            if self._admin.attempt(f"ALTER ROLE {role} SET {name} = {literal(value)}"):
                self.notes.append(f"The sandbox lacks the warehouse's {name}, {value}.")

    def _create_database(self, name: str, origin: Origin) -> None:
        self._admin.run(f"DROP DATABASE IF EXISTS {quote(name)}")
        create = f"CREATE DATABASE {quote(name)} OWNER {quote(self._role)} TEMPLATE template0"
        locale = f"LC_COLLATE {literal(origin.collation)} LC_CTYPE {literal(origin.ctype)}"
        if self._admin.attempt(f"{create} {locale}"):
            self._admin.run(create)
            self.notes.append(
                f"The sandbox lacks the locale {origin.collation}, so text may sort differently."
            )
        with closing(self.session(name, ADMIN)) as session:
            session.run(f"ALTER SCHEMA public OWNER TO {quote(self._role)}")


def _parked(clone: str, database: str) -> str:
    return f"clone_{digest_of([clone, database])[:24]}"
