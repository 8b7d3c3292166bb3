"""The files of a commit, byte for byte: no attribute, filter or line-ending rule applies."""

import os
import posixpath
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from resources.git.command import GitError, git

_LINK, _SUBMODULE = "120000", "160000"
_BATCH_BYTES = 64 * 2**20
# In a partial clone, git would otherwise download every missing file into the user's checkout.
OFFLINE = {"GIT_NO_LAZY_FETCH": "1"}


@dataclass(frozen=True)
class Blob:
    repository: Path  # a submodule has its own
    id: str
    size: int  # negative where a partial clone lacks it
    is_link: bool


def is_under(path: str, folder: str) -> bool:
    """Whether a path is this folder or lies in it. The empty folder is the root."""
    return not folder or path == folder or path.startswith(f"{folder}/")


def normalise(*parts: str) -> str:
    """Joined, without `.` or inner `..`. Empty for the root."""
    path = posixpath.normpath(posixpath.join(*parts))
    return "" if path == "." else path


def leads_outside(path: str) -> bool:
    """Whether a normalised path leaves the folder that it starts from."""
    return path.startswith("/") or is_under(path, "..")


def list_tree(repository: Path, commit: str) -> dict[str, Blob]:
    """Every file by path, with those of the submodules that are checked out."""
    listing = git(repository, "ls-tree", "-r", "-l", "-z", "--full-tree", commit, env=OFFLINE)
    blobs: dict[str, Blob] = {}
    for line in filter(None, listing.split(b"\0")):
        facts, _, name = line.partition(b"\t")
        mode, _, object_id, size = facts.decode().split()
        path = os.fsdecode(name)
        # git stores such trees if asked to, though it never checks them out.
        if {"", ".", "..", ".git"} & set(path.lower().split("/")):
            continue
        if mode == _SUBMODULE:
            inner = _list_submodule(repository / path, object_id)
            blobs |= {f"{path}/{name}": blob for name, blob in inner.items()}
        else:
            blobs[path] = Blob(
                repository, object_id, int(size) if size.isdigit() else -1, mode == _LINK
            )
    return blobs


def read_blobs(blobs: Mapping[str, Blob]) -> Iterator[tuple[str, bytes]]:
    """Each path with its content. That of a symbolic link is its target."""
    if missing := next((path for path, blob in blobs.items() if blob.size < 0), None):
        raise GitError(
            "git_failed",
            f"The clone in {blobs[missing].repository} lacks the content of {missing}.",
            "Check that file out once, or use a full clone.",
        )
    for batch in _batches(blobs):
        ids = "".join(f"{blobs[path].id}\n" for path in batch).encode()
        output = git(blobs[batch[0]].repository, "cat-file", "--batch", stdin=ids)
        end = -1
        for path in batch:
            start = output.index(b"\n", end + 1) + 1
            end = start + blobs[path].size
            yield path, output[start:end]


def write_tree(blobs: Mapping[str, Blob], destination: Path) -> None:
    """Write these files into a new folder, without the links that lead out of it."""
    destination.mkdir(parents=True, exist_ok=True)
    links: dict[Path, str] = {}
    for path, data in read_blobs(blobs):
        file = destination / path
        file.parent.mkdir(parents=True, exist_ok=True)
        if blobs[path].is_link:
            links[file] = os.fsdecode(data)
        else:
            file.write_bytes(data)
    # Links come last, so that nothing is written through one.
    made = [file for file in links if not file.exists()]
    for file in made:
        file.symlink_to(links[file])
    root = destination.resolve()
    for file in [file for file in made if not Path(os.path.realpath(file)).is_relative_to(root)]:
        file.unlink()


def select(blobs: Mapping[str, Blob], paths: Collection[str]) -> dict[str, Blob]:
    """The files at or under these paths."""
    wanted = {normalise(path) for path in paths}
    if "" in wanted:
        return dict(blobs)
    folders = tuple(f"{path}/" for path in wanted if path not in blobs)
    return {
        path: blob for path, blob in blobs.items() if path in wanted or path.startswith(folders)
    }


def _list_submodule(folder: Path, commit: str) -> dict[str, Blob]:
    if not (folder / ".git").exists():
        return {}
    try:
        return list_tree(folder, commit)
    except GitError as error:
        raise GitError(
            "git_failed",
            f"The submodule {folder} lacks its recorded commit {commit[:12]}.",
            "Run `git submodule update`.",
        ) from error


def _batches(blobs: Mapping[str, Blob]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for path, blob in blobs.items():
        if batch and (size > _BATCH_BYTES or blob.repository != blobs[batch[0]].repository):
            yield batch
            batch, size = [], 0
        batch.append(path)
        size += blob.size
    if batch:
        yield batch
