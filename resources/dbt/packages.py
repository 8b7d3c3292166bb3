"""Finding the files of a project's installed packages."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from remediation_defs.model.errors import BadInput
from resources.dbt.layout import PACKAGE_LISTS, PROJECT_FILE, resource_paths
from resources.dbt.templates import load_mapping, render
from resources.git.tree import Blob, is_under, normalise, read_blobs

Files = dict[str, Blob | bytes]

_NOT_SOURCE = {".git", ".venv", "dbt_packages", "node_modules"}


@dataclass(frozen=True)
class Checkout:
    """A commit's files, and the folder on disk that may hold ignored ones beside them."""

    root: Path
    blobs: Mapping[str, Blob]

    def follow(self, path: Path) -> Path:
        """Where a path leads. A committed link counts as committed, not as it is on disk."""
        blob = self.blobs.get(self._name(path))
        if blob and blob.is_link:
            path = path.parent / os.fsdecode(dict(read_blobs({"": blob}))[""])
        return Path(os.path.realpath(path))

    def children(self, folder: Path) -> list[Path]:
        prefix = f"{self._name(folder)}/"
        names = {p[len(prefix) :].partition("/")[0] for p in self.blobs if p.startswith(prefix)}
        names |= {path.name for path in folder.iterdir()} if folder.is_dir() else set()
        return [folder / name for name in sorted(names)]

    def document(self, folder: Path, name: str) -> dict[str, Any]:
        """A YAML file of the project in this folder. Empty if there is none."""
        data = b""
        if not self._is_committed(folder):
            data = (folder / name).read_bytes() if (folder / name).is_file() else b""
        elif blob := self.blobs.get(self._name(self.follow(folder / name))):
            data = dict(read_blobs({name: blob}))[name]
        return load_mapping(data, str(folder / name), "project_does_not_parse")

    def files(self, folder: Path, paths: list[str]) -> Files:
        """A package's files under these paths: the committed ones, if it is committed."""
        if not self._is_committed(folder):
            found = (file for path in paths for file in _walk(folder / path))
            return {os.path.relpath(file, folder): file.read_bytes() for file in found}
        files: Files = {}
        for path in paths:
            start = self._name(self.follow(folder / path))
            for name in (name for name in self.blobs if is_under(name, start)):
                real = self._name(self.follow(self.root / name))
                if real in self.blobs:
                    files[normalise(f"./{path}/{name[len(start) :]}")] = self.blobs[real]
        return files

    def _is_committed(self, folder: Path) -> bool:
        return self._name(folder / PROJECT_FILE) in self.blobs

    def _name(self, path: Path) -> str:
        return normalise(os.path.relpath(path, self.root))


def find_packages(
    checkout: Checkout, project: Path, installed: Path, variables: Mapping[str, Any]
) -> dict[str, Files]:
    """Each package's files, by its name. A `local:` package need not be installed."""
    pending = [checkout.follow(child) for child in checkout.children(installed)]
    declared = _declared(checkout, project)
    local = _local_folders(checkout, project, declared, variables)
    pending += local
    packages: dict[str, Files] = {}
    seen = {project}
    others = 0
    for folder in pending:
        config = {} if folder in seen else checkout.document(folder, PROJECT_FILE)
        seen.add(folder)
        name = str(config.get("name", ""))
        if name.isidentifier() and name not in packages:
            packages[name] = checkout.files(folder, resource_paths(config, variables))
            pending += _local_folders(checkout, folder, _declared(checkout, folder), variables)
            others += folder not in local
    missing = [str(folder) for folder in set(local) if not checkout.document(folder, PROJECT_FILE)]
    remote = [_label(entry) for entry in declared if "local" not in entry]
    if others < len(remote):
        missing += [label for label in remote if label not in packages]
    if missing:
        raise BadInput(
            "missing_packages",
            f"These dbt packages are not installed in {installed}: {', '.join(sorted(missing))}.",
            "Run `dbt deps` in the project, or set its `packages_dir` in remediation.yml.",
        )
    return packages


def _declared(checkout: Checkout, folder: Path) -> list[dict[str, Any]]:
    lists = [checkout.document(folder, name).get("packages") for name in PACKAGE_LISTS]
    entries = [entry for found in lists if isinstance(found, list) for entry in found]
    return [entry for entry in entries if isinstance(entry, dict)]


def _local_folders(
    checkout: Checkout, folder: Path, declared: list[dict[str, Any]], variables: Mapping[str, Any]
) -> list[Path]:
    paths = [render(e["local"], variables, PACKAGE_LISTS[0]) for e in declared if "local" in e]
    return [checkout.follow(folder / str(path)) for path in paths]


def _label(entry: Mapping[str, Any]) -> str:
    """The last part of a package's address: the rest of a URL may hold a token."""
    address = next((entry[key] for key in ("package", "git", "private") if key in entry), None)
    last = str(address or entry.get("name", "a tarball")).rstrip("/").rpartition("/")[2]
    return re.sub(r"\.git$", "", last)


def _walk(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    if path.is_file():
        yield path
    elif path.is_dir() and path.name not in _NOT_SOURCE and path.resolve() not in above:
        for child in sorted(path.iterdir()):
            yield from _walk(child, above | {path.resolve()})
