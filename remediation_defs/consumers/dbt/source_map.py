"""Which part of a template printed which part of its SQL.

The template is rendered again with invisible marks around each line of text and each expression.
The marks are trusted only if taking them out gives the original SQL.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from remediation_defs.consumers.dbt import jinja
from remediation_defs.consumers.dbt.template import Key
from remediation_defs.sql.binding import Span

_OPEN, _NUMBERED, _CLOSE = "\ue000", "\ue001", "\ue002"  # private-use characters
_MARK = re.compile(f"{_OPEN}([0-9]+){_NUMBERED}|{_CLOSE}")
_LINE = re.compile(r"\S(?:[^\r\n]*\S)?")


@dataclass(frozen=True)
class Segment:
    """A line of text, or a whole `{{ expression }}`."""

    piece: Key
    span: Span
    is_text: bool


@dataclass(frozen=True)
class Printed:
    segment: Segment
    start: int  # in the SQL
    end: int


def marked(
    pieces: Mapping[Key, str], *, captured: bool = False
) -> tuple[dict[Key, str], list[Segment]]:
    """`captured` also marks the inside of `set` and `call` blocks, where statements are written."""
    texts, segments = {}, list[Segment]()
    for key, text in pieces.items():
        insertions = []
        for part in jinja.scan(text):
            if (part.captured and not captured) or part.kind not in ("text", "expression"):
                continue
            if part.kind == "expression":
                # Inside the braces, so that whitespace control still reaches its neighbours.
                insertions.append((part.inner[0], f' "{_OPEN}{len(segments)}{_NUMBERED}" ~ ('))
                insertions.append((part.inner[1], f') ~ "{_CLOSE}" '))
                segments.append(Segment(key, (part.start, part.end), is_text=False))
                continue
            for line in _LINE.finditer(text, part.start, part.end):
                insertions += [
                    (line.start(), f"{_OPEN}{len(segments)}{_NUMBERED}"),
                    (line.end(), _CLOSE),
                ]
                segments.append(Segment(key, line.span(), is_text=True))
        for position, mark in reversed(insertions):
            text = text[:position] + mark + text[position:]
        texts[key] = text
    return texts, segments


def read_marks(
    rendered: str, sql: str, segments: list[Segment], pieces: Mapping[Key, str]
) -> list[Printed] | None:
    """What each segment printed, outermost first. None if the marks changed the result."""
    if _MARK.sub("", rendered) != sql:
        return None
    printed, stack, removed = [], list[tuple[Segment, int]](), 0
    for mark in _MARK.finditer(rendered):
        position = mark.start() - removed
        removed += len(mark[0])
        if mark[1]:
            stack.append((segments[int(mark[1])], position))
        elif stack:
            segment, start = stack.pop()
            output = sql[start:position]
            if not segment.is_text:
                start += len(output) - len(output.lstrip())
                printed.append(Printed(segment, start, start + len(output.strip())))
            elif output == pieces[segment.piece][slice(*segment.span)]:
                printed.append(Printed(segment, start, position))
    return printed[::-1]
