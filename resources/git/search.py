"""Finding the files of a commit that may hold a name, without reading them all ourselves."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from resources.git.command import GitError, git
from resources.git.tree import OFFLINE, Blob

_PADDING = r"\x00{0,3}"  # between two letters, in UTF-16 and UTF-32
_OPTIONS = ("-l", "-z", "-a", "-i", "-P", "--no-color", "--no-textconv", "--no-recurse-submodules")
_NOTHING_FOUND = 1


def files_with(
    repository: Path, commit: str, blobs: Mapping[str, Blob], names: Collection[str]
) -> dict[str, Blob]:
    """At least those of the commit's `blobs` that hold a name, in any letter case or encoding.

    `user_id` also finds `userId`.
    """
    if not names:
        return {}
    pattern = "|".join(sorted(set(map(_pattern, names))))
    arguments = ("grep", *_OPTIONS, "-f", "-", commit, "--")
    try:
        listing = git(
            repository, *arguments, stdin=pattern.encode(), env=OFFLINE, allowed=_NOTHING_FOUND
        )
    except GitError:  # git may be built without PCRE, and a partial clone lacks some files
        return dict(blobs)
    found = {os.fsdecode(line).removeprefix(f"{commit}:") for line in listing.split(b"\0")}
    # git has not searched the submodules.
    return {
        path: blob for path, blob in blobs.items() if path in found or blob.repository != repository
    }


def _pattern(name: str) -> str:
    parts = re.findall(r"[A-Za-z0-9]+", name)
    if not (name.isascii() and parts):
        # Other characters have many encodings and escapes, so only a plain stretch is looked for.
        return _PADDING.join(max(parts, key=len, default=".")[:32])
    spelled = "[^a-z0-9]{0,12}".join(_PADDING.join(part) for part in parts)
    return rf"(?:(?<![a-z])|(?<=\\[nrt])|(?<=\\u00..)){spelled}(?![a-z])"
