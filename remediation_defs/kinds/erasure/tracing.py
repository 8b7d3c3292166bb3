"""Reads rendered SQL: where each output comes from, what is joined, and on what conditions.

The binder follows only plain copies, and column lineage only says which columns feed an output.
Erasure also needs the expression, which values share a row, and the conditions on that row.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from sqlglot import exp
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.schema import MappingSchema

from remediation_defs.impact.column_sources import UNREADABLE, align_unions
from remediation_defs.kinds.erasure.flows import (
    Condition,
    Flow,
    Join,
    Origin,
    Path,
    Use,
    compose,
    conjuncts,
)
from remediation_defs.kinds.erasure.identifier_map import Table
from remediation_defs.kinds.erasure.queries import column
from resources.sql_parsing import parse_sql

_PASSING = (exp.Alias, exp.Paren, exp.Cast, exp.Nullif)
_PICKING = (exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.ArgMax, exp.ArgMin)
_FRAMED = (exp.Window, exp.Filter, exp.Order, exp.IgnoreNulls)
_SHIFTING = (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)
_MOST_BLOCKS = 5000

# A table that the SQL names: a stored one, an ephemeral model's flow, or an unknown one.
Resolver = Callable[[exp.Table], Table | Flow | None]


def trace(sql: str, dialect: str, resolver: Resolver) -> Flow | None:
    """None if the SQL cannot be followed."""
    try:
        tree = parse_sql(sql, dialect)[0]
        names = _view_columns(tree)
        query = (tree.expression if isinstance(tree, exp.Create) else tree).unnest().copy()
        inputs = _number_tables(query, resolver)
        schema: dict[str, object] = {
            name: dict.fromkeys(map(str.lower, _columns_of(each)), "UNKNOWN")
            for name, each in inputs.items()
        }
        query = qualify(
            query,
            dialect=dialect,
            schema=MappingSchema(schema, dialect=dialect, normalize=False),
            validate_qualify_columns=False,
            allow_partial_qualification=True,
        )
        align_unions(query)
        scopes, tracer = traverse_scope(query), _Tracer(inputs)
        own = query.named_selects if isinstance(query, exp.Query) else []
        if query.is_star or not scopes:
            return None
        outputs = {
            (names[place] if place < len(names) else name): tracer.output(scopes[-1], place)
            for place, name in enumerate(own)
        }
        tracer.visit(scopes[-1], {}, ())
        return Flow(outputs, tracer.joins, tracer.conditions)
    except UNREADABLE:
        return None


def _view_columns(tree: exp.Expr) -> list[str]:
    listed = isinstance(tree, exp.Create) and isinstance(tree.this, exp.Schema)
    return [each.name.lower() for each in tree.this.expressions] if listed else []


def _columns_of(source: Table | Flow) -> list[str]:
    return list(source.columns if isinstance(source, Table) else source.outputs)


def _number_tables(query: exp.Expr, resolver: Resolver) -> dict[str, Table | Flow]:
    """Give each known table a plain name, and fold the rest, so that one flat schema serves."""
    inputs: dict[str, Table | Flow] = {}
    local = {cte.alias.lower() for cte in query.find_all(exp.CTE)}
    for table in list(query.find_all(exp.Table)):
        if (table.db or table.name.lower() not in local) and (found := resolver(table)):
            inputs[name := f"__input_{len(inputs)}"] = found
            if not table.alias:
                table.set("alias", exp.TableAlias(this=exp.to_identifier(table.name)))
            table.set("this", exp.to_identifier(name))
    for part in query.find_all(exp.Table, exp.Column):
        part.set("db", None)
        part.set("catalog", None)
    for identifier in query.find_all(exp.Identifier):
        identifier.set("this", identifier.name.lower())
    return inputs


class _Tracer:
    def __init__(self, inputs: Mapping[str, Table | Flow]) -> None:
        self._inputs = inputs
        self._known: dict[tuple[int, int], list[Origin]] = {}
        self._blocks = 0
        self.joins: list[Join] = []
        self.conditions: list[Condition] = []

    def output(self, scope: Scope, place: int) -> list[Origin]:
        if (key := (id(scope.expression), place)) not in self._known:
            self._known[key] = []  # a recursive CTE comes back to itself
            query = scope.expression
            if isinstance(query, exp.SetOperation):
                branches = enumerate(scope.set_operation_scopes)
                found = [o.under((n,)) for n, s in branches for o in self.output(s, place)]
            else:
                selects = query.selects if isinstance(query, exp.Query) else []
                found = self._origins(selects[place], scope) if place < len(selects) else []
            self._known[key] = list(dict.fromkeys(found))
        return self._known[key]

    def visit(self, scope: Scope, outer: Mapping[int, Path], path: Path) -> None:
        """Collect joins and conditions. `outer` has the paths of the enclosing queries."""
        if id(scope.expression) in outer:
            return
        self._blocks += 1
        if self._blocks > _MOST_BLOCKS:
            raise RecursionError
        paths = {**outer, id(scope.expression): path}
        for number, branch in enumerate(scope.set_operation_scopes):
            self.visit(branch, paths, (*path, number))
        for alias, (_, source) in scope.selected_sources.items():
            if isinstance(source, Scope):
                self.visit(source, paths, (*path, alias))
            elif isinstance(known := self._inputs.get(source.name), Flow):
                self.conditions += [each.under((*path, alias)) for each in known.conditions]
        for number, inner in enumerate(scope.subquery_scopes):
            self.visit(inner, paths, (*path, f"#{number}"))
        query = scope.expression
        clauses = [(query.args.get(name), path) for name in ("where", "having", "qualify")]
        for join in scope.find_all(exp.Join):
            # The ON of an outer join says nothing about rows that do not go through it.
            clauses.append(
                (join.args.get("on"), (*path, join.alias_or_name) if join.side else path)
            )
        for clause, holds_for in clauses:
            parts = conjuncts(clause)
            conditions = self._conditions(parts, scope, paths)
            self.conditions += [replace(each, path=holds_for) for each in conditions]
            for part in parts:
                beside = tuple(each for each in conditions if each.tree is not part)
                for found in self._joins(part, beside, scope, paths):
                    self.joins.append(replace(found, within=part, path=path))

    def _conditions(
        self, parts: Iterable[exp.Expr], scope: Scope, paths: Mapping[int, Path]
    ) -> tuple[Condition, ...]:
        return tuple(
            Condition(part, {c: self._use(c, scope, paths) for c in part.find_all(exp.Column)})
            for part in parts
            if not part.find(exp.Query)
        )

    def _use(self, part: exp.Column, scope: Scope, paths: Mapping[int, Path]) -> Use:
        while part.table not in scope.sources and scope.parent:
            scope = scope.parent
        prefix = paths.get(id(scope.expression), ())
        origins = tuple(origin.under(prefix) for origin in self._of_column(part, scope))
        return Use((*prefix, part.table), origins)

    def _joins(
        self, tree: exp.Expr, beside: tuple[Condition, ...], scope: Scope, paths: Mapping[int, Path]
    ) -> Iterator[Join]:
        if isinstance(tree, exp.Or):
            for branch in (tree.left, tree.right):
                parts = conjuncts(branch)
                for part in parts:
                    rest = self._conditions((p for p in parts if p is not part), scope, paths)
                    yield from self._joins(part, beside + rest, scope, paths)
        elif isinstance(tree, exp.Not | exp.Paren) and tree.find(exp.Query):
            yield from self._joins(tree.this, beside, scope, paths)
        elif isinstance(tree, exp.EQ | exp.NullSafeEQ):
            left, right = (self._side(each, scope, paths) for each in (tree.left, tree.right))
            yield Join(left, right, beside)
        elif isinstance(tree, exp.In) and (query := tree.args.get("query")):
            yield from self._memberships(tree.this, query, beside, scope, paths)

    def _memberships(
        self,
        tested: exp.Expr,
        query: exp.Expr,
        beside: tuple[Condition, ...],
        scope: Scope,
        paths: Mapping[int, Path],
    ) -> Iterator[Join]:
        """`(a, b) IN (SELECT ...)` is a join on each place, beside the others."""
        path, items = paths[id(scope.expression)], []
        for place, item in enumerate(tested.expressions or [tested]):
            item = item if isinstance(tested, exp.Tuple) else tested
            right = [o.under(path) for o in self._subquery(query, scope, place)]
            items.append((self._side(item, scope, paths), right))
        one, other = column("one"), column("other")
        equal = exp.EQ(this=one.copy(), expression=other.copy())
        equalities = tuple(
            Condition(equal, {one: Use((), tuple(left)), other: Use((), tuple(right))})
            for left, right in items
        )
        yield from (Join(left, right, beside + equalities) for left, right in items)

    def _side(self, tree: exp.Expr, scope: Scope, paths: Mapping[int, Path]) -> list[Origin]:
        first = None if tree.find(exp.Query) else tree.find(exp.Column)
        while first and first.table not in scope.sources and scope.parent:
            scope = scope.parent  # a correlated subquery reads a column of the query around it
        prefix = paths.get(id(scope.expression), ())
        return [origin.under(prefix) for origin in self._origins(tree, scope)]

    def _origins(self, tree: exp.Expr, scope: Scope) -> list[Origin]:
        if isinstance(tree, exp.Column):
            return self._of_column(tree, scope)
        if isinstance(tree, _PASSING):
            return self._origins(tree.this, scope)
        if isinstance(tree, exp.Subquery):
            return _joined(self._subquery(tree, scope, 0))
        if added := [c for each in tree.find_all(exp.Sum) for c in each.find_all(exp.Column)]:
            return [replace(o, summed=True) for c in added for o in self._of_column(c, scope)]
        if isinstance(tree, _PICKING + _FRAMED + _SHIFTING):
            return _joined(self._origins(tree.this, scope))
        if isinstance(tree, exp.Coalesce | exp.Case | exp.If):
            return [
                replace(origin, guards=origin.guards + self._conditions(guards, scope, {}))
                for choice, guards in _choices(tree)
                for origin in self._origins(choice, scope)
                if origin.table
            ]
        if tree.find(exp.AggFunc, exp.Window, exp.Query):
            return []
        return compose(tree, {c: self._of_column(c, scope) for c in tree.find_all(exp.Column)})

    def _subquery(self, tree: exp.Expr, scope: Scope, place: int) -> list[Origin]:
        return [
            origin.under((f"#{number}",))
            for number, inner in enumerate(scope.subquery_scopes)
            if inner.expression is tree.unnest()
            for origin in self.output(inner, place)
        ]

    def _of_column(self, part: exp.Column, scope: Scope) -> list[Origin]:
        source = scope.sources.get(part.table)
        if source is None:
            return self._of_column(part, scope.parent) if scope.parent and part.table else []
        if isinstance(source, Scope):
            names = source.outer_columns or getattr(source.expression, "named_selects", [])
            found = self.output(source, names.index(part.name)) if part.name in names else []
        elif isinstance(known := self._inputs.get(source.name), Table):
            name = known.spelled(part.name)
            found = [Origin(known.key, column(name))] if name else []
        else:
            found = known.outputs.get(part.name, []) if known else []
        found = [origin.under((part.table,)) for origin in found]
        driving = scope.expression.args.get("from_")
        return found if driving and driving.this.alias_or_name == part.table else _joined(found)


def _choices(tree: exp.Expr) -> Iterator[tuple[exp.Expr, list[exp.Expr]]]:
    """Each value that a CASE or a COALESCE may give, with the conditions under which it does."""
    earlier: list[exp.Expr] = []
    if isinstance(tree, exp.Coalesce):
        for choice in (tree.this, *tree.expressions):
            yield choice, list(earlier)
            earlier.append(choice.is_(exp.null()))
        return
    is_case = isinstance(tree, exp.Case)
    for branch in tree.args["ifs"] if is_case else [tree]:
        test = tree.this.eq(branch.this) if is_case and tree.this else branch.this
        yield branch.args["true"], [*earlier, *conjuncts(test)]
        earlier.append(exp.not_(test))
    if default := tree.args.get("default" if is_case else "false"):
        yield default, earlier


def _joined(origins: list[Origin]) -> list[Origin]:
    return [replace(origin, joined=True) for origin in origins]
