"""Splitting a migration script into statements of tokens, as PostgreSQL and DuckDB do.

sqlglot's tokenizer does not serve here: it does not say where an unclosed quote or comment
began, skips `{# ... #}` as a comment, and takes a byte order mark for part of a name.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from remediation_defs.kinds.schema_change.change_files.problems import LineError

_TOKEN = re.compile(
    r"""
    (?P<gap> [\s\ufeff\u200b]+ | --[^\n]* | \x1a\s*\Z )
  | (?P<text> [eE]'(?:\\.|''|[^'\\])*' | '(?:''|[^'])*' | (?P<tag>\$\w*\$).*?(?P=tag) )
  | (?P<quoted> "(?:""|[^"])+" )
  | (?P<word> [^\W\d][\w$]* )
  | (?P<open> ['"] )
  | (?P<other> \d[\w.]* | :: | . )
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_MARK = re.compile(r"/\*|\*/")


@dataclass(frozen=True)
class Token:
    kind: str
    text: str
    line: int
    spaced: bool  # white space or a comment comes before it

    @property
    def name(self) -> str:
        """An unquoted name is folded: PostgreSQL does so, and DuckDB does not mind."""
        return self.text[1:-1].replace('""', '"') if self.kind == "quoted" else self.text.lower()

    @property
    def is_name(self) -> bool:
        return self.kind in ("word", "quoted")


def joined(tokens: Sequence[Token]) -> str:
    """Tokens as one line of SQL, without comments."""
    return "".join(f" {token.text}" if token.spaced else token.text for token in tokens).strip()


def split(tokens: Sequence[Token], separator: str) -> list[list[Token]]:
    """Commas count only outside brackets."""
    parts: list[list[Token]] = [[]]
    depth = 0
    for token in tokens:
        if token.text in ("(", "[", "{"):
            depth += 1
        elif token.text in (")", "]", "}"):
            depth -= 1
        if token.text == separator and (separator == ";" or not depth):
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def tokenize(text: str) -> Iterator[Token]:
    position, line, spaced = 0, 1, False
    while match := _TOKEN.match(text, position):
        kind, end = str(match.lastgroup), match.end()
        if text.startswith("/*", position):
            kind, end = "gap", _comment_end(text, position, line)
        if kind == "open":
            raise LineError(line, f"The quote {match[0]} is never closed.", "Close it.")
        if kind != "gap":
            yield Token(kind, match[0], line, spaced)
        line += text.count("\n", position, end)
        position, spaced = end, kind == "gap"


def _comment_end(text: str, start: int, line: int) -> int:
    depth = 0
    for mark in _COMMENT_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if not depth:
            return mark.end()
    raise LineError(line, "The comment is never closed.", "Close it with */.")
