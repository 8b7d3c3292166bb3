"""The PostgreSQL sandbox. Our queries and dbt both use a role with no power outside the data."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from remediation_defs.model.relation import Column, Relation
from resources.engines.interface import Capture, Row, Tables, Target
from resources.engines.postgres import capturing
from resources.engines.postgres.databases import Databases, Origin
from resources.engines.postgres.definitions import copy_foundations, read_definitions
from resources.engines.postgres.loading import PORTABLE, Loader
from resources.engines.postgres.server import ADMIN, PORT
from resources.engines.postgres.session import Session
from resources.engines.postgres.warehouse import PostgresWarehouse
from resources.engines.sandbox import Sandbox


class PostgresSandbox(Sandbox):
    dialect = "postgres"

    def _start(self, stack: ExitStack, progress: Callable[[str], None]) -> None:
        self._warehouse = PostgresWarehouse(self._targets, self._settings)
        self._origins = {}
        for database in self._warehouse.databases:
            with self._warehouse.visit(database) as source:
                self._origins[database] = Origin.read(source)
        # The profile's own name, since projects build schema names from `target.user`.
        self._role = str(self._target.output.get("user") or "dbt")
        self._session: Session | None = None
        # By clone and database: definitions that wait for a table that has not been loaded.
        self._waiting: dict[str, dict[str, list[str]]] = {self.current: {}}
        self._databases = Databases(self._origins, self._role, self._settings, progress)
        stack.callback(self._databases.close)
        stack.callback(self._disconnect)
        self._notes += self._databases.notes

    @property
    def notes(self) -> tuple[str, ...]:
        return super().notes if self.sampled else (*super().notes, "No table was sampled.")

    def load(
        self, relations: Collection[Relation], files: Mapping[Relation, str] | None = None
    ) -> None:
        for database in self._warehouse.databases:
            with (
                self._warehouse.visit(database) as source,
                closing(self._databases.session(database)) as copy,
            ):
                self._load(database, source, copy, [r for r in relations if r.database == database])

    def profile(self, target: Target, workspace: Path, readable: Collection[str]) -> dict[str, Any]:
        self.focus(target)
        return {
            "type": "postgres",
            "host": str(self._databases.socket),
            "port": PORT,
            "user": self._role,
            "password": "",
            "dbname": target.database,
            "schema": target.schema,
            "search_path": self._search_path(),
            "threads": 1,
        }

    def release(self) -> None:
        """The server takes many connections, so ours is in nobody's way."""

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        return self._connected().run(sql, parameters)

    def describe(self, query: str) -> tuple[Column, ...]:
        return capturing.describe(self._connected(), query)

    def tables(self) -> Tables:
        found = self._connected().tables()
        for database in self._origins.keys() - {self._target.database}:
            with closing(self._databases.session(database)) as session:
                found |= session.tables()
        return found

    def capture(self, query: str) -> Capture:
        return capturing.capture(self._connected(), query, self._captures, self._folder)

    def _copy_current(self, clone: str) -> None:
        self._waiting[clone] = dict(self._waiting[self.current])
        self._databases.park_copy(self.current)

    def _swap_in(self, clone: str) -> None:
        self._databases.swap(self.current, clone)

    def _delete(self, clone: str) -> None:
        self._databases.drop(clone)

    def _load(
        self, database: str, source: Session, copy: Session, relations: list[Relation]
    ) -> None:
        source.run(f"{PORTABLE.format('LOCAL')}; SET LOCAL search_path = pg_catalog")
        copy.run(f"{PORTABLE.format('')}; SET check_function_bodies = off")
        waiting = self._waiting[self.current]
        if database not in waiting:
            with closing(self._databases.session(database, ADMIN)) as admin:
                self._notes += copy_foundations(source, copy, admin)
            waiting[database] = copy.attempt_all(read_definitions(source))
        loader = Loader(source, copy, self._settings.sample_rows)
        loader.load(relations, self._search_path(database))
        waiting[database] = copy.attempt_all(waiting[database])
        self._notes += loader.notes
        self.sampled |= loader.sampled

    def _search_path(self, database: str = "") -> str:
        own = None if database else self._target.output.get("search_path")
        return str(own or self._origins[database or self._target.database].search_path)

    def _connected(self) -> Session:
        if self._session is None:
            self._session = self._databases.session(self._target.database)
            self._session.run("SELECT set_config('search_path', $1, false)", [self._search_path()])
        return self._session

    def _disconnect(self) -> None:
        if self._session:
            self._session.close()
            self._session = None
