"""ALTER TABLE statements, as PostgreSQL and DuckDB spell them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from remediation_defs.kinds.schema_change.change_files.problems import LineError
from remediation_defs.kinds.schema_change.change_files.tokens import Token, joined, split, tokenize
from remediation_defs.model.change import Action

# These wrap a migration without changing what it does.
_HARMLESS = re.compile(
    r"(begin|start|commit|end)( (transaction|work))?( isolation level [a-z ]+)?"
    r"|set( (local|session))? (lock|statement)_timeout\b.*"
)
_HANDLED = (
    "A change file holds ALTER TABLE with RENAME COLUMN, ALTER COLUMN ... TYPE, DROP COLUMN or "
    "RENAME TO. Correct the statement, or take it out if it breaks no reader."
)


@dataclass(frozen=True)
class Step:
    """One action of a statement, in the names that hold when it runs."""

    line: int
    action: Action
    table: tuple[str, ...]
    column: str = ""
    to: str = ""
    using: tuple[Token, ...] = ()
    statement: int = 0  # the actions of one statement share its number


class _UnhandledError(Exception):
    pass


class _Cursor:
    def __init__(self, tokens: Sequence[Token]) -> None:
        self.rest = list(tokens)

    def take(self, *phrases: str) -> bool:
        """Pass the first of these phrases that comes next."""
        for words in map(str.split, phrases):
            if [token.text.lower() for token in self.rest[: len(words)]] == words:
                del self.rest[: len(words)]
                return True
        return False

    def expect(self, *phrases: str) -> None:
        if not self.take(*phrases):
            raise _UnhandledError

    def name(self) -> str:
        if not self.rest or not self.rest[0].is_name:
            raise _UnhandledError
        return self.rest.pop(0).name

    def end(self) -> None:
        if self.rest:
            raise _UnhandledError


def read_steps(text: str) -> list[Step]:
    """Every step of a script. All that it does not handle are named in one error."""
    steps: list[Step] = []
    unhandled = []
    for number, statement in enumerate(filter(None, split(list(tokenize(text)), ";"))):
        try:
            steps += [replace(step, statement=number) for step in _statement(statement)]
        except _UnhandledError:
            unhandled.append(statement)
    if unhandled:
        message = f"This statement is not handled: {_brief(unhandled[0])}."
        if lines := ", ".join(str(statement[0].line) for statement in unhandled[1:]):
            message += f" Nor is what starts at line {lines}."
        raise LineError(unhandled[0][0].line, message, _HANDLED, "unhandled_statement")
    return steps


def _brief(statement: Sequence[Token]) -> str:
    """A statement without its string values, which may be data or passwords."""
    text = joined([replace(t, text="'...'") if t.kind == "text" else t for t in statement])
    return text if len(text) <= 160 else f"{text[:157]}..."


def _statement(tokens: Sequence[Token]) -> Iterator[Step]:
    words = [token.text.lower() for token in tokens]
    if ("alter", "table") in pairwise(words[1:]) and words[0] in ("alter", "begin"):
        later = next(t for t in tokens[2:] if t.text.lower() == "table" and t is not tokens[1])
        raise LineError(later.line, "The statement before this one has no end.", "Add a semicolon.")
    if _HARMLESS.fullmatch(joined(tokens).lower()):
        return
    cursor = _Cursor(tokens)
    cursor.expect("alter table", "alter view", "alter materialized view", "alter foreign table")
    cursor.take("if exists")
    cursor.take("only")
    table = [cursor.name()]
    while cursor.take("."):
        table.append(cursor.name())
    cursor.take("*")
    for action in split(cursor.rest, ","):
        if not action or len(table) > 3:
            raise _UnhandledError
        yield _action(_Cursor(action), action[0].line, tuple(table))


def _action(cursor: _Cursor, line: int, table: tuple[str, ...]) -> Step:
    if cursor.take("rename to"):
        step = Step(line, Action.RENAME_TABLE, table, to=cursor.name())
    elif cursor.take("rename constraint", "drop constraint", "alter constraint"):
        raise _UnhandledError
    elif cursor.take("rename column", "rename"):
        column = cursor.name()
        cursor.expect("to")
        step = Step(line, Action.RENAME, table, column, cursor.name())
    elif cursor.take("drop column", "drop"):
        cursor.take("if exists")
        step = Step(line, Action.DROP, table, cursor.name())
        cursor.take("cascade", "restrict")
    else:
        return _retype(cursor, line, table)
    cursor.end()
    return step


def _retype(cursor: _Cursor, line: int, table: tuple[str, ...]) -> Step:
    cursor.expect("alter column", "alter")
    column = cursor.name()
    cursor.expect("set data type", "type", "set type")
    words = [token.text.lower() for token in cursor.rest]
    end = words.index("using") if "using" in words else len(words)
    new_type, using = cursor.rest[:end], cursor.rest[end + 1 :]
    balanced = words.count("(") == words.count(")") and words.count("[") == words.count("]")
    if not new_type or not balanced or "collate" in words[:end] or (end < len(words) and not using):
        raise _UnhandledError
    return Step(line, Action.RETYPE, table, column, joined(new_type), tuple(using))
