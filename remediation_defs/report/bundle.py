"""A report with the records behind it, under a SHA-256 manifest that `sha256sum -c` also reads."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic_core import to_jsonable_python

from remediation_defs.model.errors import BadInput
from remediation_defs.model.values import digest_of
from remediation_defs.report.diff import diffs_by_repository, released_patches
from remediation_defs.report.history import History
from remediation_defs.report.page import html_page
from remediation_defs.report.status import MigrationStatus, status_json
from resources.ledger.store import Ledger

MANIFEST = "SHA256SUMS"
_STAGES = ("impact_graph", "candidate_patches", "sandbox_verification")
_ENTRY = re.compile(r"([0-9a-f]{64}) [ *](.+)")
_LARGEST_MANIFEST = 10_000_000
_NOT_A_BUNDLE = "Give the zip file or the folder that `remediate report --bundle` wrote."


@dataclass(frozen=True)
class Audit:
    manifest_sha256: str
    listed: int
    altered: tuple[str, ...]
    missing: tuple[str, ...]
    unlisted: tuple[str, ...]

    @property
    def problems(self) -> list[str]:
        kinds = {"altered": self.altered, "missing": self.missing, "not listed": self.unlisted}
        return [f"{name} is {how}" for how, names in kinds.items() for name in names]


def bundle_files(ledger: Ledger, status: MigrationStatus, history: History) -> dict[str, bytes]:
    """By path, the manifest included."""
    files = {
        "report.html": html_page(status, history).encode(),
        "migration.json": _json(status_json(status)),
        "events.json": _json([asdict(event) for event in history.events]),
    }
    for stage in _STAGES:
        if artifact := ledger.artifacts.get(status.migration.id, stage):
            files[f"artifacts/{stage}.json"] = _json(asdict(artifact))
    for delivery in filter(None, (*history.earlier, status.delivery)):
        files[f"plans/{delivery.plan.digest}.json"] = _json(delivery.plan)
    if current := status.delivery:
        patches = released_patches(current.plan.verification, current.decisions)
        for name, diff in diffs_by_repository(patches).items():
            files[f"diffs/{name}.diff"] = diff.encode()
    lines = (f"{digest_of(content)}  {path}\n" for path, content in sorted(files.items()))
    return files | {MANIFEST: "".join(lines).encode()}


def zipped(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in sorted(files.items()):
            archive.writestr(path, content)
    return buffer.getvalue()


def audit_bundle(path: Path) -> Audit:
    """Compares what is there with the manifest. No path in the manifest is ever opened."""
    if not path.exists():
        raise BadInput("not_a_bundle", f"There is no {path}.", _NOT_A_BUNDLE)
    found, manifest = _read_folder(path) if path.is_dir() else _read_zip(path)
    lines = manifest.decode("utf-8-sig", "replace").splitlines()
    if not lines:
        raise BadInput("not_a_bundle", f"{path} has no {MANIFEST}.", _NOT_A_BUNDLE)
    entries = [_ENTRY.fullmatch(line) for line in lines]
    listed = {entry[2]: entry[1] for entry in entries if entry}
    names = {name for name, _ in found}
    altered = {name for name, digest in found if listed.get(name, digest) != digest}
    # A line that is malformed or repeated; or a second manifest, which a zip file can hold.
    if len(listed) < len(lines) or [name for name, _ in found].count(MANIFEST) > 1:
        altered.add(MANIFEST)
    return Audit(
        digest_of(manifest),
        len(listed),
        altered=tuple(sorted(altered)),
        missing=tuple(sorted(listed.keys() - names)),
        unlisted=tuple(sorted(names - listed.keys() - {MANIFEST})),
    )


def _read_folder(folder: Path) -> tuple[list[tuple[str, str]], bytes]:
    found, manifest = [], b""
    for file in folder.rglob("*"):
        name = file.relative_to(folder).as_posix()
        if file.is_file() and not file.is_symlink():
            with file.open("rb") as content:
                found.append((name, hashlib.file_digest(content, "sha256").hexdigest()))
                content.seek(0)
                manifest = content.read(_LARGEST_MANIFEST) if name == MANIFEST else manifest
        elif file.is_symlink() or not file.is_dir():
            found.append((name, ""))
    return found, manifest


def _read_zip(path: Path) -> tuple[list[tuple[str, str]], bytes]:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise BadInput("not_a_bundle", f"{path} is not a zip file.", _NOT_A_BUNDLE) from None
    found, manifest = [], b""
    with archive:
        for member in (each for each in archive.infolist() if not each.is_dir()):
            digest = hashlib.sha256()
            try:
                with archive.open(member) as content:
                    while block := content.read(_LARGEST_MANIFEST):
                        digest.update(block)
                        manifest = block if member.filename == MANIFEST else manifest
                found.append((member.filename, digest.hexdigest()))
            except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
                found.append((member.filename, ""))
    return found, manifest


def _json(value: object) -> bytes:
    return (json.dumps(to_jsonable_python(value), indent=2) + "\n").encode()
