"""Keeping other people's text as text, in a terminal and in markdown."""

import re

# Control characters, and the marks that reverse the direction of what follows.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
# An underscore inside a word is inert, and escaping it would clutter every column name.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=^\d)[.)]")


def printable(text: str) -> str:
    text = text.replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def markdown(text: str) -> str:
    """Safe in a paragraph, a list item or a table cell."""
    escaped = _MARKUP.sub(lambda match: "\\" + match[0], one_line(text))
    # On GitHub, @name would notify someone.
    return re.sub(r"(?<!\w)@", "@\u200b", escaped)


def fenced(text: str, language: str = "") -> str:
    """A code block that its content cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip(chr(10))}\n{fence}"
