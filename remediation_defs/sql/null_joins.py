"""Finding the joins that lose rows once a column may be NULL."""

from collections.abc import Iterator

from sqlglot import exp

from remediation_defs.sql.binding import Binding, Field, Place, span_of
from remediation_defs.sql.query_parts import conditions_of, is_negated, parent_beyond
from remediation_defs.sql.schemas import Schemas
from resources.sql_parsing import parse_sql


def may_be_null(field: Field, schemas: Schemas) -> bool:
    diff = schemas.diffs.get(field.origin[0]) if field.origin else None
    return bool(diff and field.origin and field.origin[1] in diff.nullable)


def nullable_outputs(binding: Binding, schemas: Schemas) -> list[str]:
    """The outputs that copy such a column, unless `is not null` keeps its NULLs out."""
    copies = [output for output in binding.outputs if may_be_null(output, schemas)]
    trees = parse_sql(binding.text, schemas.dialect) if copies else ()
    tested = {span_of(column.this) for tree in trees for column in _never_null(tree)}
    safe = {use.field.origin for use in binding.uses if use.token and use.token in tested}
    return [output.name for output in copies if output.origin not in safe]


def nullable_uses(tree: exp.Expr, binding: Binding, schemas: Schemas) -> list[exp.Column]:
    """The places where a NULL may arrive, from such a column or from a value computed from it."""
    fields = {use.token: use.field for use in binding.uses if use.token}
    filtered = {span_of(column.this) for column in _never_null(tree)}
    safe = {field.origin for token, field in fields.items() if token in filtered}
    computed: set[str] = set()

    def is_nullable(column: exp.Column) -> bool:
        field = fields.get(span_of(column.this) or (0, 0))
        if field and field.origin:
            return may_be_null(field, schemas) and field.origin not in safe
        return column.name.lower() in computed

    while True:
        uses = [c for c in tree.find_all(exp.Column) if is_nullable(c) and not _is_replaced(c)]
        items = (c.find_ancestor(exp.Alias, exp.Select, exp.Count, exp.Case) for c in uses)
        names = {each.alias.lower() for each in items if isinstance(each, exp.Alias)}
        if names <= computed:
            return uses
        computed |= names


def _is_replaced(column: exp.Column) -> bool:
    """Whether what holds it has a value even so."""
    holder = column.find_ancestor(exp.Coalesce, exp.Is, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Select)
    if isinstance(holder, exp.Coalesce):
        return not any(each is column for each in (holder.expressions or [holder])[-1].walk())
    return holder is not None and not isinstance(holder, exp.Select)


def _never_null(tree: exp.Expr) -> Iterator[exp.Column]:
    """Only in a chain of selects that each read the one before, so that no row goes round."""
    if isinstance(tree, exp.Insert) and tree.expression and not tree.args.get("with_"):
        tree = tree.expression
    selects = [*tree.find_all(exp.Select)]
    names = [(table.db, table.name.lower()) for table in tree.find_all(exp.Table)]
    ctes = [("", cte.alias.lower()) for cte in tree.find_all(exp.CTE)]
    is_chain = len(names) == len(selects) == len(ctes) + 1 == len(set(names))
    if not (is_chain and {*ctes} <= {*names}) or tree.find(exp.Join, exp.SetOperation, exp.Group):
        return
    for where in (select.args.get("where") for select in selects):
        for test in conditions_of(where) if where else ():
            inner = test.this.unnest() if isinstance(test, exp.Not) else test
            if (
                isinstance(inner, exp.Is)
                and is_not_null(inner)
                and isinstance(inner.this, exp.Column)
            ):
                yield inner.this


def is_not_null(test: exp.Is) -> bool:
    return isinstance(test.expression, exp.Null) and is_negated(test) != bool(
        test.args.get("negate")
    )


def join_on_null(binding: Binding, schemas: Schemas) -> str:
    """A sentence about the first such join, or "". A left join keeps the rows of its left side."""
    uses = [use for use in binding.uses if may_be_null(use.field, schemas)]
    named = {use.token for use in uses if use.token}
    unnamed = {use.field.name.lower() for use in uses if use.place is Place.IMPLICIT}
    for tree in parse_sql(binding.text, schemas.dialect) if uses else ():
        for column in nullable_uses(tree, binding, schemas):
            if effect := _effect(column):
                return f"{column.name} may now be NULL, {effect}"
        for join in (join for join in tree.find_all(exp.Join) if join.side != "FULL"):
            keys = [key.find(exp.Identifier) for key in join.args.get("using") or ()]
            # The binder gives a USING key's place to the column on its left.
            lost = [k.name for k in keys if not (join.side == "LEFT" and span_of(k) in named)]
            lost += sorted(unnamed) if join.method == "NATURAL" else []
            for name in (name for name in lost if name.lower() in unnamed):
                return f"{name} may now be NULL, and its join would lose those rows."
    return ""


def _effect(column: exp.Column) -> str:
    clause = column.find_ancestor(exp.Join, exp.Where, exp.Select)
    test = column.find_ancestor(exp.Predicate, exp.Coalesce, exp.Select)
    loses = "and its join would lose those rows."
    if isinstance(test, exp.Coalesce | exp.Is | exp.NullSafeEQ):
        return ""
    merge = None if clause else column.find_ancestor(exp.When, exp.Merge)
    if isinstance(merge, exp.Merge):
        return "on which its MERGE never matches."
    if isinstance(clause, exp.Join):
        is_left = column.table not in ("", clause.this.alias_or_name)
        keeps = clause.side == "FULL" or (clause.side == "LEFT" and is_left)
        return "" if keeps else loses
    if isinstance(clause, exp.Where):
        if (test and _matches_rows(test)) or (isinstance(test, exp.In) and test.args.get("query")):
            return loses
        is_watermark = isinstance(test, exp.GT | exp.GTE | exp.LT | exp.LTE) and test.find(exp.Max)
        return "and such a row is never later than the last one loaded." if is_watermark else ""
    within = column.find_ancestor(exp.In)
    if within and within.args.get("query") and test is clause and not _only_lets_rows_in(within):
        return "and a single NULL makes its NOT IN match no row."
    return ""


def _matches_rows(test: exp.Expr) -> bool:
    """Whether a condition in WHERE does the work of a join's ON, as in a lateral subquery."""
    if sum(bool(side.find(exp.Column)) for side in test.iter_expressions()) < 2:
        return False
    has_joins = test.parent_select and test.parent_select.args.get("joins")
    is_between_tables = has_joins or test.find_ancestor(exp.Lateral, exp.Exists)
    return isinstance(test, exp.EQ) or (isinstance(test, exp.Predicate) and bool(is_between_tables))


def _only_lets_rows_in(condition: exp.Expr) -> bool:
    """Whether it stands where NULL and false come to the same."""
    holder = parent_beyond(condition, exp.Connector)
    return isinstance(holder, exp.Where | exp.Join | exp.Having | exp.Qualify | exp.If)
