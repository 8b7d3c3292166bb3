"""The values that a statement stores, each with the column that takes it."""

from collections.abc import Iterator

from sqlglot import exp

from remediation_defs.model.table_diff import TableDiff
from remediation_defs.sql.binding import Binding
from remediation_defs.sql.schemas import Schemas
from resources.engines.ddl.casts import cuts_on_write
from resources.sql_parsing import parse_sql

_Write = tuple[exp.Table, str, exp.Expr]  # a table, its column, and the value that it gets


def no_longer_cut(binding: Binding, schemas: Schemas) -> str:
    """A sentence about a computed value that a column's type cuts today, and then would not."""
    targets = (schemas.diffs.get(read.key) for read in binding.reads if read.target)
    if binding.form is None or not any(diff and diff.retyped for diff in targets):
        return ""
    for tree in parse_sql(binding.text, schemas.language):
        for table, written, value in written_values(tree, schemas):
            diff = diff_of(table, schemas)
            name = diff.column(written) if diff else None
            if not (diff and name and name in diff.retyped):
                continue
            text, old = value.unalias().sql(schemas.language), diff.type_of(name)
            is_cut_by_hand = isinstance(
                value.unalias(), exp.Round | exp.Floor | exp.Ceil | exp.Cast
            )
            if not is_cut_by_hand and cuts_on_write(text, old, diff.retyped[name]):
                return f"`{text[:60]}` is cut to {old} in {name} today, and would keep more."
    return ""


def diff_of(table: exp.Table, schemas: Schemas) -> TableDiff | None:
    key = schemas.find(_parts(table))
    return schemas.diffs.get(key) if key else None


def written_values(tree: exp.Expr, schemas: Schemas) -> Iterator[_Write]:
    made = tree if isinstance(tree, exp.Create) else tree.args.get("into")
    if made and (created := made.this.find(exp.Table)):
        for values in _rows(tree.expression if made is tree else tree):
            yield from ((created, each.alias_or_name, each) for each in values)
    for write in tree.find_all(exp.Insert, exp.Update, exp.OnConflict):
        # The parts of a MERGE, and the update of an upsert, write to their statement's table.
        own = write.this if not isinstance(write, exp.OnConflict) else None
        outer = write.find_ancestor(exp.Merge, exp.Insert)
        target = own if isinstance(own, exp.Table | exp.Schema) else outer and outer.this
        if (table := target.find(exp.Table) if target else None) is None:
            continue
        if not isinstance(write, exp.Insert):
            pairs = (each for each in write.expressions if isinstance(each, exp.EQ))
            yield from ((table, each.this.name, each.expression) for each in pairs)
            continue
        key = schemas.find(_parts(table))
        listed = own.expressions if isinstance(own, exp.Schema | exp.Tuple) else []
        names = [each.name for each in listed or (schemas.columns(key) if key else ())]
        for values in _rows(write.expression):
            # A table that the script itself creates has columns that we cannot name.
            own_names = names or [each.alias_or_name for each in values]
            yield from ((table, n, v) for n, v in zip(own_names, values, strict=False))


def _rows(source: exp.Expr | None) -> Iterator[list[exp.Expr]]:
    if isinstance(source, exp.SetOperation):
        yield from (*_rows(source.this), *_rows(source.expression))
    elif isinstance(source, exp.Subquery):
        yield from _rows(source.this)
    elif isinstance(source, exp.Values):
        yield from (row.expressions for row in source.expressions)
    elif source:
        yield source.expressions


def _parts(table: exp.Table) -> list[str]:
    return [part.name if part.args.get("quoted") else part.name.lower() for part in table.parts]
