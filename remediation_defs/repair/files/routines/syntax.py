"""The parts of a routine: its header, its variables, and the SQL statements in its body."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from remediation_defs.model.edit import Edit, apply_edits
from remediation_defs.repair.files.tables import NAME
from remediation_defs.repair.files.traced import HOLE, VALUE, Traced, unescaped
from resources.engines.sql_text import is_blank, tokens, unquoted

_STATEMENTS = ("select", "with", "insert", "update", "delete", "merge", "perform", "table")
_UPKEEP = ("create", "alter", "drop", "truncate", "lock", "copy", "analyze", "vacuum", "refresh")
INTO = re.compile(rf"(?i)into\s+(?:strict\s+)?{NAME}(?:\s*,\s*{NAME})*")
_MODES = ("in", "out", "inout", "variadic")
# In `f(double precision)`, the first word is not a parameter's name.
_LONG_TYPES = re.compile(
    r"(?i)double\s+precision|(?:character|bit)\s+varying|time(?:stamp)?\s+with"
)
_BUILT_IN = """new old found sqlstate sqlerrm tg_name tg_when tg_level tg_op tg_relid tg_relname
    tg_table_name tg_table_schema tg_nargs tg_argv"""


class Word(NamedTuple):
    """A token that is no space or comment."""

    start: int
    end: int
    text: str  # in lower case, unless it is quoted
    depth: int  # of brackets around it

    @property
    def name(self) -> str:
        return unquoted(self.text)

    @property
    def is_string(self) -> bool:
        return bool(re.match(r"[eE]?'|\$\w*\$", self.text))


class Parameter(NamedTuple):
    name: str
    type: str
    mode: str


@dataclass(frozen=True)
class Routine:
    statement: Traced
    kind: str  # `function`, `procedure` or `do`
    name: str  # as written, with its schema if it has one
    parameters: tuple[Parameter, ...]
    header: Traced  # all but the body
    body: Traced
    procedural: bool  # PL/pgSQL, where the others are plain SQL

    @property
    def is_trigger(self) -> bool:
        return bool(re.search(r"(?i)\breturns\s+trigger\b", self.header.text))

    @property
    def bare_name(self) -> str:
        return words_of(self.name)[-1].name if self.name else ""


def words_of(text: str) -> list[Word]:
    words, start, depth = [], 0, 0
    for token in tokens(text):
        depth -= token == ")"
        if not is_blank(token):
            folded = token if token.startswith('"') else token.lower()
            words.append(Word(start, start + len(token), folded, depth))
        depth += token == "("
        start += len(token)
    return words


def parse_routine(statement: Traced) -> Routine | None:
    """None for any other statement, and for a body that is not one literal in these languages."""
    text = statement.text
    opening = re.match(
        r"(?i)do\b|create\s+(?:or\s+replace\s+)?(function|procedure)\s+([^(]+)", text
    )
    if not opening or HOLE in text or VALUE in text:
        return None
    words = words_of(text)
    outer = [word for word in words if not word.depth]
    pairs = list(pairwise(outer))
    bodies = [b for a, b in pairs if b.is_string and (a.text == "as" or a.text == "do")]
    named = next((b.text.strip("'\"") for a, b in pairs if a.text == "language"), "")
    language = named or ("" if opening[1] else "plpgsql")
    if len(bodies) != 1 or bodies[0].text[0] == "e" or language not in ("sql", "plpgsql"):
        return None
    start, end = bodies[0][:2]
    quote = 1 if text[start] == "'" else text.index("$", start + 1) - start + 1
    body = statement.cut(start + quote, end - quote)
    closing = next((word.start for word in outer if word.text == ")"), 0) if opening[1] else 0
    return Routine(
        statement,
        kind=(opening[1] or "do").lower(),
        name=(opening[2] or "").strip(),
        parameters=tuple(_parameters(text[opening.end() + 1 : closing])),
        header=statement.cut(0, start) + " " + statement.cut(end),
        body=unescaped(body, re.compile("''")) if quote == 1 else body,
        procedural=language == "plpgsql",
    )


def _parameters(text: str) -> Iterator[Parameter]:
    for words in _split(words_of(text), ","):
        mode = words.pop(0).text if words[0].text in _MODES else "in"
        words = words[: next((n for n, w in enumerate(words) if w.text in ("default", "=")), None)]
        is_named = (
            len(words) > 1
            and re.match(r'[\w"]', words[1].text)
            and not _LONG_TYPES.match(text, words[0].start)
        )
        name = words.pop(0).name if is_named else ""
        yield Parameter(name, text[words[0].start : words[-1].end], mode)


def variables_of(routine: Routine) -> dict[str, str]:
    """Each name that is a variable somewhere in it, with its type as written if it has one."""
    found = {each.name: each.type for each in routine.parameters if each.name}
    if not routine.procedural:
        return found
    text, declaring = routine.body.text, False
    if table := re.search(r"(?is)\breturns\s+table\s*\((.*)\)", routine.header.text):
        found |= {words[0].name: "" for words in _split(words_of(table[1]), ",")}
    for words in _split(words_of(text), ";"):
        texts = [word.text for word in words]
        first = texts.index("declare") + 1 if "declare" in texts else 0
        declaring = (declaring or "declare" in texts) and texts[first : first + 1] != ["begin"]
        if declaring and words[first + 1 :]:
            kind = text[words[first + 1].start : words[-1].end]
            name = words[first].name
            # Blocks are not told apart, so a name that is declared twice keeps both types.
            found[name] = f"{found[name]}; {kind}" if found.get(name, kind) != kind else kind
        for before, word, after in zip(texts, words[1:], texts[2:], strict=False):
            if before in ("for", "foreach") and after in ("in", "slice"):
                found.setdefault(word.name, "")
    return dict.fromkeys(_BUILT_IN.split(), "") | found


def statements_in(words: Sequence[Word]) -> Iterator[tuple[int, int]]:
    """The span of each SQL statement, and of each query inside a PL/pgSQL expression."""
    at = 0
    while at < len(words):
        word, following = words[at], [each.text for each in words[at + 1 : at + 2]]
        before = words[at - 1].text if at else ""
        starts = word.text in (_STATEMENTS if word.depth else (*_STATEMENTS, *_UPKEEP))
        if not starts or before == "." or (word.text, following) == ("with", ["time"]):
            at += 1
            continue
        ends = (
            number
            for number, each in enumerate(words[at:], at)
            if each.depth < word.depth or each.text in (";", "loop")
        )
        last = next(ends, len(words)) - 1
        yield word.start, words[last].end
        at = last + 1


def plain_sql(sql: str, *, procedural: bool) -> str:
    edits = as_plain_sql(sql, procedural=procedural)
    return apply_edits(sql, [Edit.in_text(*each) for each in edits])


def as_plain_sql(sql: str, *, procedural: bool) -> list[tuple[int, int, str]]:
    """What to put where, so that a routine's statement can be bound on its own."""
    words = words_of(sql)
    numbered = (word for word in words if re.fullmatch(r"\$\d+", word.text))
    edits = [(word.start, word.end, f"'{VALUE}{word.text[1:]}'") for word in numbered]
    if words[0].text == "perform":
        edits.append((0, words[0].end, "select"))
    for before, word in pairwise(words) if procedural else ():
        into = word.text == "into" and before.text not in ("insert", "merge")
        if into and (targets := INTO.match(sql, word.start)):
            edits.append((*targets.span(), " "))
    return edits


def _split(words: Sequence[Word], separator: str) -> Iterator[list[Word]]:
    part: list[Word] = []
    for word in words:
        if word.text != separator or word.depth:
            part.append(word)
        elif part:
            yield part
            part = []
    if part:
        yield part
