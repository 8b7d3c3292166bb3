"""Folding steps that run one after another into changes that happen at once."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from remediation_defs.kinds.schema_change.change_files.problems import LineError
from remediation_defs.kinds.schema_change.change_files.statements import Step
from remediation_defs.kinds.schema_change.change_files.tokens import joined
from remediation_defs.model.change import Action, Change
from remediation_defs.model.relation import quote

_Name = tuple[str, ...]


@dataclass
class _Column:
    today: str
    now: str | None  # None once dropped
    type: str = ""
    using: str = ""
    retyped_in: int | None = None  # the last statement to do so
    before: str = ""  # its value when that statement began

    @property
    def value(self) -> str:
        """What the column holds by now, as SQL over today's table."""
        name = quote(self.today)
        return f"CAST({self.using or name} AS {self.type})" if self.type else name

    def seen_by(self, statement: int) -> str:
        """Every USING of one statement reads the row as it was before that statement."""
        return self.before if statement == self.retyped_in else self.value


@dataclass
class _Table:
    today: _Name
    now: str
    columns: list[_Column] = field(default_factory=list)

    def holding(self, name: str) -> _Column | None:
        return next((column for column in self.columns if column.now == name), None)

    def column(self, name: str, line: int) -> _Column:
        # DuckDB ignores letter case even in quotes; PostgreSQL needs an exact match, so that wins.
        alike = (c for c in self.columns if c.now and c.now.lower() == name.lower())
        if found := self.holding(name) or next(alike, None):
            return found
        if any(column.today == name for column in self.columns):
            raise _conflict(line, f"An earlier statement renamed or dropped {name}.")
        self.columns.append(_Column(name, name))
        return self.columns[-1]


def fold(steps: Sequence[Step]) -> tuple[Change, ...]:
    tables: list[_Table] = []
    for step in steps:
        table = _table(tables, step)
        if step.action == Action.RENAME_TABLE:
            moved = (*table.today[:-1], step.to)
            if any(_same((*t.today[:-1], t.now), moved) for t in tables if t is not table):
                raise _conflict(step.line, f"There is already a table named {step.to}.")
            table.now = step.to
        else:
            _apply(table, step)
    return tuple(change for table in tables for change in _changes(table))


def _same(one: _Name, other: _Name) -> bool:
    """`orders` and `raw.orders` may be one table."""
    return all(a.lower() == b.lower() for a, b in zip(one[::-1], other[::-1], strict=False))


def _table(tables: list[_Table], step: Step) -> _Table:
    found = [table for table in tables if _same((*table.today[:-1], table.now), step.table)]
    name = ".".join(step.table)
    if len(found) > 1:
        raise LineError(step.line, f"{name} could be several tables.", "Add its schema.")
    if found:
        # Keep the fullest spelling.
        found[0].today = (*step.table[: -len(found[0].today)], *found[0].today)
        return found[0]
    if any(_same(table.today, step.table) for table in tables):
        raise _conflict(step.line, f"An earlier statement renamed the table {name}.")
    tables.append(_Table(step.table, step.table[-1]))
    return tables[-1]


def _apply(table: _Table, step: Step) -> None:
    column = table.column(step.column, step.line)
    if step.action == Action.DROP:
        column.now = None
    elif step.action == Action.RENAME:
        if table.holding(step.to) not in (None, column):
            raise _conflict(step.line, f"There is already a column named {step.to}.")
        column.now = step.to
    elif step.using or step.to.lower() != column.type.lower():
        earlier = column.value if column.type else ""
        using = _in_todays_names(table, step) or earlier
        column.before, column.retyped_in = column.seen_by(step.statement), step.statement
        column.using, column.type = using, step.to


def _in_todays_names(table: _Table, step: Step) -> str:
    texts = ["", *(token.text.lower() for token in step.using), ""]
    tokens = []
    for before, token, after in zip(texts, step.using, texts[2:], strict=False):
        column = table.holding(token.name) if token.is_name else None
        is_column = before not in ("::", "as") and after not in ("(", ".") and after[:1] != "'"
        text = token.text
        if column and is_column:
            value = column.seen_by(step.statement)
            converted = value != quote(column.today)
            if converted and before == ".":
                message = f"USING qualifies {token.name}, which an earlier statement retyped."
                raise LineError(step.line, message, "Write the column's name without its table.")
            if converted or column.now != column.today:
                text = value
        tokens.append(replace(token, text=text))
    return joined(tokens)


def _changes(table: _Table) -> Iterator[Change]:
    plain = re.compile(r"[^\W\d][\w$]*")
    relation = ".".join(
        part if plain.fullmatch(part) and part == part.lower() else quote(part)
        for part in table.today
    )
    for column in table.columns:
        change = Change(action=Action.DROP, relation=relation, column=column.today)
        if column.now is None:
            yield change
            continue
        if column.now != column.today:
            yield change.model_copy(update={"action": Action.RENAME, "to": column.now})
        if column.type:
            fields = {"action": Action.RETYPE, "to": column.type, "using": column.using}
            yield change.model_copy(update=fields)
    if table.now != table.today[-1]:
        yield Change(action=Action.RENAME_TABLE, relation=relation, to=table.now)


def _conflict(line: int, message: str) -> LineError:
    way_out = "Statements run in order: use the names as they are at that point."
    return LineError(line, message, way_out, "conflicting_changes")
