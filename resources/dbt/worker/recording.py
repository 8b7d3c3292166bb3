"""What a template does besides printing: the statements that it runs, and the config it sets."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from dbt.adapters.contracts.connection import AdapterResponse
from dbt.context.providers import RuntimeConfigObject
from dbt_common.clients.agate_helper import empty_table
from dbt_common.exceptions import DbtRuntimeError

from resources.dbt.project import Rendering, only_reads


class Recording:
    def __init__(self, rendering: Rendering) -> None:
        self._rendering = rendering
        self.statements: list[str] = []
        self.settings: list[tuple[str, str]] = []

    @property
    def wanted_statement(self) -> str | None:
        number = self._rendering.statement
        reached = number is not None and number < len(self.statements)
        return self.statements[number or 0] if reached else None

    @contextmanager
    def statements_of(self, adapter: Any) -> Iterator[None]:
        run = adapter.execute

        def execute(sql: str, *arguments: Any, **options: Any) -> Any:
            self.statements.append(str(sql))
            if self.wanted_statement is not None:
                raise DbtRuntimeError("The rest of the template is not needed.")
            if self._rendering.writes or only_reads(str(sql)):
                return run(sql, *arguments, **options)
            return AdapterResponse("not run"), empty_table()

        adapter.execute = execute
        try:
            yield
        finally:
            del adapter.execute

    def config(self, node: Any) -> Any:
        return _Config(node, self.settings)


class _Config(RuntimeConfigObject):  # type: ignore[misc]
    def __init__(self, node: Any, settings: list[tuple[str, str]]) -> None:
        super().__init__(node)
        self._settings = settings

    def __call__(self, *arguments: Any, **options: Any) -> str:
        given = arguments[0] if arguments and isinstance(arguments[0], Mapping) else options
        for name, value in given.items():
            setting = str(name).replace("_hook", "-hook")
            self._settings += [(setting, text) for text in _strings(value)]
        return ""


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield "".join(value)  # without dbt's own string types, which the caller cannot load
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)
