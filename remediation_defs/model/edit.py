"""An edit to a text, wherever that text is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Generic

from typing_extensions import TypeVar

Where = TypeVar("Where", default=str)


@dataclass(frozen=True, order=True)
class Edit(Generic[Where]):
    """Replaces code points `start` to `end` with `text`. A new file is one insertion at 0."""

    path: Where  # of a file, or to one part of a template; empty for a text on its own
    start: int
    end: int
    text: str
    name: str = ""  # set if this only renames an identifier: the new name, unquoted
    closes: bool = False  # an insertion that belongs to the text before it, not after

    @staticmethod
    def in_text(start: int, end: int, text: str, name: str = "", *, closes: bool = False) -> "Edit":
        """An edit to a text on its own, such as rendered SQL or the value of a YAML string."""
        return Edit("", start, end, text, name, closes)

    def moved(self, path: str, offset: int = 0) -> "Edit":
        """The same edit in a file or a longer text, in which its text starts at `offset`."""
        return Edit(path, self.start + offset, self.end + offset, self.text)

    def overlaps(self, other: "Edit[Where]") -> bool:
        """Whether the two differ and cannot both be made."""
        if self == other or self.path != other.path:
            return False
        same_place = (self.start, self.end) == (other.start, other.end)
        return same_place or (self.start < other.end and other.start < self.end)


def apply_edits(text: str, edits: Iterable[Edit[Where]]) -> str:
    """Makes each edit once. Raises ValueError if two different ones overlap."""
    parts, position = [], 0
    for start, end, new in sorted({(edit.start, edit.end, edit.text) for edit in edits}):
        if start < position:
            raise ValueError(f"overlapping edits at offset {start}")
        parts += [text[position:start], new]
        position = end
    return "".join(parts) + text[position:]


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
