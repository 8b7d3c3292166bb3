"""Blanking the parts of a file that do not run on the way up."""

import re


def blank(text: str) -> str:
    """Only the line breaks, so that later lines keep their numbers."""
    return "\n" * text.count("\n")


def without_sections(text: str, start: str, end: str) -> str:
    """Blanks from each line that matches `start` to the next that matches `end`."""
    section = re.compile(rf"^[ \t]*(?:{start}).*?(?=^[ \t]*(?:{end})|\Z)", re.I | re.M | re.S)
    return section.sub(lambda found: f";{blank(found[0])}", text)
