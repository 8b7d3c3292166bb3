"""Repairing SQL that has no template around it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from remediation_defs.model.edit import Edit, apply_edits
from remediation_defs.model.relation import Relation
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import Binding, Place
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.null_failures import failure_on_null
from remediation_defs.sql.null_joins import join_on_null
from remediation_defs.sql.removal import blocking_use, remove_columns, tidied
from remediation_defs.sql.replacing import unproved_use, uses_replaced
from remediation_defs.sql.rewrite import Style, alias_reads, edit_names, redundant_aliases
from remediation_defs.sql.schemas import Schemas
from remediation_defs.sql.writes import no_longer_cut


@dataclass(frozen=True)
class SqlRepair:
    reads: frozenset[Relation]  # keys of the known tables that it names
    reason: Reason
    rewrites: tuple[Edit, ...] | None = None  # None if there is no safe repair
    offset: int | None = None  # where the obstacle is
    retyped: bool = False  # it depends on a retyped column, so only its rows can clear it
    aliased: bool = False  # the names stay in the text, and are restored where a table is read
    # The output columns that change: the new name, or None for one that goes.
    outputs: dict[str, str | None] = field(default_factory=dict)
    detail: str = ""  # about the obstacle


def repair_sql(
    text: str,
    schemas: Schemas,
    *,
    cast: bool = False,
    may_remove: bool = False,
    propagate: bool = False,
) -> SqlRepair:
    """The smallest edit that binds as the text does today.

    `propagate` lets renamed columns reach the output, if the tables that it reads only rename.
    """
    if propagate and (repair := _propagated(bind(text, schemas), schemas)):
        return repair
    return next(sql_repairs(text, schemas, cast=cast, may_remove=may_remove))


def sql_repairs(
    text: str,
    schemas: Schemas,
    *,
    cast: bool = False,
    may_remove: bool = False,
    nameless: bool = False,
) -> Iterator[SqlRepair]:
    """Each edit that keeps the meaning and the output names, smallest first, and then a refusal.

    `cast` converts retyped columns back. `may_remove` lets dropped columns leave the output.
    `nameless` says that nothing reads the names that the engine makes up for expressions.
    """
    binding = bind(text, schemas)
    reads = frozenset(read.key for read in binding.reads)
    if refusal := _refusal(binding, schemas, may_remove):
        yield refusal
        return
    retyped = depends_on_retyped(binding, schemas)
    casts = cast and retyped
    gone: dict[str, str | None] = {output.name: None for output in binding.outputs if output.gone}
    for reason, rewrites in _proposals(binding, schemas, casts):
        try:
            repaired = bind(apply_edits(text, rewrites), schemas, after=True)
        except ValueError:  # its edits overlap
            continue
        if not equivalent(binding, repaired, nameless=nameless):
            continue
        if casts and depends_on_retyped(repaired, schemas, unless_cast=True):
            continue
        aliased = reason is Reason.READ_ALIASED
        told = Reason.CAST_ADDED if casts else reason if rewrites else Reason.NOT_USED
        yield SqlRepair(reads, told, tuple(rewrites), None, retyped, aliased, gone)
    yield SqlRepair(reads, Reason.NO_SAFE_EDIT)


def equivalent(today: Binding, after: Binding, *, nameless: bool = False) -> bool:
    """Whether the two mean the same, and name the outputs that stay alike."""
    old, new = (
        [o.name for o in outputs if o.token or o.parent or o.named_after_column or not nameless]
        for outputs in ([o for o in today.outputs if not o.gone], after.outputs)
    )
    return today.form is not None and today.form == after.form and old == new


def depends_on_retyped(binding: Binding, schemas: Schemas, *, unless_cast: bool = False) -> bool:
    """Whether a retyped column is used in logic or reaches the output.

    With `unless_cast`, a use that is cast back to today's type does not count.
    """
    harmless = [Place.PROJECTED, Place.EXCLUDED, *[Place.CAST_BACK] * unless_cast]
    used = [use.field for use in binding.uses if use.place not in harmless]
    return any(schemas.old_type(each.origin) for each in (*used, *binding.outputs))


def refusal_for(binding: Binding, schemas: Schemas) -> Hold | None:
    """What the change itself puts in the way of this SQL, however it is edited."""
    for diff in filter(None, (schemas.diffs.get(read.key) for read in binding.reads)):
        if diff.removed:
            return Hold(Reason.TABLE_DROPPED, f"It reads {diff.relation.name}, which goes.")
        if diff.moved_to and word_pattern(["tableoid"]).search(binding.text):
            return Hold(Reason.NO_SAFE_EDIT, "It uses tableoid, which gives the table's new name.")
    if effect := join_on_null(binding, schemas) or failure_on_null(binding, schemas):
        return Hold(Reason.NEEDS_NOT_NULL, effect)
    if effect := no_longer_cut(binding, schemas):
        return Hold(Reason.VALUES_CHANGE, effect)
    if doubt := unproved_use(binding, schemas):
        return Hold(Reason.REPLACEMENT_UNPROVED, doubt)
    return None


def _refusal(binding: Binding, schemas: Schemas, may_remove: bool) -> SqlRepair | None:
    reads = frozenset(read.key for read in binding.reads)
    if binding.form is None:
        return SqlRepair(reads, Reason.UNREADABLE_SQL)
    if hold := refusal_for(binding, schemas):
        return SqlRepair(reads, hold.reason, detail=hold.detail)
    if use := blocking_use(binding):
        return SqlRepair(reads, Reason.USED_IN_LOGIC, offset=use.token[0] if use.token else None)
    if not may_remove and any(output.gone for output in binding.outputs):
        return SqlRepair(reads, Reason.USED_IN_LOGIC)
    return None


def _propagated(binding: Binding, schemas: Schemas) -> SqlRepair | None:
    reads = frozenset(read.key for read in binding.reads)
    diffs = [schemas.diffs[key] for key in reads if key in schemas.diffs]
    if binding.form is None or any(diff.retyped or diff.dropped for diff in diffs):
        return None
    rewrites = tuple(edit_names(binding, schemas, Style(restores=lambda token: False)))
    after = bind(apply_edits(binding.text, rewrites), schemas, after=True)
    names = [output.name for output in after.outputs]
    if after.form != binding.form or len(set(map(schemas.fold, names))) != len(names):
        return None
    pairs = zip((output.name for output in binding.outputs), names, strict=True)
    renamed: dict[str, str | None] = {old: new for old, new in pairs if old != new}
    unedited = Reason.PASSES_THROUGH if renamed else Reason.NOT_USED
    return SqlRepair(reads, Reason.EDITED if rewrites else unedited, rewrites, outputs=renamed)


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
    edited = Reason.EXPRESSION_ADDED if uses_replaced(binding, schemas) else edited
    for qualify in (False, True):
        names = edit_names(binding, schemas, Style(qualify=qualify, cast=cast))
        if aliases := redundant_aliases(names, lambda _: binding.text):
            yield edited, [*names, *sorted(aliases), *removals]
        yield edited, names + removals
    for in_star in (True, False):
        aliased = alias_reads(binding, schemas, cast=cast, in_star=in_star)
        yield Reason.READ_ALIASED, aliased + removals
