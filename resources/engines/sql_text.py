"""SQL as text, in the spelling that DuckDB and PostgreSQL share."""

import re
from collections.abc import Iterable
from functools import cache

_TOKEN = re.compile(
    r"""--[^\n]* | /\*.*?\*/ | [eE]'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*' | "(?:[^"]|"")*"
    | (\$(?:[^\W\d]\w*)?\$).*?\1 | \$\d+ | \w[\w$]* | \s+ | .""",
    re.VERBOSE | re.DOTALL,
)


def literal(value: object) -> str:
    """Text as an SQL string, for statements that take no parameters."""
    return "'" + str(value).replace("'", "''") + "'"


def dollar_quoted(body: str) -> str:
    tag = "$body$"
    while tag in body:
        tag = f"{tag[:-1]}_$"
    return f"{tag}\n{body}\n{tag}"


def tokens(sql: str) -> list[str]:
    """Pieces that join to the text again. A string, a quoted name or a comment is one piece.

    Prefer sqlglot's tokenizer. This one is for text that it would refuse or lose: it raises on
    PostgreSQL's `select $1,$2` and on `'unclosed`, drops comments, and takes all that follows
    `explain` as one string.
    """
    return [match.group() for match in _TOKEN.finditer(sql)]


def is_blank(token: str) -> bool:
    return token.isspace() or token.startswith(("--", "/*"))


def unquoted(token: str) -> str:
    return token[1:-1].replace('""', '"') if token.startswith('"') else token


def word_pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Matches any of these as a whole word, in any letter case. With none, it never matches."""
    return _word_pattern(frozenset(words))


@cache
def _word_pattern(words: frozenset[str]) -> re.Pattern[str]:
    choices = "|".join(re.escape(word) for word in sorted(words, key=lambda w: (-len(w), w)))
    # A `$` can be part of a name, unless it opens the quote that ends a routine's body.
    end = r"(?!\w|\$(?!\w*\$))"
    return re.compile(rf"(?<![\w$])(?:{choices or '(?!)'}){end}", re.IGNORECASE)
