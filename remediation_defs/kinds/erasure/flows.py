"""Column lineage from rendered SQL: where each output comes from, and what is joined to what."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope
from sqlglot.schema import MappingSchema

from remediation_defs.kinds.erasure.atlas import Spot, Table
from remediation_defs.kinds.erasure.queries import column
from resources.sql_parsing import parse_sql

_PASSING = (exp.Alias, exp.Paren, exp.Cast, exp.Nullif)
_PICKING = (exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.ArgMax, exp.ArgMin)
_FRAMED = (exp.Window, exp.Filter, exp.Order, exp.IgnoreNulls)
_SHIFTING = (exp.Lag, exp.Lead, exp.FirstValue, exp.LastValue, exp.NthValue)
_FOLDING = (exp.Lower, exp.Upper, exp.Trim, exp.Cast, exp.Paren, exp.Column, exp.Identifier)


@dataclass(frozen=True)
class Origin:
    table: str
    expression: exp.Expr  # over that table's columns
    joined: bool = False  # it comes from another row than the one that this row stands for

    @property
    def copy_of(self) -> str:
        return self.expression.name if isinstance(self.expression, exp.Column) else ""

    @property
    def inputs(self) -> list[str]:
        return sorted({each.name for each in self.expression.find_all(exp.Column)})

    @property
    def only_folds(self) -> bool:
        """Whether it changes nothing but letter case and spaces."""
        return all(isinstance(part, _FOLDING) for part in self.expression.walk())


@dataclass(frozen=True)
class Flow:
    outputs: dict[str, list[Origin]] = field(default_factory=dict)  # by lower-case name
    joins: list[tuple[Spot, Spot]] = field(default_factory=list)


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
        scopes, tracer = traverse_scope(query), _Tracer(inputs)
        own = query.named_selects if isinstance(query, exp.Query) else []
        if query.is_star or not scopes:
            return None
        outputs = {
            (names[place] if place < len(names) else name): tracer.output(scopes[-1], place)
            for place, name in enumerate(own)
        }
        return Flow(outputs, [pair for scope in scopes for pair in tracer.joins(scope)])
    except (sqlglot.errors.SqlglotError, RecursionError, AttributeError, IndexError):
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

    def output(self, scope: Scope, place: int) -> list[Origin]:
        if (key := (id(scope.expression), place)) not in self._known:
            self._known[key] = []  # a recursive CTE comes back to itself
            query = scope.expression
            if isinstance(query, exp.SetOperation):
                found = [o for s in scope.set_operation_scopes for o in self.output(s, place)]
            else:
                selects = query.selects if isinstance(query, exp.Query) else []
                found = self._origins(selects[place], scope) if place < len(selects) else []
            self._known[key] = list(dict.fromkeys(found))
        return self._known[key]

    def joins(self, scope: Scope) -> Iterator[tuple[Spot, Spot]]:
        for equal in scope.find_all(exp.EQ):
            if equal.find_ancestor(exp.Join, exp.Where):
                left, right = (self._origins(side, scope) for side in (equal.left, equal.right))
                yield from (
                    ((one.table, one.inputs[0]), (other.table, other.inputs[0]))
                    for one in left
                    for other in right
                    if one.only_folds and other.only_folds
                )

    def _origins(self, tree: exp.Expr, scope: Scope) -> list[Origin]:
        if isinstance(tree, exp.Column):
            return self._of_column(tree, scope)
        if isinstance(tree, _PASSING):
            return self._origins(tree.this, scope)
        if isinstance(tree, _PICKING + _FRAMED + _SHIFTING):
            return _joined(self._origins(tree.this, scope))
        if isinstance(tree, exp.Subquery):
            inner = [s for s in scope.subquery_scopes if s.expression is tree.unnest()]
            return _joined([origin for each in inner for origin in self.output(each, 0)])
        if isinstance(tree, exp.Coalesce):
            choices = [tree.this, *tree.expressions]
        elif isinstance(tree, exp.Case):
            choices = [*(each.args["true"] for each in tree.args["ifs"]), tree.args.get("default")]
        else:
            return self._computed(tree, scope)
        return [origin for choice in choices if choice for origin in self._origins(choice, scope)]

    def _computed(self, tree: exp.Expr, scope: Scope) -> list[Origin]:
        """The expression over one input table's columns, if it can be written so."""
        if tree.find(exp.AggFunc, exp.Window, exp.Query):
            return []
        parts = {each: self._of_column(each, scope) for each in tree.find_all(exp.Column)}
        if len(parts) == 1:
            ((part, origins),) = parts.items()
            return [replace(o, expression=_with(tree, {part: o})) for o in origins]
        single = {part: origins[0] for part, origins in parts.items() if len(origins) == 1}
        if len(single) < len(parts) or len({o.table for o in single.values()}) != 1:
            return []
        first = next(iter(single.values()))
        return [Origin(first.table, _with(tree, single), any(o.joined for o in single.values()))]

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
        driving = scope.expression.args.get("from_")
        return found if driving and driving.this.alias_or_name == part.table else _joined(found)


def _joined(origins: list[Origin]) -> list[Origin]:
    return [replace(origin, joined=True) for origin in origins]


def _with(tree: exp.Expr, origins: Mapping[exp.Column, Origin]) -> exp.Expr:
    def inlined(part: exp.Expr) -> exp.Expr:
        if not isinstance(part, exp.Column):
            return part
        inner = origins[part].expression.copy()
        return inner if isinstance(inner, exp.Column | exp.Func) else exp.paren(inner)

    return tree.transform(inlined)
