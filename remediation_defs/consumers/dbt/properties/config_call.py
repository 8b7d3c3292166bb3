"""The string literals of a node's own `config()` call."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from resources.dbt.project import Node

_START = re.compile(r"\{#.*?#\}|(?P<call>(?:\{\{-?|\bdo)\s*config\s*\()", re.DOTALL)
_PYTHON_START = re.compile(r"#[^\n]*|(?P<call>\bdbt\.config\s*\()")
_TOKEN = re.compile(r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\w+|==|\S""", re.DOTALL)


@dataclass(frozen=True)
class Literal:
    keys: tuple[str, ...]  # the keyword, and the dictionary keys under it
    start: int  # inside the quotes
    end: int
    computed: bool  # an argument of a call, or part of a longer expression


def literals(node: Node, text: str) -> Iterator[Literal]:
    start, end = 0, len(text)
    if node.resource_type == "snapshot":
        pattern = rf"\{{%-?\s*snapshot\s+{re.escape(node.name)}\b.*?endsnapshot"
        if own_block := re.search(pattern, text, re.DOTALL):
            start, end = own_block.span()
    opening = _PYTHON_START if node.language == "python" else _START
    for match in opening.finditer(text, start, end):
        if match["call"]:
            yield from _arguments(text, match.end())


def _arguments(text: str, start: int) -> Iterator[Literal]:
    keys, calls, before = [""], [False], "("
    tokens = _TOKEN.finditer(text, start)
    token = next(tokens, None)
    while token and keys:
        following = next(tokens, None)
        word, after = token[0], following[0] if following else ""
        if word in ("(", "[", "{"):
            keys.append("")
            calls.append(before.isidentifier() and before not in ("else", "dict"))
        elif word in (")", "]", "}"):
            keys.pop()
            calls.pop()
        elif word == ",":
            keys[-1] = ""
        elif after in ("=", ":"):
            keys[-1] = word.strip("'\"")
        elif token["text"]:
            alone = before in ("=", ":", "(", "[", ",", "else") and after in (*",)]}", "if")
            path = tuple(filter(None, keys))
            yield Literal(path, token.start() + 1, token.end() - 1, any(calls) or not alone)
        token, before = following, word
