"""The SQL inside a `DO` block or a function."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile

from remediation_defs.kinds.schema_change.change_files.tokens import (
    UNKNOWN,
    Cursor,
    NotUnderstoodError,
    Token,
    lowered,
    split,
    tokenize,
)

_RUNS_NOTHING = ("raise", "null", "assert", "get", "close", "fetch", "exit", "continue")


def body_of_block(block: Sequence[Token]) -> Token:
    bodies = [token for token in block if token.kind == "text"]
    if len(bodies) != 1 or {*lowered(block)} - {"do", "language", "plpgsql", *lowered(bodies)}:
        raise NotUnderstoodError
    return bodies[0]


def bodies_of_function(name: str, texts: Iterable[str]) -> list[Token]:
    """One for every definition in these files, since any of them may be the one in force."""
    start = re.compile(
        rf'create\s+(or\s+replace\s+)?(function|procedure)\s+(\S+\.)?"?{re.escape(name)}"?\s*\(',
        re.IGNORECASE,
    )
    bodies = []
    for found in (found for text in texts for found in start.finditer(text)):
        tokens = list(takewhile(lambda t: t.text != ";", tokenize(found.string[found.start() :])))
        after = {one.text.lower(): two for one, two in pairwise(tokens) if two.kind != "other"}
        language = after["language"].text.strip("'").lower() if "language" in after else ""
        if language not in ("plpgsql", "sql") or "as" not in after or after["as"].kind != "text":
            raise NotUnderstoodError
        bodies.append(after["as"])
    return bodies


def statements_in(body: Token) -> Iterator[tuple[list[Token], bool]]:
    """Each statement, and whether it is sure to run exactly once."""
    parts = split(list(tokenize(body.string, body.line)), ";")
    # A handler undoes whatever its block did, and RETURN skips the rest.
    certain = not any(lowered(part[:1]) == ["exception"] for part in parts)
    depth, declaring = 0, False
    for cursor in map(Cursor, parts):
        while cursor.rest:
            if cursor.take("declare"):
                declaring = True
            elif cursor.take("begin"):
                declaring = False
            elif cursor.take("end if", "end loop", "end case"):
                depth -= 1
                break
            elif declaring or cursor.take("end", *_RUNS_NOTHING) or _assigns(cursor.rest):
                break
            elif cursor.take("return query"):
                continue
            elif cursor.take("return"):
                certain = False
                break
            elif cursor.take("if", "case"):
                depth += 1
                _skip_past(cursor, "then")
            elif cursor.take("elsif", "elseif", "when", "exception when"):
                _skip_past(cursor, "then")
            elif lowered(cursor.rest[:1])[0] in ("for", "foreach", "while", "loop"):
                depth += 1
                _skip_past(cursor, "loop")
            elif cursor.take("execute"):
                yield from ((part, certain and not depth) for part in _executed(cursor))
                break
            elif not cursor.take("else"):
                yield cursor.rest, certain and not depth
                break


def _assigns(tokens: Sequence[Token]) -> bool:
    return lowered(tokens[1:3]) == [":", "="] or lowered(tokens[1:2]) == ["="]


def _skip_past(cursor: Cursor, end: str) -> None:
    cases = 0
    for position, word in enumerate(lowered(cursor.rest)):
        if word == end and not cases:
            del cursor.rest[: position + 1]
            return
        cases += {"case": 1, "end": -1}.get(word, 0)
    raise NotUnderstoodError


def _executed(cursor: Cursor) -> list[list[Token]]:
    """The statements that EXECUTE is given, as far as they are written out."""
    if not cursor.rest:
        raise NotUnderstoodError
    line = cursor.rest[0].line
    if cursor.take("format (") and cursor.rest:
        template = "".join(_pieces(split(cursor.rest, ",")[0]))
        text = re.sub(r"%(\d+\$)?[sIL]", UNKNOWN, template)
    else:
        text = "".join(_pieces(cursor.rest))
    return [part for part in split(list(tokenize(text, line)), ";") if part]


def _pieces(tokens: Sequence[Token]) -> Iterator[str]:
    for piece in filter(None, split(tokens, "|")):
        if piece[0].kind != "text":
            yield UNKNOWN
        else:
            yield from (token.string for token in piece if token.kind == "text")
