"""What changed between two lists of columns, and which changes that amounts to."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache

from remediation_defs.impact.baseline import Columns
from remediation_defs.model.change import Action, Change
from remediation_defs.model.relation import Column

_UNKNOWN_TYPES = ("", "NULL", "NONE", "UNKNOWN")


@dataclass(frozen=True)
class Difference:
    before: Columns
    after: Columns
    gone: Columns
    added: Columns
    retyped: Columns  # with their new types

    def __bool__(self) -> bool:
        """Whether it can break a reader. An added column cannot."""
        return bool(self.gone or self.retyped)

    @property
    def names(self) -> set[str]:
        """Of the columns that broke, in lower case."""
        return {column.name.lower() for column in (*self.gone, *self.retyped)}

    def without(self, facts: Collection[str]) -> "Difference":
        return replace(
            self,
            gone=tuple(c for c in self.gone if fact("gone", c.name) not in facts),
            added=tuple(c for c in self.added if fact("added", c.name) not in facts),
            retyped=tuple(c for c in self.retyped if fact("retyped", c.name) not in facts),
        )

    @property
    def facts(self) -> list[str]:
        parts = {"gone": self.gone, "added": self.added, "retyped": self.retyped}
        return [fact(what, c.name) for what, columns in parts.items() for c in columns]


def fact(what: str, column: str) -> str:
    """One part of a difference, worded alike whichever sibling reports it."""
    return f"{what} {column.lower()}"


def compare(before: Columns, after: Columns, *, case_matters: bool = False) -> Difference:
    def key(column: Column) -> str:
        return column.name if case_matters else column.name.lower()

    old, new = {key(c): c for c in before}, {key(c): c for c in after}
    gone = [column for name, column in old.items() if name not in new]
    added = [column for name, column in new.items() if name not in old]
    retyped = [
        Column(old[name].name, column.type)
        for name, column in new.items()
        if name in old and not same_type(old[name].type, column.type)
    ]
    return Difference(before, after, _outermost(gone), _outermost(added), tuple(retyped))


def changes_in(difference: Difference, relation: str) -> tuple[Change, ...]:
    """A drop and an add are a guessed rename only if neither could pair with anything else."""
    old_types = {column.name: column.type for column in difference.before}
    changes = [
        Change(
            action=Action.RETYPE,
            relation=relation,
            column=column.name,
            to=column.type,
            old_type=old_types[column.name],
        )
        for column in difference.retyped
    ]
    pairings = {column: _candidates(column, difference) for column in difference.gone}
    for column, names in pairings.items():
        drop = Change(
            action=Action.DROP, relation=relation, column=column.name, old_type=column.type
        )
        rivals = sum(1 for others in pairings.values() if not set(names).isdisjoint(others))
        alike = [c for c in difference.added if c.name in names and same_type(c.type, column.type)]
        if len(names) == rivals == len(alike) == 1:
            update = {"action": Action.RENAME, "to": names[0], "guessed": True}
            changes.append(drop.model_copy(update=update))
        else:
            changes.append(drop.model_copy(update={"candidates": names}))
    return tuple(changes)


def same_type(first: str, second: str) -> bool:
    """Whatever the spelling. A type that a source did not report matches any."""
    if first == second or any(text.strip().upper() in _UNKNOWN_TYPES for text in (first, second)):
        return True
    return _normal_type(first) == _normal_type(second)


def type_family(text: str) -> str:
    return _normal_type(text).partition("(")[0]


@cache
def _normal_type(text: str) -> str:
    from sqlglot import exp
    from sqlglot.errors import SqlglotError

    try:
        # No one engine's dialect: DuckDB's drops lengths, and PostgreSQL's reads FLOAT as DOUBLE.
        return re.sub(r"^TEXT\b", "VARCHAR", exp.DataType.build(text).sql().upper())
    except (SqlglotError, ValueError):
        return "".join(text.split()).upper()


def _candidates(column: Column, difference: Difference) -> tuple[str, ...]:
    """Added columns of its type, or else one in its place that nothing else explains."""
    parent = column.name.rpartition(".")[0]
    beside = [c for c in difference.added if c.name.rpartition(".")[0] == parent]
    if alike := [c.name for c in beside if same_type(c.type, column.type)]:
        return tuple(alike)
    place = difference.before.index(column)
    return tuple(
        c.name
        for c in beside
        if difference.after.index(c) == place
        and not any(same_type(c.type, other.type) for other in difference.gone)
    )


def _outermost(columns: list[Column]) -> Columns:
    """Without the nested fields that came or went with their parent."""
    names = {column.name for column in columns}
    return tuple(column for column in columns if column.name.rpartition(".")[0] not in names)
