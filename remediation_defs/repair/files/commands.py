"""What a script does that no rows show. A hand fix has to leave it as it was."""

import re
from collections.abc import Iterator

from remediation_defs.repair.files.scan import RepoFiles
from remediation_defs.repair.files.script_text import (
    PERCENT_PARAMETER,
    STRUCTURE,
    without_comments,
    without_strings,
)
from remediation_defs.repair.files.tables import NAME
from remediation_defs.repair.files.traced import HOLE, VALUE
from remediation_defs.sql.logic import in_old_names
from remediation_defs.sql.names import word_pattern

COPY = re.compile(rf"\\?copy\s+({NAME})\s*(?:\(([^)]*)\)\s*)?(from|to)\b(.*)", re.I | re.DOTALL)
_COMMAND = re.compile(
    r"(?i)\\|(?:begin|start|commit|end|rollback|abort|savepoint|release|set|reset|lock|call|refresh"
    r"|grant|revoke|notify|drop|alter|pragma|truncate|create\s+unique)\b"
)
MAKES_A_TABLE = re.compile(  # up to its query, if it has one
    r"(?is)create\s+(?:or\s+replace\s+)?(?:(?P<temporary>temp(?:orary)?)\s+|\w+\s+)?(?:table|view)"
    r"\s+(?:if\s+not\s+exists\s)?(?:.*?\bas(?=\s*\(*\s*(?:select|with|from|values)\b))?"
)
# The parser does not know these. They name no column, and are compared as commands.
OPTIONS = re.compile(
    r"(?i)\bon\s+commit\s+(?:drop|\w+\s+rows)\b|\bwith\s+(?:\w+\s+)?check\s+option\s*$"
)


def places_of_parameters(text: str, repo: RepoFiles) -> list[str]:
    """The words before each positional parameter, which show it if two have changed places.

    A patch may put an expression where a changed column was, so those are left out.
    """
    words = re.findall(r"%s\b|\w+|[^\w\s\"]", without_strings(without_comments(text)).lower())
    places = []
    for at in (at for at, word in enumerate(words) if word in ("%s", "?") and at > 1):
        subject, operator = words[at - 2 : at]
        is_fixed = subject.isidentifier() and not repo.column_words.fullmatch(subject)
        places.append(f"{subject * is_fixed} {operator}")
    return places if len(places) > 1 else []


def how_values_are_filled_in(text: str) -> Iterator[str]:
    """An unquoted date is a subtraction, and a lone `%` is a parameter even in a comment."""
    code = without_strings(without_comments(text))
    yield from ["unquoted"] * (code.count(VALUE) + code.count(HOLE))
    if PERCENT_PARAMETER.search(code) and "%" in PERCENT_PARAMETER.sub("", text.replace("%%", "")):
        yield "a lone percent sign"


def command_of(code: str, repo: RepoFiles) -> str:
    """The words of a statement whose effect no rows show, such as a COMMIT or a COPY's options."""
    diffs = repo.schemas.diffs.values()
    if re.match(r"(?i)\\?copy\b", code):
        query = copied_query(code)
        copy = None if query else COPY.match(code)
        code = code[query[1] :] if query else code[copy.start(3) :] if copy else code
    elif made := MAKES_A_TABLE.match(code):
        # A fix may add a temporary table of its own, so only such a table's options count.
        code = " ".join([made[0] * (not made["temporary"]), *OPTIONS.findall(code)]).strip()
        if not code:
            return ""
    elif not _COMMAND.match(code):
        return ""
    # A patch may edit a changed table's name, whose binding is then compared.
    tables = word_pattern(n for d in diffs for n in (d.relation.name, d.relation_after.name))
    code = re.sub(NAME, lambda name: "changed" if tables.search(name[0]) else name[0], code)
    return in_old_names(re.sub(r"(?i)(?<=truncate )table\b", "", code), diffs)


def copied_query(text: str) -> tuple[int, int] | None:
    """Where the query of a `COPY (...)` starts and ends."""
    opening, depth = re.match(r"(?i)\\?copy\s*\(", text), 1
    for match in STRUCTURE.finditer(text, opening.end()) if opening else ():
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if opening and not depth:
            return opening.end(), match.start()
    return None
