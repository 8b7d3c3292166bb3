"""The values that all engines share, and the read-only warehouse that each offers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from remediation_defs.model.errors import Failure
from remediation_defs.model.relation import Column, Relation

Row = tuple[Any, ...]
Query = Callable[[str, Sequence[object]], list[Row]]  # runs SQL with parameters
Tables = dict[Relation, tuple[Column, ...]]

FIRST_CLONE = "main"  # the one that a sandbox starts with


@dataclass(frozen=True)
class Target:
    """One output of a dbt profile, rendered. It may hold a password: never store or log it."""

    name: str
    adapter: str
    database: str
    schema: str
    folder: Path  # the user's project folder, which relative paths start from
    output: Mapping[str, Any] = field(repr=False)
    # The profile's other outputs, as far as Jinja's `target` names them. Nothing connects to them.
    others: tuple[Mapping[str, str], ...] = ()


class SqlError(Failure):
    """The engine rejected a statement."""

    @property
    def first_line(self) -> str:
        """The engine's reason as a sentence, without the excerpt of SQL that may follow it."""
        return self.message.partition("\n")[0].rstrip(".") + "."


class TimeLimit(SqlError):
    """A statement ran for longer than the settings allow."""

    @classmethod
    def after(cls, seconds: int) -> "TimeLimit":
        return cls(
            "time_limit",
            f"A query was stopped after {seconds} seconds.",
            "Raise `sandbox.timeout_seconds` if it needs longer.",
        )


@dataclass(frozen=True)
class Capture:
    """The result of a query, kept aside so that it can be compared across clones."""

    id: str
    columns: tuple[Column, ...]
    rows: int
    all_null: frozenset[int]  # positions of the columns with no value in any row


@dataclass(frozen=True)
class Comparison:
    """Two captures as multisets of rows."""

    lost: int  # rows only in the first
    gained: int  # rows only in the second
    columns: tuple[str, ...] = ()  # names, in the first, of the columns whose values differ
    largest: float | None = None  # the widest gap between numbers, where rows can be paired

    @property
    def same(self) -> bool:
        return not (self.lost or self.gained)


class Warehouse(Protocol):
    """The user's data. Each call is one short read-only visit."""

    def tables(self, *, missing_ok: bool = False) -> Tables:
        """Every table and view, in attached databases too.

        With `missing_ok`, a database file that was never built counts as empty.
        """

    def query(
        self, sql: str, parameters: Sequence[object] = (), *, database: str = ""
    ) -> list[Row]:
        """Placeholders are `$1`, `$2` and so on, on every engine.

        It runs in `database`, by default the first target's.
        """

    def one_visit(self) -> AbstractContextManager[object]:
        """The calls inside may share a visit, in which a missing file counts as empty."""

    def stamp(self) -> str | None:
        """Changes whenever the data may have, and opens nothing. None if it cannot be known."""
