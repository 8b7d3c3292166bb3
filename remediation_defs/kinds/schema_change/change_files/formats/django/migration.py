"""Reading one migration, after replaying those that it depends on."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import lru_cache, partial
from graphlib import CycleError, TopologicalSorter
from pathlib import PurePath

from remediation_defs.kinds.schema_change.change_files.formats.django.operations import (
    App,
    UnreadOperationError,
)
from remediation_defs.kinds.schema_change.change_files.formats.python_calls import (
    read_call,
    run_sql,
)
from remediation_defs.kinds.schema_change.change_files.formats.python_code import (
    PythonCode,
    parse_python,
)
from remediation_defs.kinds.schema_change.change_files.formats.python_values import (
    Call,
    Function,
    Symbol,
    call_of,
)
from remediation_defs.kinds.schema_change.change_files.problems import LineError
from remediation_defs.kinds.schema_change.change_files.script import Script

Nearby = Callable[[str], Mapping[str, bytes]]
_Migration = Mapping[str, object]  # the attributes of a file's `Migration` class


def read_migration(code: PythonCode, path: PurePath, nearby: Nearby, script: Script) -> None:
    migration = code.classes["Migration"].maps[0]
    files = {PurePath(name).stem: data for name, data in nearby("*.py").items()}
    files.pop(path.stem, None)
    app = App(_label(path, migration, files))
    for earlier in _history(migration, app.label, files):
        _replay(app, earlier.get("operations"))
    app.is_used_elsewhere = partial(_is_used_elsewhere, path, nearby)
    _read(code, app, migration.get("operations"), script, 1)


def _read(code: PythonCode, app: App, operations: object, script: Script, line: int) -> None:
    for operation in map(call_of, operations if isinstance(operations, list) else [None]):
        if operation is None:
            script.block(line, "operations", "they are only known when the migration runs")
            continue
        line, shown = operation.line, f"{operation.name}(...)"
        name = operation.name if operation.path.startswith("django.") else ""
        if name == "SeparateDatabaseAndState":
            _read(code, deepcopy(app), operation.get(0, "database_operations") or [], script, line)
            _replay(app, operation.get(1, "state_operations"))
            script.pass_over(line, shown, "its state operations change no table")
        elif name == "RunSQL":
            _run_sql(operation, script)
            _replay(app, operation.get(2, "state_operations"))
        elif name == "RunPython":
            _run_python(code, operation, script)
        else:
            try:
                statements = app.apply(operation)
            except UnreadOperationError as error:
                script.block(line, shown, str(error))
                continue
            if not statements:
                script.pass_over(line, shown)
            for sql in statements:
                script.run(line, sql)


def _run_sql(operation: Call, script: Script) -> None:
    sql = operation.get(0, "sql")
    for each in sql if isinstance(sql, list) else [sql]:
        if not _is_noop(each):
            run_sql(script, operation.line, each[0] if isinstance(each, list) and each else each)


def _run_python(code: PythonCode, operation: Call, script: Script) -> None:
    function = operation.get(0, "code")
    if isinstance(function, Function):
        code.follow(function, (Symbol("apps"), Symbol("schema_editor")), partial(read_call, script))
    elif not _is_noop(function):
        script.block(operation.line, "RunPython(...)", "it runs code that is not in this file")
        return
    script.pass_over(operation.line, "RunPython(...)", "apart from its SQL, it changes rows only")


def _is_noop(value: object) -> bool:
    return isinstance(value, Symbol) and bool(re.fullmatch(r"django\..*\.noop", value.path))


def _replay(app: App, operations: object) -> None:
    """Changes the models alone."""
    for operation in filter(None, map(call_of, operations if isinstance(operations, list) else ())):
        if operation.name == "SeparateDatabaseAndState":
            _replay(app, operation.get(1, "state_operations"))
        elif operation.name == "RunSQL":
            _replay(app, operation.get(2, "state_operations"))
        else:
            with suppress(UnreadOperationError):
                app.apply(operation)


def _pairs(migration: _Migration, attribute: str) -> Iterator[tuple[str, str]]:
    listed = migration.get(attribute)
    for each in listed if isinstance(listed, list) else ():
        if isinstance(each, list) and len(each) == 2:
            yield str(each[0]), str(each[1])


def _label(path: PurePath, migration: _Migration, files: Mapping[str, bytes]) -> str:
    """The app's folder, unless its dependencies show that it has chosen another label."""
    folder = path.parent.parent.name
    own = sorted((name, app) for app, name in _pairs(migration, "dependencies") if name in files)
    return folder if not own or folder in (app for _, app in own) else own[-1][1]


def _history(migration: _Migration, label: str, files: Mapping[str, bytes]) -> list[_Migration]:
    """The app's migrations that run before this one, in order. None if one of them is missing."""
    found = {name: _attributes(data) for name, data in files.items()}
    squashed = {old: new for new in found for _, old in _pairs(found[new], "replaces")}

    def parents(child: _Migration) -> list[str]:
        names = (name for app, name in _pairs(child, "dependencies") if app == label)
        return [name if name in found else squashed.get(name, name) for name in names]

    graph: dict[str, list[str]] = {}
    waiting = parents(migration)
    while waiting:
        if not found.get(name := waiting.pop()):
            return []
        if name not in graph:
            graph[name] = parents(found[name])
            waiting += graph[name]
    try:
        return [found[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError:
        return []


@lru_cache(maxsize=1024)  # each new migration of an app has the same ones before it
def _attributes(data: bytes) -> _Migration:
    try:
        code = PythonCode(parse_python(data.decode("utf-8-sig", errors="replace")), Script())
    except LineError:
        return {}
    return code.classes["Migration"].maps[0] if "Migration" in code.classes else {}


def _is_used_elsewhere(path: PurePath, nearby: Nearby, mention: str) -> bool:
    """`mention` is a pattern for the text of one field."""
    pattern = re.compile(rf"{mention}['\"]", re.IGNORECASE | re.DOTALL)
    return any(
        pattern.search(operation)
        for name, data in nearby("../../*/migrations/*.py").items()
        if PurePath(name).parent.parent.name != path.parent.parent.name
        for operation in data.decode(errors="replace").split("migrations.")
    )
