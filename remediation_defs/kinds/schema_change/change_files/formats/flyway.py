"""Flyway. Its other placeholders stay, and a change that depends on one blocks."""

import re


def up_section(text: str) -> str:
    """A table in the default schema is one with a bare name."""
    return re.sub(r'("?)\$\{flyway:defaultSchema\}\1\.', "", text)
