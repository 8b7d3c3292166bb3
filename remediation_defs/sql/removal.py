"""Taking columns out of select lists."""

import re
from collections.abc import Callable, Iterator

from sqlglot import Dialect
from sqlglot.tokenizer_core import TokenType

from remediation_defs.model.edit import Edit
from remediation_defs.sql.binding import Binding, Field, Item, Place, Span, Use

_EXCLUDE_OPENS = re.compile(r"\s*\b(exclude|except)\s*(\(\s*)?$", re.IGNORECASE)
_CLOSES = re.compile(r"[\s,]*\)")


def blocking_use(binding: Binding) -> Use | None:
    """A use of a dropped column that does more than pass it on, such as `where a > 0`."""
    passing = (Place.PROJECTED, Place.EXCLUDED)
    blocking = [use for use in binding.uses if use.field.gone and use.place not in passing]
    return min(blocking, key=lambda use: use.token is None, default=None)


def remove_columns(
    binding: Binding, dialect: str, unwanted: Callable[[Field], bool] = lambda field: field.gone
) -> list[Edit]:
    """Removes the items that pass a dropped column on: `select a, b` becomes `select b`."""
    rewrites = {Edit.in_text(*span, str(number)) for span, number in binding.renumbered.items()}
    for items in binding.lists:
        going = [bool(item.span and item.field and unwanted(item.field)) for item in items]
        if any(going):
            spans = _whole_exclude(items, binding.text) if all(going) else None
            spans = spans or list(_with_commas(items, going, binding.text, dialect))
            rewrites.update(Edit.in_text(*span, "") for span in spans)
    return sorted(rewrites)


def tidied(text: str, start: int, end: int) -> Span:
    """Widen a removal to its whole line if nothing else is on it, or else over one gap."""
    line_start = text.rfind("\n", 0, start) + 1
    line_end = text.find("\n", end) + 1 or len(text)
    if not text[line_start:start].strip() and not text[end:line_end].strip():
        return line_start, line_end
    if text[end - 1 : end] == ",":
        return start, end + len(text[end:]) - len(text[end:].lstrip(" \t"))
    return start, end


def _whole_exclude(items: list[Item], text: str) -> list[Span] | None:
    spans = [item.span for item in items if item.span]
    opening = _EXCLUDE_OPENS.search(text, 0, spans[0][0])
    if not opening:
        return None
    closing = _CLOSES.match(text, spans[-1][1]) if opening[2] else None
    return [(opening.start(), closing.end() if closing else spans[-1][1])]


def _with_commas(items: list[Item], going: list[bool], text: str, dialect: str) -> Iterator[Span]:
    tokens = Dialect.get_or_raise(dialect).tokenize(text)
    commas = [token.start for token in tokens if token.token_type == TokenType.COMMA]
    for position, item in enumerate(items):
        if not (going[position] and item.span):
            continue
        start, end = item.span
        earlier = max((comma for comma in commas if comma < start), default=start)
        leads_line = not text[text.rfind("\n", 0, earlier) + 1 : earlier].strip()
        takes_earlier = all(going[position:]) or (leads_line and not all(going[:position]))
        comma = earlier if takes_earlier else min((c for c in commas if c >= end), default=start)
        first, second = sorted([(start, end), (comma, comma + 1)])
        if text[first[1] : second[0]].strip(" \t"):
            yield from (first, second)
        else:
            yield first[0], second[1]
