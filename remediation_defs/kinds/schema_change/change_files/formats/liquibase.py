"""Liquibase's formatted SQL. Its rollbacks are comments already."""

import re

_HEADER = re.compile(r"\s*--\s*liquibase formatted sql", re.IGNORECASE)
_CHANGESET = re.compile(r"^(?=[ \t]*--[ \t]*changeset\b)", re.IGNORECASE | re.MULTILINE)


def up_section(text: str) -> str:
    """A changeset ends a statement, and may name another delimiter than the semicolon."""
    return ";".join(map(_with_semicolons, _CHANGESET.split(text))) if _HEADER.match(text) else text


def _with_semicolons(changeset: str) -> str:
    head, newline, body = changeset.partition("\n")
    if chosen := re.search(r'endDelimiter:"?(?:\\n)?([^\s"]+)', head, re.IGNORECASE):
        body = re.sub(rf"(?m)(?<!\w){re.escape(chosen[1])}[ \t]*$", ";", body)
    return head + newline + body
