"""The private copy of a project that dbt works in."""

from collections.abc import Mapping
from pathlib import Path

from remediation_defs.model.errors import BadInput
from resources.dbt.origin import Origin
from resources.git.tree import Blob, leads_outside, normalise, read_blobs, write_tree


class Workspace:
    def __init__(self, origin: Origin, scratch: Path) -> None:
        self.root = scratch.resolve() / "files"
        # The nesting leaves room for data that the project reads from above its repository.
        self._repository = self.root / "_" / "_" / "repository"
        self.project = self._repository / origin.folder
        self.packages = self.root / "packages"
        self.changes: dict[str, str] = {}
        self._origin = origin
        self._originals: dict[Path, bytes | None] = {}
        write_tree(origin.own_files, self._repository)
        self._write_packages()

    def read(self, path: str) -> str | None:
        """A committed file's text, whatever has been changed since."""
        name = normalise(self._origin.folder, path)
        blob = self._origin.checkout.blobs.get(name)
        if blob is None:
            return None
        file = (self._repository / name).resolve()
        if file in self._originals:
            data = self._originals[file]
        elif name in self._origin.own_files:
            data = file.read_bytes() if file.is_file() else None
        else:
            data = dict(read_blobs({name: blob}))[name]
        return None if data is None else data.decode(errors="surrogateescape")

    def change(self, files: Mapping[str, str]) -> None:
        """Make the copy the committed tree plus these files."""
        wanted: dict[Path, bytes | None] = {
            self._inside(path): text.encode(errors="surrogateescape")
            for path, text in files.items()
        }
        for file in wanted.keys() - self._originals.keys():
            self._originals[file] = file.read_bytes() if file.is_file() else None
        for file, data in (self._originals | wanted).items():
            if data is None:
                file.unlink(missing_ok=True)
            else:
                _write(file, data)
        self._originals = {file: self._originals[file] for file in wanted}
        self.changes = dict(files)

    def _inside(self, path: str) -> Path:
        file = (self.project / path).resolve()
        if not file.is_relative_to(self._repository):
            raise BadInput("outside_repository", f"{path} lies outside the repository.")
        return file

    def _write_packages(self) -> None:
        self.packages.mkdir()
        for name, files in self._origin.packages.items():
            blobs = {path: file for path, file in files.items() if isinstance(file, Blob)}
            loose = {path: file for path, file in files.items() if isinstance(file, bytes)}
            for path, data in (*read_blobs(blobs), *loose.items()):
                if not leads_outside(normalise(path)):
                    _write(self.packages / name / path, data)


def _write(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
