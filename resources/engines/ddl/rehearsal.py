"""Runs each of the producer's scripts, then its rollback, and says what happened."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from remediation_defs.model.relation import Relation
from remediation_defs.model.stages import RolloutName, Step
from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone
from resources.engines.ddl.script import (
    CHANGE,
    CONTRACT,
    EXPAND,
    Meter,
    Script,
    Statement,
    Writer,
    copies_of,
)
from resources.engines.interface import Capture, SqlError, Warehouse

_FAILED = "The script failed"
_STAGED, _TRIAL, _UNDONE = "ddl-staged", "ddl-trial", "ddl-undone"
_DESCRIPTIONS = {
    EXPAND: "Add the new names beside the old ones, and fill them.",
    CONTRACT: "Once every consumer has moved, take the old form away.",
    CHANGE: "Make the change, in the same release as the consumers' patches.",
}


class _Stopped(Exception):
    def __init__(self, statement: Statement, error: str) -> None:
        self.statement, self.error = statement, error

    def __str__(self) -> str:
        start = " ".join(self.statement.sql.split())[:80]
        return f"at {self.statement.about or f'`{start}`'}: {self.error}"


def rehearse(
    clone: Clone,
    warehouse: Warehouse,
    diffs: Iterable[TableDiff],
    rollout: RolloutName,
    *,
    expanded: bool = False,
    rebuilt: Collection[Relation] = (),
) -> tuple[Step, ...]:
    """The producer's steps. The clone holds the tables as they are today, and stays so.

    `expanded` says that the new columns are already there. `rebuilt` names the views that dbt
    builds: one that cannot be made again as it stands is dropped and left to the next run.
    """
    diffs = [diff for diff in diffs if diff]
    if not diffs or rollout is RolloutName.ALREADY_APPLIED:
        return ()
    names = [CHANGE]
    if rollout is RolloutName.STAGED:
        adds = any(diff.renamed or diff.retyped or diff.moved_to for diff in diffs)
        names = [EXPAND, CONTRACT] if adds and not expanded else [CONTRACT]
    if EXPAND not in names:
        diffs = [_with_types_of_copies(clone, diff) for diff in diffs]
    staged = clone.fork(_STAGED)
    try:
        writer = clone.engine.ddl_writer(staged, warehouse, diffs, EXPAND in names, rebuilt)
        return _Rehearsal(staged, writer, diffs).steps(names)
    finally:
        clone.connect()
        for name in (_STAGED, _TRIAL, _UNDONE):
            replace(clone, name=name).discard()


def failures(steps: Iterable[Step]) -> tuple[str, ...]:
    """Why scripts did not apply. A script that applies but cannot be undone is no failure."""
    return tuple(
        f"{step.name}: {note}" for step in steps for note in step.notes if note.startswith(_FAILED)
    )


def _with_types_of_copies(clone: Clone, diff: TableDiff) -> TableDiff:
    """Where the producer added the new column with another type, that is the type to end with."""
    types = {c.name: c.type for c in clone.columns(diff.relation)}
    copies = copies_of(diff, list(types), clone.dialect)
    implied = {old: types[new] for old, new in copies.items() if types[new] != types.get(old)}
    return replace(diff, retyped={**implied, **diff.retyped})


@dataclass(frozen=True)
class _Rehearsal:
    staged: Clone
    writer: Writer
    diffs: Sequence[TableDiff]

    def steps(self, names: Sequence[str]) -> tuple[Step, ...]:
        staging = self.writer.stage() + [
            f"Rehearsed on a sample of {diff.relation}: other rows may behave differently."
            for diff in self.diffs
            if diff.relation in self.staged.sampled
        ]
        while True:
            scripts = {name: self.writer.write(name) for name in names}
            results, stopped = self._trial(scripts)
            if not (stopped and self.writer.adapt(stopped.statement, stopped.error)):
                break
        skipped = ["Not rehearsed, because the step before it failed."]
        return tuple(
            Step(
                name=name,
                description=_DESCRIPTIONS[name],
                sql=tuple(f"{statement.sql};" for statement in script.forward),
                rollback=tuple(f"{statement.sql};" for statement in script.rollback),
                notes=(
                    *results.get(name, skipped),
                    *script.notes,
                    *(staging if name == names[-1] else ()),
                ),
            )
            for name, script in scripts.items()
        )

    def _trial(self, scripts: dict[str, Script]) -> tuple[dict[str, list[str]], _Stopped | None]:
        trial = self.staged.fork(_TRIAL)
        results: dict[str, list[str]] = {}
        for name, script in scripts.items():
            if not script.forward:
                results[name] = []
                continue
            if script.obstacles:
                why = f"{', '.join(script.obstacles)} must be dropped or changed first."
                return results | {name: [f"{_FAILED}: {why}"]}, None
            schema, rows = self.writer.schema(trial), self._rows(trial)
            meter = self.writer.meter(trial, script.forward)
            try:
                self._run(trial, script.forward, meter)
            except _Stopped as stopped:
                return results | {name: [f"{_FAILED} {stopped}"]}, stopped
            costs = meter.notes()
            results[name] = [*self._undo(trial.fork(_UNDONE), name, script, schema, rows), *costs]
        return results, None

    def _run(
        self, clone: Clone, statements: Sequence[Statement], meter: Meter | None = None
    ) -> None:
        for statement in statements:
            if statement.about in self.writer.absent:
                continue
            if meter and statement.sql == "COMMIT":
                meter.before_commit()
            try:
                clone.run_warehouse_ddl(statement.sql)
            except SqlError as error:
                raise _Stopped(statement, error.first_line) from error

    def _rows(self, clone: Clone) -> list[Capture]:
        return [clone.capture(f"SELECT * FROM {clone.locate(s.relation)}") for s in self.diffs]

    def _undo(
        self,
        clone: Clone,
        name: str,
        script: Script,
        schema: dict[str, object],
        rows: list[Capture],
    ) -> list[str]:
        try:
            self._run(clone, script.rollback)
        except _Stopped as stopped:
            return [f"The script applies, but cannot be undone: its rollback failed {stopped}"]
        losses = []
        for diff, before, after in zip(self.diffs, rows, self._rows(clone), strict=True):
            losses += self._losses(diff, before, after, name != EXPAND)
        now = self.writer.schema(clone)
        if changed := sorted(key for key in {*schema, *now} if schema.get(key) != now.get(key)):
            losses.append(f"the rollback leaves a difference in {', '.join(changed)}")
        if losses:
            return [f"The script applies, but cannot be undone: {'; '.join(losses)}."]
        return ["The script applies. After its rollback, schema and data are where they began."]

    def _losses(self, diff: TableDiff, before: Capture, after: Capture, drops: bool) -> list[str]:
        # A dropped column is a loss even if this copy of it happens to be empty.
        dropped = sorted(diff.dropped) if drops else []
        losses = [f"the values of {diff.relation.name}.{name} are gone" for name in dropped]
        places = {column.name: place for place, column in enumerate(after.columns)}
        pairs = [
            (place, places[column.name])
            for place, column in enumerate(before.columns)
            if column.name in places and column.name not in dropped
        ]
        found = self.staged.compare(before, after, pairs)
        if not found.same:
            where = f" in {', '.join(found.columns)}" if found.columns else ""
            losses.append(
                f"{found.lost:,} of {before.rows:,} rows of {diff.relation.name}"
                f" come back different{where}"
            )
        return losses
