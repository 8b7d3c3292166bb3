"""Keeps statements from writing to the outside files that a contained instance may read.

DuckDB's permission for a file covers writing too, so statements are read before they run. They
are read as its own tokens, because a COPY can also stand in an EXPLAIN, a PREPARE or a CTE.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import duckdb

from resources.engines.duckdb.containment import Fence
from resources.engines.sql_text import is_blank, tokens, unquoted

_MAY_WRITE = re.compile(r"copy|attach", re.IGNORECASE)
_NOT_IN_COPY = ("from", "similar", ",", ";")
_BEFORE_A_DATABASE = ("or", "replace", "if", "not", "exists", "database")
_STRING = re.compile(r"'(?P<plain>.*)'|(?P<tag>\$\w*\$)(?P<dollars>.*)(?P=tag)", re.DOTALL)
_NAME = re.compile(r'[^\W\d]\w*|".+"', re.DOTALL)


def refuse_outside_writes(sql: str, fence: Fence) -> None:
    """Raises as DuckDB does for a file that it may not reach."""
    if not (fence.files and _MAY_WRITE.search(sql)):
        return
    for path in _written(_words(sql)):
        if path is None:
            raise duckdb.PermissionException(
                "Permission Error: Writing to a computed path is disabled in a sandbox that reads"
                " files outside the project. Give the path as one plain string."
            )
        if not _is_inside(path, fence):
            raise duckdb.PermissionException(
                f'Permission Error: Cannot write to "{path}": writing outside the sandbox is'
                " disabled."
            )


def _words(sql: str) -> list[str]:
    data = sql.encode()  # DuckDB counts bytes
    starts = [start for start, _ in duckdb.tokenize(sql)]
    pieces = (data[start:end].decode() for start, end in pairwise([*starts, len(data)]))
    firsts = (tokens(piece)[0] for piece in pieces if piece)
    return [word for word in firsts if not is_blank(word)]


def _written(words: Sequence[str]) -> Iterator[str | None]:
    """The path of each COPY TO and each ATTACH. None for one that only running it would show."""
    lowered = [word.lower() for word in words]
    for position, word in enumerate(lowered):
        if word == "copy" and (start := _after_to(lowered, position + 1)):
            yield _path(words[start : start + 2])
        elif word == "attach" and (not position or lowered[position - 1] == ";"):
            rest = [w for w in words[position + 1 :] if w.lower() not in _BEFORE_A_DATABASE]
            yield _path(rest[:2])


def _after_to(words: Sequence[str], start: int) -> int | None:
    depth = 0
    for position in range(start, len(words)):
        word = words[position]
        depth += (word == "(") - (word == ")")
        if depth < 0 or (not depth and word in _NOT_IN_COPY):
            break
        if not depth and word == "to":
            return position + 1
    return None


def _path(words: Sequence[str]) -> str | None:
    first, second, *_ = *words, "", ""
    # Two strings in a row are one, and an operator would go on computing.
    if second not in ("", ";", "(", ")", ".") and not second.isalpha():
        return None
    if string := _STRING.fullmatch(first):
        return string["dollars"] if string["tag"] else string["plain"].replace("''", "'")
    return unquoted(first) if _NAME.fullmatch(first) else None


def _is_inside(path: str, fence: Fence) -> bool:
    if path.lower().startswith(("file:", "~")):
        return False
    file = Path(path).resolve()
    return any(file.is_relative_to(Path(folder).resolve()) for folder in fence.folders)
