"""From compiled SQL back to the file that it was compiled from, without rendering."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from difflib import SequenceMatcher

from remediation_defs.consumers.dbt.jinja import scan
from remediation_defs.model.edit import Edit
from remediation_defs.sql.binding import Span

_TOKEN = re.compile(r"\w+|\S")


class Alignment:
    """Pairs the tokens that the two texts share. What is left over was made by Jinja."""

    def __init__(self, raw: str, compiled: str) -> None:
        self._raw = raw
        self.tags = [(p.start, p.end) for p in scan(raw) if p.kind not in ("text", "comment")]
        self._ours = sorted([*self.tags, *_literal_tokens(raw)])
        self._theirs = [match.span() for match in _TOKEN.finditer(compiled)]
        matcher = SequenceMatcher(
            a=[raw[start:end] for start, end in self._ours],
            b=[compiled[start:end] for start, end in self._theirs],
            autojunk=False,
        )
        self._pairs: dict[int, int] = {}
        self._gaps: dict[int, tuple[list[Span], Span]] = {}  # the raw tokens, and the compiled span
        for kind, first, last, start, end in matcher.get_opcodes():
            for step, index in enumerate(range(start, end)):
                if kind == "equal":
                    self._pairs[index] = first + step
                else:
                    span = (self._theirs[start][0], self._theirs[end - 1][1])
                    self._gaps[index] = (self._ours[first:last], span)
        self._compiled = {self._ours[index][0] for index in self._pairs.values()}

    def is_compiled(self, offset: int) -> bool:
        """Whether the raw token that starts here is in the compiled SQL as it stands."""
        return offset in self._compiled

    def is_generated(self, offset: int) -> bool:
        return self._index(offset) in self._gaps

    def origin(self, offset: int, words: re.Pattern[str]) -> int:
        """The raw offset of a compiled token, or else of the Jinja most likely to have made it."""
        index = self._index(offset)
        if index in self._pairs:
            return self._ours[self._pairs[index]][0]
        near = self._gaps[index][0] if index in self._gaps else []
        for start, end in (*near, *self.tags):
            if named := words.search(self._raw, start, end):
                return named.start()
        earlier = (self._ours[raw][1] for own, raw in self._pairs.items() if own < index)
        printing = (start for start, _ in near if self._raw.startswith("{{", start))
        return next(printing, max(earlier, default=0))

    def placed(self, rewrite: Edit) -> Edit | None:
        """The same edit in the raw text. None if Jinja made what it edits."""
        if rewrite.start == rewrite.end:
            point = self._beside(rewrite.start, closes=rewrite.closes)
            return None if point is None else Edit.in_text(point, point, rewrite.text)
        inside = [
            n for n, (s, e) in enumerate(self._theirs) if rewrite.start <= s < e <= rewrite.end
        ]
        if not inside or any(index not in self._pairs for index in inside):
            return None
        first, last = self._ours[self._pairs[inside[0]]], self._ours[self._pairs[inside[-1]]]
        return Edit.in_text(first[0], last[1], rewrite.text)

    def _beside(self, offset: int, *, closes: bool) -> int | None:
        # Text that closes belongs to the end of the token before it.
        index, side = (self._index(offset - 1), 1) if closes else (self._index(offset), 0)
        if index in self._pairs:
            return self._ours[self._pairs[index]][side]
        tokens, span = self._gaps[index]
        return tokens[0][side] if len(tokens) == 1 and span[side] == offset else None

    def _index(self, offset: int) -> int:
        return max(bisect_right(self._theirs, offset, key=lambda span: span[0]) - 1, 0)


def _literal_tokens(raw: str) -> Iterator[Span]:
    for part in scan(raw):
        if part.kind == "text":
            yield from (match.span() for match in _TOKEN.finditer(raw, part.start, part.end))
