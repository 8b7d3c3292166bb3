"""A generated column goes with a column that it is computed from, and follows its new values."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp
from sqlglot.errors import SqlglotError

from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone
from resources.engines.ddl import conversion
from resources.engines.ddl.casts import is_widening, new_value
from resources.engines.dependents import Dependent
from resources.engines.sql_text import tokens, unquoted
from resources.sql_parsing import parse_sql


def with_generated(clone: Clone, diff: TableDiff, generated: Sequence[Dependent]) -> TableDiff:
    """The diff with all that follows from it. The clone holds the table before the change."""
    while True:
        known = diff
        for column in generated:
            if diff.column(column.name) and column.name not in {*diff.dropped, *diff.retyped}:
                diff = _following(clone, diff, column)
        if diff == known:
            return diff


def _following(clone: Clone, diff: TableDiff, generated: Dependent) -> TableDiff:
    name, types = generated.name, {column.name: column.type for column in diff.columns}
    used = set(filter(None, map(diff.column, _names_in(generated.text, clone.dialect))))
    if used & diff.dropped:
        renamed = {old: new for old, new in diff.renamed.items() if old != name}
        return replace(diff, dropped=diff.dropped | {name}, renamed=renamed)
    retyped = {
        each
        for each in used & diff.retyped.keys()
        if each in diff.using or not is_widening(types[each], diff.retyped[each])
    }
    if not retyped:
        return diff
    value = "".join(
        new_value(diff, column) if (column := diff.column(unquoted(token))) in retyped else token
        for token in tokens(generated.text)
    )
    own = TableDiff(diff.relation, diff.columns, retyped={name: types[name]}, using={name: value})
    (measured,) = conversion(clone, own)
    if measured.lossless and measured.rows:
        return diff
    return replace(diff, retyped={**diff.retyped, **own.retyped}, using={**diff.using, name: value})


def _names_in(expression: str, dialect: str) -> list[str]:
    """The columns that it names, or else all of its words."""
    try:
        trees = parse_sql(expression, dialect)
    except SqlglotError:
        return [unquoted(token) for token in tokens(expression)]
    columns = (column for tree in trees for column in tree.find_all(exp.Column))
    return [part.name for column in columns for part in column.parts]
