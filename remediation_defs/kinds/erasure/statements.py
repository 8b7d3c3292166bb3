"""The script's statements: trees from an allow-list, in an order that foreign keys accept."""

from collections.abc import Collection, Iterator, Mapping
from itertools import groupby

from sqlglot import exp

from remediation_defs.impact.ordering import upstreams_first
from remediation_defs.kinds.erasure.identifier_map import (
    IdentifierColumn,
    IdentifierMap,
    Table,
    is_plain_text,
)
from remediation_defs.kinds.erasure.queries import (
    FROM_PROJECT,
    SEPARATOR,
    Builder,
    column,
    from_project,
    is_carriable,
)
from remediation_defs.kinds.erasure.script import Script, Statement, Transaction
from remediation_defs.kinds.erasure.subject import ERASED, REPLACEMENT
from resources.engines.registry import engine_for

_NODES = frozenset(
    {exp.Delete, exp.Update, exp.Where, exp.Table, exp.Column, exp.Identifier, exp.Parameter}
    | {exp.EQ, exp.Any, exp.RegexpLike, exp.And, exp.Or, exp.Not, exp.Paren, exp.Coalesce}
    | {exp.Cast, exp.DataType, exp.Null, exp.Boolean, exp.Literal, exp.Anonymous, exp.DPipe}
)
_TEXTS = frozenset({ERASED, REPLACEMENT, "g", "", r"\.0*$", str(SEPARATOR)})


def compile_script(id_map: IdentifierMap, keys: Collection[str]) -> Script:
    """References are cleared first. Then rows go, children before their parents."""
    tables = {key: id_map.tables[key] for key in sorted(keys)}
    children = {key: {k for k, t in tables.items() if key in t.parents} for key in tables}
    # A reference that is cleared first no longer orders anything, which opens any cycle.
    waits = {key: {k for k in found if _depends(tables[k], key)} for key, found in children.items()}
    ordered = [tables[key] for key in upstreams_first(tables, waits)]
    statements = [each for table in ordered for each in _masks(id_map, table)]
    statements += [_delete(id_map, table) for table in ordered if table.deletes]
    statements.sort(key=lambda statement: statement.database)
    # Where a foreign key is checked against committed rows, a parent must wait for a commit.
    must_commit = engine_for(id_map.dialect).rules.foreign_keys_wait_for_commit
    parents = {tables[key].name for key in tables if children[key] and must_commit}
    transactions = []
    for database, group in groupby(statements, lambda statement: statement.database):
        batches: list[list[Statement]] = []
        for statement in group:
            if not batches or statement.table in parents:
                batches.append([])
            batches[-1].append(statement)
        transactions += [Transaction(database=database, statements=tuple(b)) for b in batches]
    return Script(dialect=id_map.dialect, transactions=tuple(transactions))


def ensure_allowed(tree: exp.Expr) -> None:
    """Nothing but a DELETE or UPDATE with a condition, quoted names and our own constants.

    A link's filter may also compare columns with the constants of the project's SQL.
    """
    if not isinstance(tree, exp.Delete | exp.Update) or not tree.args.get("where"):
        raise ValueError("not a DELETE or an UPDATE with a condition")
    for node in tree.walk(prune=lambda each: bool(each.meta.get(FROM_PROJECT))):
        allowed = type(node) in _NODES
        if node.meta.get(FROM_PROJECT):
            allowed = is_carriable(node)
        elif isinstance(node, exp.Literal):
            allowed = node.this in _TEXTS or isinstance(node.parent, exp.Parameter)
        elif isinstance(node, exp.Identifier):
            allowed = node.quoted
        elif isinstance(node, exp.Anonymous):
            allowed = node.this in ("REGEXP_REPLACE", "CHR")
        if not allowed:
            raise ValueError(f"{type(node).__name__} is not allowed in a statement")


def _depends(child: Table, parent: str) -> bool:
    cleared = {*child.cleared, *(holder.column for holder in child.mentions)}
    return any(parent in each and name not in cleared for name, each in child.references.items())


def _delete(id_map: IdentifierMap, table: Table) -> Statement:
    build = Builder(id_map, table)
    tree = exp.Delete(this=build.source(), where=exp.Where(this=build.any_of(table.owners)))
    return _statement(build, tree, "")


def _masks(id_map: IdentifierMap, table: Table) -> Iterator[Statement]:
    if table.cleared:
        build = Builder(id_map, table)
        values = {name: _blank(table, name) for name in table.cleared}
        yield _update(build, values, build.any_of(table.claims))
    for holder in table.mentions:
        yield _clear(Builder(id_map, table), holder)
    for name in table.texts:
        build = Builder(id_map, table)
        value = build.masked(name)
        if not is_plain_text(kind := table.columns[name]):
            value = exp.Cast(this=value, to=exp.DataType(this=exp.DType.USERDEFINED, kind=kind))
        yield _update(build, {name: value}, _of_others(build, build.contains(name)))


def _clear(build: Builder, holder: IdentifierColumn) -> Statement:
    table, name = build.table, holder.column
    where = build.any_of([holder])
    is_optional_key = name in table.references and name not in table.required
    if not is_optional_key or engine_for(build.id_map.dialect).rules.foreign_keys_wait_for_commit:
        where = _of_others(build, where)
    return _update(build, {name: _blank(table, name)}, where)


def _blank(table: Table, name: str) -> exp.Expr:
    if name in table.placeholders:
        return from_project(exp.Literal.string(table.placeholders[name]))
    needs_value = name in table.required and is_plain_text(table.columns[name])
    return exp.Literal.string(ERASED) if needs_value else exp.null()


def _of_others(build: Builder, condition: exp.Expr) -> exp.Expr:
    return exp.and_(condition, build.is_spared()) if build.table.deletes else condition


def _update(build: Builder, values: Mapping[str, exp.Expr], where: exp.Expr) -> Statement:
    changes = [exp.EQ(this=column(name), expression=value) for name, value in values.items()]
    tree = exp.Update(this=build.source(), expressions=changes, where=exp.Where(this=where))
    return _statement(build, tree, ", ".join(values))


def _statement(build: Builder, tree: exp.Expr, masked: str) -> Statement:
    ensure_allowed(tree)
    return Statement(
        database=build.table.relation.database,
        table=build.table.name,
        masks=masked,
        sql=build.sql(tree),
        parameters=tuple(build.parameters),
    )
