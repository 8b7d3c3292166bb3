"""What every engine offers: a read-only warehouse, and a disposable sandbox."""

import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from remediation_defs.model.errors import Failure
from remediation_defs.model.relation import Column, Relation

Row = tuple[Any, ...]
Tables = dict[Relation, tuple[Column, ...]]


@dataclass(frozen=True)
class Target:
    """One output of a dbt profile, rendered. It may hold a password: never store or log it."""

    name: str
    adapter: str
    database: str
    schema: str
    folder: Path  # the user's project folder, which relative paths start from
    output: Mapping[str, Any] = field(repr=False)


class SqlError(Failure):
    """The engine rejected a statement."""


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


class Sandbox(Protocol):
    """Stores named clones of the data. Callers work through a `Clone`, which makes itself current.

    Queries and dbt reach only the current clone, in which databases, schemas and tables have the
    warehouse's names. The first clone is `main`.
    """

    @property
    def dialect(self) -> str:
        """sqlglot's name for the engine."""

    @property
    def notes(self) -> tuple[str, ...]:
        """What ran, and what limits its evidence, such as sampling."""

    @property
    def sampled(self) -> frozenset[Relation]:
        """The relations of which `load` copied only some rows."""

    @property
    def stamped(self) -> bool:
        """Whether the warehouse's stamp covers all that it has copied, or been allowed to read."""

    def load(
        self, relations: Collection[Relation], files: Mapping[Relation, str] | None = None
    ) -> None:
        """Copy these from the warehouse into the current clone as tables, in one visit.

        `files` gives, for sources that are files, the FROM expression that reads them.
        """

    def profile(self, target: Target, workspace: Path, readable: Collection[str]) -> dict[str, Any]:
        """A dbt output that reaches the current clone, files in `workspace` and `readable` paths.

        Our own queries then find the same files, by the same relative paths.
        """

    def focus(self, target: Target) -> None:
        """Resolve partial names and relative paths as this project does. `profile` does it too."""

    def release(self) -> None:
        """Let go of the current clone, so that dbt can open it. The next call takes it back."""

    def fork(self, clone: str) -> None:
        """Copy the current clone under this name, replacing any so named, and use the copy."""

    def use(self, clone: str) -> None: ...

    @property
    def current(self) -> str:
        """The name of the current clone."""

    def discard(self, clone: str) -> None:
        """Free the space of a clone that is not current."""

    def execute(self, sql: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Run one statement, or several without parameters. Raises SqlError."""

    def describe(self, query: str) -> tuple[Column, ...]:
        """A query's output columns, without running it. Raises SqlError."""

    def tables(self) -> Tables: ...

    def capture(self, query: str) -> Capture:
        """Run a query and keep its rows. Raises SqlError."""

    def compare(
        self,
        first: Capture,
        second: Capture,
        pairs: Sequence[tuple[int, int]] | None = None,
        tolerance: float = 0.0,
    ) -> Comparison:
        """Compare columns by position, or only these pairs of positions.

        Numbers compare by value whatever their type, floats to 12 digits; '1' is not 1.
        A decimal in the first keeps all its digits against a float in the second.
        """

    def close(self) -> None: ...


def unknown_clone(clone: str) -> Failure:
    return Failure("unknown_world", f"The sandbox has no copy named {clone}.")


def announce(message: str) -> None:
    """Where a download is announced if the caller has no place of its own for progress."""
    print(message, file=sys.stderr, flush=True)
