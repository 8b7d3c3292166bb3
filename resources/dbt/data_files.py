"""The data files that a project's SQL names, which git often ignores."""

import glob
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from resources.dbt.project import Project
from resources.dbt.workspace import Workspace

_KINDS = ("csv", "tsv", "txt", "parquet", "json", "jsonl", "ndjson", "xlsx", "avro", "gz", "zst")
_SUFFIX = rf"\.(?:{'|'.join(_KINDS)})"
_WORDS = ("read_", "copy", "export", *(f".{kind}" for kind in _KINDS))
_IS_DATA = re.compile(rf"{_SUFFIX}$", re.IGNORECASE)
_PATH = re.compile(rf"""(?=(['"])([^'"\n]*(?:{_SUFFIX}|/\**))\1)""", re.IGNORECASE)
_WRITTEN = re.compile(r"""\b(?:to|export\s+database)\s*['"]+([^'"\n]*)""", re.IGNORECASE)
_VARIABLE = re.compile(
    r"""\{\{-?\s*(var|env_var)\(\s*['"](\w+)['"]\s*(?:,\s*['"]([^'"]*)['"]\s*)?\)\s*-?\}\}"""
)


@dataclass(frozen=True)
class DataFiles:
    """Paths and globs, whether or not the files exist."""

    named: frozenset[str]
    written: frozenset[str]


def find_data_files(project: Project, values: Mapping[str, Mapping[str, Any]]) -> DataFiles:
    """`values` holds what `var` and `env_var` answer."""
    texts = [
        _filled(text, values) for text in _texts(project, values) if _names_files(text.lower())
    ]
    plain = [re.sub(r"\{\{.*?\}\}", "*", text) for text in texts]
    written = {_expanded(path) + "*" for text in plain for path in _WRITTEN.findall(text)}
    named = {_expanded(match[2]) for text in (*texts, *plain) for match in _PATH.finditer(text)}
    return DataFiles(frozenset(name for name in named if name.strip("/*.")), frozenset(written))


def provide_data_files(project: Project, workspace: Workspace, data: DataFiles) -> list[str]:
    """Copy in what is read by a relative path. Gives the other paths to allow."""
    readable, written = [], data.written
    for pattern in sorted(name for name in data.named if "://" not in name):
        files = _matches(project.target.folder, pattern)
        if pattern.startswith("/"):
            if files and not any(fnmatch(file, path) for file in files for path in written):
                readable += [pattern] if not pattern.endswith("/") else files
            continue
        for file in files:
            _copy(project.target.folder / file, workspace.project / file, workspace.root)
        above = (workspace.project / pattern).resolve()
        if files and above.is_relative_to(workspace.root) and pattern.startswith(".."):
            readable.append(str(above))
    for path in written:
        folder = (workspace.project / path).parent.resolve()
        if folder.is_relative_to(workspace.root):
            with suppress(OSError):
                folder.mkdir(parents=True)
    return readable


def _texts(project: Project, values: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    for node in project.nodes.values():
        yield node.code
        for hook in (*node.config.get("pre-hook", ()), *node.config.get("post-hook", ())):
            yield hook["sql"]
    for macro in project.macros.values():
        if macro.package == project.name:
            yield macro.code
    yield repr(list(values["var"].values()))
    yield repr(list(values["env_var"].values()))


def _names_files(text: str) -> bool:
    return any(word in text for word in _WORDS)


def _filled(text: str, values: Mapping[str, Mapping[str, Any]]) -> str:
    def value(match: re.Match[str]) -> str:
        return str(values[match[1]].get(match[2], match[3] or "*"))

    # Twice, since a var often holds an env_var.
    return _VARIABLE.sub(value, _VARIABLE.sub(value, text))


def _expanded(path: str) -> str:
    return f"{Path.home()}{path[1:]}" if path.startswith("~/") else path


def _matches(folder: Path, pattern: str) -> list[str]:
    pattern += "*" if pattern.endswith("/") else ""
    found = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return [file for file in found if _IS_DATA.search(file) and (folder / file).is_file()]


def _copy(source: Path, copy: Path, root: Path) -> None:
    copy = copy.resolve()
    if copy.is_relative_to(root) and not copy.exists():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, copy)
