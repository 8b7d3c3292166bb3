"""Makes views again after a column that they pass on has gone."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from remediation_defs.model.table_diff import TableDiff
from resources.engines.clone import Clone
from resources.engines.interface import SqlError
from resources.engines.postgres.ddl.structure import Dependent, Use, read_structure
from resources.engines.stored_code import view_query
from resources.sql_parsing import parse_sql


@contextmanager
def views_kept(clone: Clone, diff: TableDiff) -> Iterator[None]:
    """Round the rebuilding of a table in the sandbox. A view that no longer fits stays gone."""
    structure = read_structure(clone.execute, [diff.relation])
    yield
    views = [d for d in structure.dependents if d.is_view and d.host != diff.relation]
    for view in without_columns(views, {(diff.relation, name) for name in diff.dropped})[0]:
        with suppress(SqlError):
            clone.run_warehouse_ddl(view.create[0])


def without_columns(
    dependents: Iterable[Dependent], dropped: Collection[Use]
) -> tuple[list[Dependent], set[Use]]:
    """The same, with views that no longer pass the columns on. Also all the columns that go."""
    lost, result = set(dropped), []
    for dependent in dependents:
        if dependent.is_view and dependent.uses & lost:
            text, outputs = _pruned(dependent.create[0], lost)
            lost |= {(dependent.host, name) for name in outputs}
            dependent = replace(dependent, create=(text, *dependent.create[1:]))
        result.append(dependent)
    return result, lost


def _pruned(create: str, lost: set[Use]) -> tuple[str, set[str]]:
    """Any other use of the column stays in, so that the database refuses the view."""
    try:
        head = create.removesuffix(view_query(create, "postgres"))
        query = create[len(head) :].removesuffix(" WITH NO DATA")
        scopes = [scope for tree in parse_sql(query, "postgres") for scope in traverse_scope(tree)]
    except SqlglotError:
        return create, set()
    names = {(relation.schema, relation.name, column) for relation, column in lost}
    gone: dict[int, set[str]] = {}
    spans: list[tuple[int, int]] = []
    by_position = _named_by_position(scopes)
    for scope in scopes:
        select = scope.expression
        if id(select) in by_position:
            continue
        # Under DISTINCT or a set operation, a column decides which rows there are.
        if not isinstance(select, exp.Select) or select.args.get("distinct"):
            continue
        items = [item for item in select.expressions if _is_lost(item, scope, names, gone)]
        if not isinstance(select.parent, exp.SetOperation) and len(items) < len(select.expressions):
            gone[id(select)] = {item.alias_or_name for item in items}
            spans += map(_span, items)
    text = query
    for start, end in sorted(spans, reverse=True):
        before, after = text[:start], text[end:]
        if after.startswith(","):
            text = before + after[1:].lstrip()
        else:
            text = before.rstrip().removesuffix(",") + after
    outputs = gone.get(id(scopes[-1].expression), set()) if scopes else set()
    return head + text + create[len(head) + len(query) :], outputs


def _named_by_position(scopes: list[Scope]) -> set[int]:
    """Queries under a column list, as in `c(x, y)`: taking an item out would shift the names."""
    found = {id(scope.expression) for scope in scopes if scope.outer_columns}
    for scope in scopes:
        for node, source in scope.selected_sources.values():
            if isinstance(source, Scope) and node.alias_column_names:
                found.add(id(source.expression))
    return found


def _is_lost(
    item: exp.Expr, scope: Scope, names: set[tuple[str, str, str]], gone: dict[int, set[str]]
) -> bool:
    column = item.unalias()
    if not isinstance(column, exp.Column):
        return False
    sources = {name: source for name, (_, source) in scope.selected_sources.items()}
    only = next(iter(sources.values())) if len(sources) == 1 else None
    source = sources.get(column.table) if column.table else only
    if isinstance(source, Scope):
        return column.name in gone.get(id(source.expression), ())
    if source is None or source.alias_column_names:
        return False
    return (source.db, source.name, column.name) in names


def _span(item: exp.Expr) -> tuple[int, int]:
    places = [identifier.meta for identifier in item.find_all(exp.Identifier)]
    return min(place["start"] for place in places), max(place["end"] for place in places) + 1
