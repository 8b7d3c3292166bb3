"""Edits to a dbt project's files, and the reasons why some cannot be made."""

from collections.abc import Callable
from dataclasses import dataclass

from remediation_defs.repair.reasons import Reason

# A committed file's text by its path from the project's root, BOM and line endings included.
# None if there is no such file or it is not UTF-8.
ReadFile = Callable[[str], str | None]


@dataclass(frozen=True, order=True)
class Edit:
    """Replace code points `start` to `end` of a file. A new file is one insertion at 0."""

    path: str  # from the project's root
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Hold:
    reason: Reason
    detail: str
    path: str = ""  # from the project's root
    line: int | None = None


def line_of(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
