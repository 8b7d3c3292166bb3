"""Locks a DuckDB instance in, with DuckDB's own settings."""

import glob
import re
import shutil
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from remediation_defs.model.relation import quote
from resources.engines.interface import Target
from resources.engines.sql_text import literal

# Settings that hold a secret, name a place, or loosen the containment.
_UNSAFE = re.compile(
    r"secret|key|token|password|credential|connection_string|proxy|directory$|directories|(?<!search)_path"
    r"|file_search|extension|external_access|access_mode|^allow|^lock|^log|_log|profil|output"
    r"|^(s3|azure|http|motherduck)_",
    re.IGNORECASE,
)
# Settings that would write a file, or shut us out, while we read the warehouse.
_INTRUSIVE = re.compile(r"^log|_log|profil|^lock|external_access|access_mode", re.IGNORECASE)
# DuckDB loads these on first use, which a contained instance can no longer do.
_AUTOLOADED = ("excel", "fts", "inet")


@dataclass(frozen=True)
class Fence:
    """All that a contained instance may reach. It travels as JSON in the dbt profile."""

    folders: list[str]  # the first holds the databases
    files: list[str]
    spill: str
    extensions: list[str]
    settings: dict[str, str]


def contain(connection: duckdb.DuckDBPyConnection, fence: Fence) -> None:
    known = dict(connection.execute("SELECT name, value FROM duckdb_settings()").fetchall())
    if known["lock_configuration"] == "true":
        return
    connection.execute("SET autoinstall_known_extensions = false")
    connection.execute("SET allow_persistent_secrets = false")
    remote = ["httpfs"] * any("://" in file for file in fence.files)
    configure(connection, [*fence.extensions, *_AUTOLOADED, *remote], fence.settings)
    connection.execute(f"SET temp_directory = {literal(fence.spill)}")
    connection.execute(f"SET allowed_directories = {_list(f'{f}/' for f in fence.folders)}")
    connection.execute(f"SET allowed_paths = {_list(fence.files)}")
    if "allowed_configs" in known:
        # Hooks often set the time zone or a memory limit.
        harmless = (name for name in known if not _UNSAFE.search(name))
        connection.execute(f"SET allowed_configs = {_list(harmless)}")
    connection.execute("SET enable_external_access = false")
    connection.execute("SET lock_configuration = true")


def configure(
    connection: duckdb.DuckDBPyConnection, extensions: Iterable[str], settings: Mapping[str, str]
) -> None:
    """What is not installed is left out: the query that needs it then says so."""
    statements = [f"LOAD {quote(name)}" for name in extensions]
    statements += [f"SET GLOBAL {quote(key)} = {literal(value)}" for key, value in settings.items()]
    for statement in statements:
        with suppress(duckdb.Error):
            connection.execute(statement)


def _settings_of(target: Target) -> dict[str, str]:
    given = {**(target.output.get("config_options") or {}), **(target.output.get("settings") or {})}
    return {str(key): str(value) for key, value in given.items()}


def harmless_settings(target: Target) -> dict[str, str]:
    return {key: value for key, value in _settings_of(target).items() if not _UNSAFE.search(key)}


def reading_settings(target: Target) -> dict[str, str]:
    """For a visit to the warehouse, which may need the profile's credentials."""
    return {key: value for key, value in _settings_of(target).items() if not _INTRUSIVE.search(key)}


def extensions_of(target: Target) -> list[str]:
    entries = target.output.get("extensions") or ()
    return [entry if isinstance(entry, str) else entry["name"] for entry in entries]


def admit(readable: Collection[str], folder: Path, workspace: Path) -> list[str]:
    """Make paths of the project in `folder` readable from its workspace. Gives those to allow.

    DuckDB has no read-only permission. So a file inside the project is copied, and one outside
    is allowed by its exact name: `refuse_outside_writes` then keeps statements from writing to it.
    """
    allowed = []
    for pattern in readable:
        if "://" in pattern:
            allowed += [pattern] if pattern.startswith(("http://", "https://")) else []
            continue
        path = Path(pattern).expanduser()
        files = _files(folder / path)
        if path.is_absolute():
            allowed += [str(path)] if files and not path.is_dir() else []
            allowed += [str(file) for file in files]
            continue
        for file in files:
            copy = (workspace / file.relative_to(folder)).resolve()
            if copy.is_relative_to(workspace) and not copy.exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
            elif copy.is_file() and not copy.is_relative_to(workspace):
                allowed += [str(copy), str((workspace / path).resolve())]
    return sorted(set(allowed))


def _files(pattern: Path) -> list[Path]:
    if pattern.is_file():
        return [pattern]
    if pattern.is_dir():
        return [path for path in pattern.rglob("*") if path.is_file()]
    matches = map(Path, glob.glob(str(pattern), recursive=True))  # noqa: PTH207
    return [path for path in matches if path.is_file()]


def _list(values: Iterable[str]) -> str:
    return f"[{', '.join(map(literal, values))}]::VARCHAR[]"
