"""How far a requested change has already come in its table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from remediation_defs.model.change import Action, Change
from remediation_defs.model.errors import BadInput, did_you_mean
from remediation_defs.model.relation import Column, Relation, quote
from remediation_defs.model.table_diff import TableDiff
from resources.engines.ddl import apply_diff, canonical_type, same_values
from resources.engines.interface import Sandbox, SqlError

# What the project and its built models remember of a column: None if nothing, else its type or "".
Memory = Callable[[str], str | None]


class Progress(StrEnum):
    PENDING = "pending"
    EXPANDED = "expanded"  # the old and the new column are both there
    APPLIED = "applied"


@dataclass(frozen=True)
class ChangeStatus:
    diff: TableDiff
    progress: Progress
    lost: tuple[str, ...] = ()  # columns whose old values are gone


def read_status(
    sandbox: Sandbox,
    found: Relation,
    relation: Relation,
    changes: Sequence[Change],
    memory: Memory,
    *,
    detected: bool,
) -> ChangeStatus:
    """Read the table, which is now called `found`, and put it as it was before the change."""
    table = TableDiff(found, sandbox.describe(f"select * from {found.sql}"))
    reader = _Reader(sandbox, table, changes, memory, detected)
    for change in sorted(changes, key=lambda change: change.action is not Action.RENAME):
        reader.read(change)
    undo = replace(
        table,
        renamed=reader.renamed_back,
        retyped=reader.retyped_back,
        dropped=frozenset(reader.copies),
        moved_to=relation.name if found != relation else "",
    )
    if undo:
        apply_diff(sandbox, undo)
    for column in reader.missing:
        sandbox.execute(f"alter table {relation.sql} add column {quote(column.name)} {column.type}")
    today = TableDiff(relation, sandbox.describe(f"select * from {relation.sql}"))
    done = reader.done + bool(undo.moved_to)
    progress = Progress.EXPANDED if reader.copies else Progress.PENDING
    lost = (*(column.name for column in reader.missing), *reader.retyped_back)
    return ChangeStatus(
        diff_for(today, changes, lambda text: canonical_type(sandbox, text)),
        Progress.APPLIED if done == len(changes) else progress,
        lost,
    )


def diff_for(
    today: TableDiff, changes: Sequence[Change], spell_type: Callable[[str], str]
) -> TableDiff:
    def of(action: Action) -> dict[str, Change]:
        return {today.column(c.column) or c.column: c for c in changes if c.action is action}

    return replace(
        today,
        renamed={name: change.to for name, change in of(Action.RENAME).items()},
        retyped={name: spell_type(change.to) for name, change in of(Action.RETYPE).items()},
        using={name: change.using for name, change in of(Action.RETYPE).items() if change.using},
        dropped=frozenset(of(Action.DROP)),
        moved_to=next((change.to for change in of(Action.RENAME_TABLE).values()), ""),
    )


class _Reader:
    """Compares each change with the table, and collects what would undo those already made."""

    def __init__(
        self,
        sandbox: Sandbox,
        table: TableDiff,
        changes: Sequence[Change],
        memory: Memory,
        detected: bool,
    ) -> None:
        self._sandbox, self._table, self._memory, self._detected = sandbox, table, memory, detected
        leaving = (c.column for c in changes if c.action in (Action.RENAME, Action.DROP))
        self._leaving = {self._column(name) for name in leaving}
        self.renamed_back: dict[str, str] = {}
        self.retyped_back: dict[str, str] = {}
        self.copies: list[str] = []
        self.missing: list[Column] = []
        self.done = 0

    def read(self, change: Change) -> None:
        if change.action is Action.RENAME:
            self._rename(change)
        elif change.action is Action.RETYPE:
            self._retype(change)
        elif change.action is Action.DROP and not self._column(change.column):
            self.missing.append(Column(change.column, self._remembered(change) or "varchar"))
            self.done += 1

    def _rename(self, change: Change) -> None:
        old, new = self._column(change.column), self._column(change.to)
        if self._sandbox.dialect == "postgres" and new != change.to:
            new = None
        if new and (not old or (self._detected and new in self._leaving and new != old)):
            self._remembered(change)
            self.renamed_back[new] = change.column
            self.done += 1
        elif not old:
            raise self._unknown(change)
        elif old == change.to:
            raise BadInput("no_change", f"{old} already has that name.", "Give another new name.")
        elif new and new not in self._leaving:
            if not same_values(self._sandbox, self._table.relation, old, new):
                raise BadInput(
                    "name_taken",
                    f"{self._table.relation} already has a column {new}, whose values differ from "
                    f"those of {old}.",
                    f"Choose another name, or first fill {new} from {old}.",
                )
            self.copies.append(new)

    def _retype(self, change: Change) -> None:
        now = {old.lower(): new for new, old in self.renamed_back.items()}
        name = now.get(change.column.lower()) or self._column(change.column)
        if name is None:
            raise self._unknown(change)
        current = next(column.type for column in self._table.columns if column.name == name)
        if canonical_type(self._sandbox, change.to) != current or change.using:
            return
        old_type = self._remembered(change, required=False)
        if old_type in ("", current):
            raise BadInput(
                "no_change",
                f"{name} is already {current}, and nothing records an earlier type.",
                "Give another type.",
            )
        self.retyped_back[name] = old_type
        self.done += 1

    def _remembered(self, change: Change, *, required: bool = True) -> str:
        """The earlier type of a column that has changed. A name that nothing knows is a typo."""
        known = change.old_type or self._memory(change.column)
        if known is None and required and not self._detected:
            raise self._unknown(change)
        try:
            return canonical_type(self._sandbox, known) if known else ""
        except (BadInput, SqlError):
            return ""

    def _column(self, name: str) -> str | None:
        """A sensor's names are exact, and PostgreSQL may hold twins that differ only in case."""
        found = self._table.column(name)
        exact = self._detected and self._sandbox.dialect == "postgres"
        return None if exact and found != name else found

    def _unknown(self, change: Change) -> BadInput:
        names = [column.name for column in self._table.columns]
        return BadInput(
            "unknown_column",
            f"{self._table.relation} has no column {change.column}.",
            did_you_mean(change.column, names) or f"Its columns are {', '.join(names)}.",
        )
