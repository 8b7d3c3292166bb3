"""The comments, strings and parameters in a script that may not parse."""

import re

from remediation_defs.repair.files.traced import HOLE, VALUE

PERCENT_PARAMETER = re.compile(r"%(?:\(\w+\))?s\b")
COMMENT = r"--[^\n]*|/\*.*?\*/"
_QUOTED = r"""'(?:[^']|'')*'|"[^"]*"|\$(?P<tag>[A-Za-z_]*)\$.*?\$(?P=tag)\$"""
TOKEN = re.compile(
    rf"(?P<comment>{COMMENT})|(?P<quoted>{_QUOTED})|(?P<hole>{HOLE}+)|(?P<maybe>\?)"
    r'|(?P<name>(?<=[\s(,=<>.]):"\w+")'
    rf"|(?P<value>{VALUE}|%\(\w+\)s|%s\b|(?<![\w$])\$\w+|(?<=[\s(,=<>]):'?[A-Za-z_]\w*'?)",
    re.DOTALL,
)
STRUCTURE = re.compile(
    rf"{COMMENT}|{_QUOTED}|[;()]|^[ \t\ufeff]*\\[^\n]*|\\g(?:exec|set|x)?\b[^\n]*",
    re.DOTALL | re.MULTILINE,
)


def without_comments(text: str) -> str:
    return TOKEN.sub(lambda m: " " * len(m[0]) if m.lastgroup == "comment" else m[0], text)


def without_strings(text: str) -> str:
    """Without what is in single quotes. Dollar signs more often enclose code."""
    return TOKEN.sub(lambda m: " " * len(m[0]) if m[0][0] == "'" else m[0], text)


def strings_in(text: str) -> list[re.Match[str]]:
    """The string literals, in single quotes or between dollar signs."""
    tokens = TOKEN.finditer(text)
    return [match for match in tokens if match.lastgroup == "quoted" and match[0][0] != '"']
