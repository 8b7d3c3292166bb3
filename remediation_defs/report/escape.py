"""Keeping other people's text as text, in a terminal, in markdown and in a page."""

import re
from urllib.parse import quote

# Control characters, marks that reverse what follows, and code points that XML or UTF-8 refuses.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# An underscore inside a word is inert, and escaping it would clutter every column name.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")


def printable(text: str) -> str:
    text = text.replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def markdown(text: str) -> str:
    """Safe in a paragraph, a list item or a table cell."""
    escaped = _MARKUP.sub(lambda match: "\\" + match[0], one_line(text))
    escaped = re.sub(r"^(\d+)([.)])", r"\1\\\2", escaped)  # or it would start a list
    # On GitHub, @name would notify someone.
    return re.sub(r"(?<!\w)@", "@\u200b", escaped)


def web_address(link: str) -> str:
    """Fit to be a link's target. Empty unless it is http or https."""
    web = link.lower().startswith(("http://", "https://"))
    return quote(link, safe=":/?#=&%@+,;~", errors="replace") if web else ""


def fenced(text: str, language: str = "") -> str:
    """A code block that its content cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text).rstrip(chr(10))}\n{fence}"
