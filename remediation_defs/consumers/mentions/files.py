"""A committed file as text to search, whatever its language."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from remediation_defs.model.text import decode_any

_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt]|([\"'/]))|&(quot|apos);")
_COMMENT_MARKS = {
    "--": ".sql .ddl .psql .pgsql .hql .lua .hs",
    "#": ".py .rb .sh .bash .r .pl .ps1 .yml .yaml .toml .tf .lkml .ex .exs .cfg .ini",
    "//": ".js .jsx .mjs .ts .tsx .java .kt .scala .go .cs .rs .php .swift .prisma",
}
_COMMENTS = {
    ending: re.compile(rf"^[ \t]*{mark}.*", re.MULTILINE)
    for mark, endings in _COMMENT_MARKS.items()
    for ending in endings.split()
}
# A notebook that is saved as a script keeps the cells of other languages in comments.
_RUNS_COMMENTS = re.compile(r"^(?:#|--|//) (?:MAGIC|%)", re.MULTILINE)


@dataclass(frozen=True)
class TextFile:
    repository: str
    path: str
    text: str  # with escapes such as JSON's resolved, and every line where it was

    @classmethod
    def of(cls, repository: str, path: str, content: bytes) -> "TextFile | None":
        """None for a binary file."""
        text = decode_any(content).removeprefix("\ufeff")
        if "\0" in text[:8000]:
            return None
        lines = text.replace("\r\n", "\n").replace("\r", "\n")
        return cls(repository, path, _ESCAPE.sub(_unescaped, lines))

    @cached_property
    def location(self) -> PurePosixPath:
        """In lower case."""
        return PurePosixPath(self.path.lower())

    @cached_property
    def code(self) -> str:
        """The text with its comment lines blanked, and everything else at the same offset."""
        comments = _COMMENTS.get(self.location.suffix)
        if comments is None or _RUNS_COMMENTS.search(self.text):
            return self.text
        return comments.sub(lambda match: " " * len(match[0]), self.text)


def _unescaped(match: re.Match[str]) -> str:
    if match[3]:
        return '"'
    character = chr(int(match[1], 16)) if match[1] else match[2]
    return character if character and character.isprintable() else " "
