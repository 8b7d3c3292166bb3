"""Finding the statements that fail, or hand a program a NULL, once a column may be NULL."""

import re

from sqlglot import exp

from remediation_defs.sql.binding import Binding
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.null_joins import (
    is_not_null,
    may_be_null,
    nullable_outputs,
    nullable_uses,
)
from remediation_defs.sql.schemas import Schemas
from remediation_defs.sql.writes import diff_of, written_values
from resources.sql_parsing import parse_sql

REQUIRES_A_VALUE = re.compile(r"(?i)\bprimary\s+key\b|\bset\s+not\s+null\b|\bcheck\b.*\bnot\s+null")
# The odd arguments of these are keys. sqlglot knows some of them under names of its own.
_TAKES_KEYS = re.compile(r"(?i)(?:jsonb?_?(?:build_?|group_?)?object(?:_?agg)?|map|hstore)\s*\(")
_GIVES_NO_ROW = re.compile(r"(?i)(?:unnest|generate_series|\w+_to_table|jsonb?_\w*(?:each|elem))")
_RANKS = (exp.RowNumber, exp.Rank, exp.DenseRank)


def failure_on_null(binding: Binding, schemas: Schemas) -> str:
    """A sentence about the first place that cannot take a NULL, or ""."""
    if name := _conflict_key(binding, schemas):
        return f"{name} may now be NULL, on which its ON CONFLICT never matches."
    fields = (*binding.outputs, *(use.field for use in binding.uses))
    if not (names := sorted(each.name for each in fields if may_be_null(each, schemas))):
        return ""
    for tree in parse_sql(binding.text, schemas.language):
        uses = nullable_uses(tree, binding, schemas)
        if isinstance(tree, exp.Alter | exp.Create) and REQUIRES_A_VALUE.search(binding.text):
            return f"{names[0]} may now be NULL, which its constraint rejects."
        for column in uses:
            effect = _effect_in_a_call(column, schemas.language) or _picks_rows(column)
            if effect := effect or _among_other_values(column) or _escapes_a_delete(column):
                return f"{column.name} may now be NULL, {effect}"
        for table, name, value in written_values(tree, schemas):
            has_null = value.is_star or any(_is_inside(column, value) for column in uses)
            own = diff_of(table, schemas)
            is_allowed = own and (value.is_star or own.column(name) in own.nullable)
            if has_null and not is_allowed:
                return f"It may now write NULL to {table.name}, where it is not followed."
    return ""


def null_in_result(binding: Binding, schemas: Schemas) -> str:
    """The nullable column that a query returns, computes its result from or counts the NULLs of."""
    if binding.form is None or not any(may_be_null(use.field, schemas) for use in binding.uses):
        return next(iter(nullable_outputs(binding, schemas)), "")
    for tree in parse_sql(binding.text, schemas.language) if binding.outputs else ():
        for column in nullable_uses(tree, binding, schemas):
            clause = column.find_ancestor(exp.Where, exp.Join, exp.Order, exp.Group, exp.Select)
            if isinstance(clause, exp.Select) and not isinstance(column.parent, exp.Select):
                return column.name
        tested = (test.this for test in tree.find_all(exp.Is) if not is_not_null(test))
        names = word_pattern(u.field.name for u in binding.uses if may_be_null(u.field, schemas))
        if name := next((each.name for each in tested if names.fullmatch(each.name)), ""):
            return name
    return next(iter(nullable_outputs(binding, schemas)), "")


def _conflict_key(binding: Binding, schemas: Schemas) -> str:
    """A nullable column by which an upsert finds its row. One that lists none may use any."""
    targets = (schemas.diffs.get(read.key) for read in binding.reads if read.target)
    nullable = sorted(name for diff in targets if diff for name in diff.nullable)
    for tree in parse_sql(binding.text, schemas.language) if nullable and binding.form else ():
        for clause in tree.find_all(exp.OnConflict):
            keys = " ".join(each.sql() for each in clause.args.get("conflict_keys") or ())
            if found := word_pattern(nullable).search(keys or nullable[0]):
                return found[0]
    return ""


def _effect_in_a_call(column: exp.Column, dialect: str) -> str:
    call = column.find_ancestor(exp.Func, exp.Select)
    while isinstance(call, exp.Func):
        text = call.sql(dialect)
        arguments: list[exp.Expr] = list(call.iter_expressions())
        if _TAKES_KEYS.match(text) and any(_is_inside(column, _key(a)) for a in _keys(arguments)):
            return "and a key cannot be NULL."
        if text.lower().startswith("format(") and "%I" in text:
            return "which format() rejects as a name."
        if _GIVES_NO_ROW.match(text):
            return "and the function that expands it would lose those rows."
        if isinstance(call, exp.Cast) and call.to.this is exp.DataType.Type.USERDEFINED:
            return f"which the type {call.to.sql(dialect)} may reject."
        if isinstance(call, exp.Anonymous) and not _TAKES_KEYS.match(text):
            return f"and {call.name}() is not known to take one."
        call = call.find_ancestor(exp.Func, exp.Select)
    return ""


def _picks_rows(column: exp.Column) -> str:
    """Where one row is kept for each key, or the first in some order."""
    holder = column.find_ancestor(exp.Window, exp.Distinct, exp.Order, exp.Pivot, exp.Select)
    if isinstance(holder, exp.Order):
        owner, key = holder.parent, column.find_ancestor(exp.Ordered)
        is_cut = isinstance(owner, exp.Window) or (owner and _keeps_first_rows(owner))
        return "and would sort first." if is_cut and key and key.args.get("nulls_first") else ""
    if isinstance(holder, exp.Pivot):
        drops = holder.args.get("unpivot") and not holder.args.get("include_nulls")
        return "and UNPIVOT would lose those rows." if drops else ""
    is_ranked = isinstance(holder, exp.Window) and isinstance(holder.this, _RANKS)
    is_key = is_ranked or (isinstance(holder, exp.Distinct) and holder.args.get("on"))
    return "and all such rows would count as duplicates." if is_key else ""


def _among_other_values(column: exp.Column) -> str:
    """Where one NULL spoils the answer for the other rows."""
    if column.find_ancestor(exp.WindowSpec):
        return "which cannot be the size of a window."
    if column.find_ancestor(exp.Rollup, exp.Cube, exp.GroupingSets):
        return "and its group would look like the total."
    holder = column.find_ancestor(exp.All, exp.Any, exp.ArrayAgg, exp.Array, exp.Where, exp.Join)
    if isinstance(holder, exp.All) or (
        isinstance(holder, exp.Any) and holder.find_ancestor(exp.Not)
    ):
        return "and a single NULL makes its ALL or NOT ANY match no row."
    return "and would be in its array." if isinstance(holder, exp.ArrayAgg | exp.Array) else ""


def _escapes_a_delete(column: exp.Column) -> str:
    """A load that deletes a day and inserts it again would then store such a row twice."""
    statement = column.find_ancestor(exp.Delete, exp.Select)
    return (
        "and its DELETE would never remove such a row." if isinstance(statement, exp.Delete) else ""
    )


def _keeps_first_rows(query: exp.Expr) -> bool:
    distinct = query.args.get("distinct")
    return bool(query.args.get("limit") or (distinct and distinct.args.get("on")))


def _keys(arguments: list[exp.Expr]) -> list[exp.Expr]:
    is_paired = any(isinstance(each, exp.JSONKeyValue) for each in arguments)
    return arguments if is_paired else arguments[::2]


def _key(argument: exp.Expr) -> exp.Expr:
    return argument.this if isinstance(argument, exp.JSONKeyValue) else argument


def _is_inside(column: exp.Column, value: exp.Expr) -> bool:
    """A subquery's own conditions do not make its value NULL."""
    parts = value.walk(prune=lambda part: isinstance(part, exp.Where | exp.Join))
    return any(part is column for part in parts)
