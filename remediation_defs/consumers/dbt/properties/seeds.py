"""A shifted seed's CSV file and its `column_types`."""

import re
from functools import partial

from sqlglot import exp
from sqlglot.dialects.dialect import DialectType

from remediation_defs.consumers.dbt.properties.columns import in_case_of
from remediation_defs.consumers.dbt.properties.configs import Settings
from remediation_defs.consumers.dbt.properties.csv_columns import csv_spans, header
from remediation_defs.consumers.dbt.properties.editor import Pen
from remediation_defs.consumers.dbt.properties.scalars import spliced
from remediation_defs.repair.edits import Edit
from remediation_defs.repair.reasons import Reason
from resources.dbt.project import Node

_TYPE = r"\w+(?:\s+(?:precision|varying))?(?:\s*\([\d\s,]+\))?(?:\s+with(?:out)?\s+time\s+zone)?"


def follow_seed(pen: Pen, settings: Settings) -> None:
    seed = pen.owner
    if seed.package != pen.draft.project.name:
        if pen.shift.outputs or pen.shift.retyped:
            pen.in_package(seed.package, "The seed")
        return
    text = pen.draft.read(seed.path)
    if text is None:
        pen.stuck(Reason.NO_SAFE_EDIT, "The seed's file is not committed as UTF-8 text.")
        return
    shift, dialect = pen.shift, pen.names.dialect
    if not all(is_plain_cast(u, c, shift.retyped[c], dialect) for c, u in shift.using.items()):
        pen.stuck(Reason.NO_SAFE_EDIT, "A USING expression cannot convert the values of a file.")
    if spans := csv_spans(pen.names, text, _delimiter(seed)):
        # One edit, not one for each of a large file's rows.
        start, end = spans[0].start, spans[-1].end
        pen.edit([Edit(seed.path, start, end, spliced(text[:end], spans)[start:])])
    _follow_types(pen, settings, header(text, _delimiter(seed)))
    unquoted = seed.config.get("quote_columns") is False
    if unquoted and any(map(pen.names.needs_quotes, pen.shift.renamed.values())):
        pen.stuck(Reason.NO_SAFE_EDIT, "The new name needs quotes, but `quote_columns` is off.")


def is_plain_cast(using: str, column: str, new_type: str, dialect: DialectType) -> bool:
    """Whether it casts this very column, straight to its new type, and does nothing else."""
    name = rf'"?{re.escape(column)}"?'
    cast = rf"{name}\s*::\s*({_TYPE})|cast\s*\(\s*{name}\s+as\s+({_TYPE})\s*\)"
    match = re.fullmatch(rf"{cast}|\(\s*(?:{cast})\s*\)", using.strip(), re.IGNORECASE)
    if not match:
        return False
    build = partial(exp.DataType.build, dialect=dialect, udt=True)
    written, wanted = build(next(filter(None, match.groups()))), build(new_type)
    # PostgreSQL's bare `numeric` or `varchar` loses nothing on the way to a sized one.
    unsized = not written.expressions and written.this == wanted.this != exp.DType.USERDEFINED
    return written == wanted or unsized


def _delimiter(seed: Node) -> str:
    return str(seed.config.get("delimiter") or ",")


def _follow_types(pen: Pen, settings: Settings, cells: list[str]) -> None:
    """dbt matches these keys to the header exactly, and adds up the mappings of all levels."""
    shift = pen.shift
    columns = {cell: pen.names.column(cell, exact=True) for cell in cells}
    changing = {c for c, name in columns.items() if name in shift.outputs or name in shift.retyped}
    declared = pen.owner.config.get("column_types") or {}
    seen, settled = set[str](), set[str]()
    for place in settings.places("column_types"):
        doomed = []
        for cell in sorted(changing & place.value.entries.keys()):
            item, column = place.value.get(cell), columns[cell]
            users = [other for other in place.others if cell in _header(pen, other)]
            if pen.agrees(users, [column]) and item.key and not item.merged:
                settled |= {cell} - seen
                if column in shift.dropped or pen.names.superseded(column, cells):
                    doomed.append(item)
                    continue
                pen.replace(item.key, shift.renamed.get(column, cell))
                if column in shift.retyped:
                    pen.replace(item, in_case_of(item.text, shift.retyped[column]))
            seen.add(cell)
        pen.remove(
            doomed, with_key=len(place.value.parent.entries if place.value.parent else ()) > 1
        )
    for cell in sorted(changing - settled):
        column = columns[cell]
        wanted = shift.retyped.get(column) or declared.get(cell)
        if wanted and column not in shift.dropped:
            settings.set(["column_types", shift.renamed.get(column, cell)], wanted)


def _header(pen: Pen, seed: Node) -> list[str]:
    return header(pen.draft.read(seed.path) or "", _delimiter(seed))
