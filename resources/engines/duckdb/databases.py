"""The databases that dbt-duckdb profiles name."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote as escape

from remediation_defs.model.errors import BadInput
from resources.engines.interface import Target

_MEMORY = ":memory:"
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+]+:")


@dataclass(frozen=True)
class Database:
    name: str
    location: str = field(repr=False)  # a connection string may hold a password
    file: Path | None  # None for one in memory or on a server
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, compare=False)

    @property
    def in_memory(self) -> bool:
        return self.location.startswith(_MEMORY)

    @property
    def file_name(self) -> str:
        """Of its copy. DuckDB names a database after its file, and views may embed that name."""
        if self.file and _name_from(self.file.name) == self.name:
            return self.file.name
        return f"{escape(self.name, safe=' ')}.duckdb"


def databases_of(target: Target) -> list[Database]:
    """The one that the profile opens, then those it attaches."""
    own = {"path": target.output.get("path") or _MEMORY}
    return [_database(entry, target.folder) for entry in (own, *attachments_of(target))]


def attachments_of(target: Target) -> list[Mapping[str, Any]]:
    return list(target.output.get("attach") or ())


def all_databases(targets: Iterable[Target]) -> list[Database]:
    found: dict[str, Database] = {}
    for target in targets:
        for database in databases_of(target):
            known = found.setdefault(database.name.lower(), database)
            if known.location != database.location:
                places = f": {known.file} and {database.file}" if known.file else ""
                raise BadInput(
                    "ambiguous_database",
                    f"Two different databases are both named {database.name}{places}.",
                    "Rename one, or give each project a REMEDIATION_HOME of its own.",
                )
    return list(found.values())


def _database(entry: Mapping[str, Any], folder: Path) -> Database:
    path = str(entry.get("path") or _MEMORY)
    options = dict(entry.get("options") or {})
    options |= {key: entry[key] for key in ("type", "secret") if entry.get(key)}
    name = str(entry.get("alias") or _name_from(path)).strip('"')
    on_server = str(options.get("type", "duckdb")).lower() in ("postgres", "mysql")
    if path.startswith(_MEMORY) or on_server or _SCHEME.match(path):
        return Database(name, path, None, options)
    file = folder / Path(path).expanduser()
    return Database(name, str(file.resolve()), file, options)


def _name_from(path: str) -> str:
    if path.startswith(_MEMORY):
        return "memory"
    base = re.split(r"[/:]", path.partition("?")[0])[-1]
    name = base.lstrip(".").partition(".")[0] or "my_db"
    return f"{name}_db" if name in ("main", "temp", "system") else name
