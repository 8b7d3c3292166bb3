"""Repairing SQL that has no template around it. Its output names always stay."""

from collections.abc import Iterator
from dataclasses import dataclass

from remediation_defs.model.edit import Edit, apply_edits
from remediation_defs.model.relation import Relation
from remediation_defs.repair.reasons import Reason
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import Binding, Place
from remediation_defs.sql.removal import blocking_use, remove_columns, tidied
from remediation_defs.sql.rewrite import Style, alias_reads, edit_names
from remediation_defs.sql.schemas import Schemas


@dataclass(frozen=True)
class SqlRepair:
    reads: frozenset[Relation]  # keys of the known tables that it names
    reason: Reason
    rewrites: tuple[Edit, ...] | None = None  # None if there is no safe repair
    offset: int | None = None  # where the obstacle is
    retyped: bool = False  # it depends on a retyped column, so only its rows can clear it


def repair_sql(
    text: str, schemas: Schemas, *, cast: bool = False, may_remove: bool = False
) -> SqlRepair:
    """The smallest edit that binds as the text does today, with the same output names.

    `cast` converts retyped columns back. `may_remove` lets dropped columns leave the output.
    """
    binding = bind(text, schemas)
    reads = frozenset(read.key for read in binding.reads)
    if binding.form is None:
        return SqlRepair(reads, Reason.UNREADABLE_SQL)
    if use := blocking_use(binding):
        return SqlRepair(reads, Reason.USED_IN_LOGIC, offset=use.token[0] if use.token else None)
    if not may_remove and any(output.gone for output in binding.outputs):
        return SqlRepair(reads, Reason.USED_IN_LOGIC)
    retyped = depends_on_retyped(binding, schemas)
    names = [output.name for output in binding.outputs if not output.gone]
    for reason, rewrites in _proposals(binding, schemas, cast and retyped):
        try:
            repaired = bind(apply_edits(text, rewrites), schemas, after=True)
        except ValueError:  # its edits overlap
            continue
        if repaired.form != binding.form or [output.name for output in repaired.outputs] != names:
            continue
        if not (cast and retyped):
            reason = reason if rewrites else Reason.NOT_USED
            return SqlRepair(reads, reason, tuple(rewrites), None, retyped)
        if not depends_on_retyped(repaired, schemas, unless_cast=True):
            return SqlRepair(reads, Reason.CAST_ADDED, tuple(rewrites), None, retyped)
    return SqlRepair(reads, Reason.NO_SAFE_EDIT)


def depends_on_retyped(binding: Binding, schemas: Schemas, *, unless_cast: bool = False) -> bool:
    """Whether a retyped column is used in logic or reaches the output.

    With `unless_cast`, a use that is cast back to today's type does not count.
    """
    harmless = [Place.PROJECTED, Place.EXCLUDED, *[Place.CAST_BACK] * unless_cast]
    used = [use.field for use in binding.uses if use.place not in harmless]
    return any(schemas.old_type(field.origin) for field in (*used, *binding.outputs))


def _proposals(
    binding: Binding, schemas: Schemas, cast: bool
) -> Iterator[tuple[Reason, list[Edit]]]:
    removals = [
        rewrite
        if rewrite.text
        else Edit.in_text(*tidied(binding.text, rewrite.start, rewrite.end), "")
        for rewrite in remove_columns(binding, schemas.dialect)
    ]
    edited = Reason.COLUMN_REMOVED if removals else Reason.EDITED
    for qualify in (False, True):
        yield edited, edit_names(binding, schemas, Style(qualify=qualify, cast=cast)) + removals
    for in_star in (True, False):
        aliased = alias_reads(binding, schemas, cast=cast, in_star=in_star)
        yield Reason.READ_ALIASED, aliased + removals
