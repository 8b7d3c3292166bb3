"""The table columns that one query reads, and the outputs that they feed, as sqlglot finds them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sqlglot import exp
from sqlglot.errors import OptimizeError, SqlglotError
from sqlglot.lineage import to_node
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, find_all_in_scope, traverse_scope
from sqlglot.schema import MappingSchema

from remediation_defs.model.relation import Relation
from resources.engines.registry import engine_for
from resources.sql_parsing import parse_sql

Source = tuple[Relation, str]
# From the parts of a table's name to that table and its columns, which may be unknown.
Lookup = Callable[[Sequence[str]], tuple[Relation, Sequence[str]] | None]

# sqlglot has more shapes of tree than its optimizer takes. One that trips it is no crash of ours.
UNREADABLE = (
    SqlglotError,
    RecursionError,
    AssertionError,
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
)
_WRITTEN, _NAMED, _TABLE = "written", "named", "table"  # keys in a node's `meta`


@dataclass(frozen=True)
class QueryLineage:
    tables: frozenset[Relation] = frozenset()
    outputs: dict[str, set[Source]] = field(default_factory=dict)
    # What it filters, joins, groups or sorts by, or merely names.
    uses: frozenset[Source] = frozenset()
    bound: bool = False  # if not, `tables` is all that is known


def trace_query(sql: str, dialect: str, lookup: Lookup) -> QueryLineage:
    """Unless every name binds there are no columns at all, since a guess would be a false edge."""
    tables: set[Relation] = set()
    try:
        (statement,) = parse_sql(sql, dialect)
        query = statement.unnest()
        _prepare(query, dialect)
        schema = _place_tables(query, dialect, lookup, tables)
        if query.find(exp.Columns, exp.PositionalColumn):
            raise OptimizeError("Only the engine can tell which columns these are.")
        query = qualify(query, dialect=dialect, schema=schema, identify=False)
        align_unions(query)
        for scope in traverse_scope(query):
            _spell_out_rows(scope, schema)
            _spell_out_pivots(scope)
            _lift_outer_columns(scope)
        scopes = traverse_scope(query)
        tracer = _Tracer(dialect, schema)
        uses = frozenset(source for scope in scopes for source in tracer.uses(scope))
        outputs: dict[str, set[Source]] = {}
        for place, name in enumerate(_names(scopes[-1])):
            outputs.setdefault(name, set()).update(tracer.output(scopes[-1], place))
    except UNREADABLE:
        return QueryLineage(frozenset(tables))
    return QueryLineage(frozenset(tables), outputs, uses, bound=True)


def _prepare(query: exp.Expr, dialect: str) -> None:
    """Settle letter case, and note what was written before stars are expanded."""
    nodes = list(query.walk())
    for node in nodes:
        if isinstance(node, exp.Identifier):
            node.set(
                "this", engine_for(dialect).fold(node.name) if node.quoted else node.name.lower()
            )
            node.set("quoted", True)
    for node in nodes:
        if isinstance(node, exp.Column):
            node.meta[_WRITTEN] = True
        elif isinstance(node, exp.Star) and (select := node.parent_select):
            table = node.parent.table if isinstance(node.parent, exp.Column) else ""
            names = [each.name for each in node.args.get("except_") or ()]
            names += [each.alias for each in node.args.get("replace") or ()]
            names += [each.this.name for each in node.args.get("rename") or ()]
            select.meta.setdefault(_NAMED, []).extend((table, name) for name in names)


def _place_tables(
    query: exp.Expr, dialect: str, lookup: Lookup, found: set[Relation]
) -> MappingSchema:
    """Give each known table its full name, add it to `found`, and list its columns."""
    mapping: dict[str, Any] = {}
    for scope in traverse_scope(query):
        for table in scope.tables:
            if not isinstance(table.this, exp.Identifier):
                continue  # a function, such as `read_csv`
            if not table.db and table.name in scope.cte_sources:
                continue
            if not (known := lookup([part.name for part in table.parts])):
                continue
            relation, columns = known
            found.add(relation)
            table.meta[_TABLE] = (relation.database, relation.schema, relation.name)
            table.set("catalog", exp.to_identifier(relation.database, quoted=True))
            table.set("db", exp.to_identifier(relation.schema, quoted=True))
            if columns:
                listed = {engine_for(dialect).fold(name): "UNKNOWN" for name in columns}
                mapping.setdefault(table.catalog, {}).setdefault(table.db, {})[table.name] = listed
    return MappingSchema(mapping, dialect=dialect, normalize=False)


def align_unions(query: exp.Expr) -> None:
    """Rewrite each UNION BY NAME by position, which is how lineage is followed through them."""
    for union in reversed(list(query.find_all(exp.SetOperation))):
        if union.args.get("by_name"):
            sides = [(side, side.named_selects) for side in (union.left, union.right)]
            names = list(dict.fromkeys(name for _, own in sides for name in own))
            for side, own in sides:
                for select in _branches(side):
                    items = dict(zip(own, select.selects, strict=True))
                    aligned = [items.get(name) or exp.null().as_(name, True) for name in names]
                    select.set("expressions", aligned)


def _spell_out_rows(scope: Scope, schema: MappingSchema) -> None:
    """List the columns of a whole row, as in `to_json(o)` or `hash(*)`. sqlglot follows none."""
    for row, table in list(_whole_rows(scope)):
        columns = [
            exp.column(name, alias, quoted=True)
            for alias, (_, source) in _owner(scope, table).selected_sources.items()
            if table in ("", alias)
            for name in (_names(source) if isinstance(source, Scope) else _listed(source, schema))
        ]
        row.replace(exp.Tuple(expressions=columns))


def _whole_rows(scope: Scope) -> Iterator[tuple[exp.Expr, str]]:
    """Each node that stands for a row, and its table's alias, which is empty for all tables."""
    for node in find_all_in_scope(scope.expression, exp.TableColumn, exp.Column, exp.Star):
        if isinstance(node, exp.TableColumn):
            yield node, node.name
        elif node.is_star:
            if not isinstance(node.parent, exp.Select | exp.Count | exp.Column):
                yield node, node.text("table")
        elif not node.text("table"):
            # In a subquery, sqlglot leaves an outer table's name as a column.
            is_table = node.name in _owner(scope, node.name).selected_sources
            if is_table and node.name not in _names(scope):
                yield node, node.name


def _listed(table: exp.Table, schema: MappingSchema) -> Sequence[str]:
    if not (names := schema.column_names(table) if _TABLE in table.meta else ()):
        raise OptimizeError("A row has unknown columns.")
    return names


def _owner(scope: Scope, table: str) -> Scope:
    """The scope that selects from this table: an outer one, for a correlated subquery."""
    while table and table not in scope.selected_sources and scope.parent:
        scope = scope.parent
    return scope


def _spell_out_pivots(scope: Scope) -> None:
    """A pivot's FOR column picks the rows of each aggregate, as the condition of a CASE would."""
    for pivot in (pivot for pivot in scope.pivots if not pivot.unpivot):
        keys = [key for each in pivot.fields for key in each.this.find_all(exp.Column)]
        for aggregate in [each.unalias() for each in pivot.expressions]:
            aggregate.replace(exp.tuple_(aggregate, *keys))


def _lift_outer_columns(scope: Scope) -> None:
    """Repeat beside a subquery the outer columns that it selects, where sqlglot can follow them."""
    query, brackets = scope.expression, scope.expression.parent
    if scope.is_subquery and isinstance(query, exp.Select) and isinstance(brackets, exp.Subquery):
        selected = (c for item in query.selects for c in find_all_in_scope(item, exp.Column))
        if outer := [c.copy() for c in selected if c.table and c.table not in scope.sources]:
            both = brackets.replace(exp.Tuple(expressions=outer))
            both.append("expressions", brackets)


def _branches(query: exp.Expr) -> list[exp.Select]:
    query = query.unnest()
    if isinstance(query, exp.SetOperation):
        return [*_branches(query.left), *_branches(query.right)]
    return [query] if isinstance(query, exp.Select) else []


def _names(scope: Scope) -> list[str]:
    return list(getattr(scope.expression, "named_selects", ()))


class _Tracer:
    def __init__(self, dialect: str, schema: MappingSchema) -> None:
        self._dialect, self._schema = dialect, schema
        self._outputs: dict[tuple[int, int], set[Source]] = {}
        # What sqlglot has followed so far, so that each CTE is visited once for all outputs.
        self._followed: dict[tuple[Any, ...], Any] = {}

    def output(self, scope: Scope, place: int) -> set[Source]:
        if (key := (id(scope), place)) not in self._outputs:
            options: dict[str, Any] = {"schema": self._schema, "_cache": self._followed}
            root = to_node(place, scope, self._dialect, trim_selects=False, **options)
            self._outputs[key] = {
                (Relation(*node.expression.meta[_TABLE]), _column_name(node.name))
                for node in root.walk()
                if isinstance(node.expression, exp.Table) and _TABLE in node.expression.meta
            }
        return self._outputs[key]

    def uses(self, scope: Scope) -> Iterator[Source]:
        """All that it depends on, but for the columns that a star only passes along."""
        query = scope.expression
        if isinstance(query, exp.Select) and query.is_star:
            raise OptimizeError("A star stands for unknown columns.")
        if _compares_rows(scope):
            for place in range(len(_names(scope))):
                yield from self.output(scope, place)
        if isinstance(query, exp.SetOperation):
            ordering = query.args.get("order")
            for key in ordering.find_all(exp.Column) if ordering else ():
                yield from self._column_of(scope, key.name)
            return
        if scope.pivots:  # which group by every column that they do not name
            yield from self._read(scope, "", "*")
        for table, name in query.meta.get(_NAMED, ()):
            yield from self._read(scope, table, name)
        for node in find_all_in_scope(query, exp.Column):
            if not _only_passed_on(node, query):
                yield from self._read(scope, node.table, node.name) if node.table else ()
                if not node.table:  # an output's name, as in ORDER BY
                    yield from self._column_of(scope, node.name)

    def _read(self, scope: Scope, table: str, name: str) -> Iterator[Source]:
        """A column of one of the scope's sources, or of any if `table` is empty."""
        if table and table not in scope.sources and scope.parent:
            yield from self._read(scope.parent, table, name)
        for alias, (_, source) in scope.selected_sources.items():
            if table not in ("", alias):
                continue
            if isinstance(source, Scope):
                yield from self._column_of(source, name)
            elif _TABLE in source.meta:
                columns = self._schema.column_names(source)
                wanted = columns if name == "*" else [name] if table or name in columns else []
                yield from ((Relation(*source.meta[_TABLE]), column) for column in wanted)

    def _column_of(self, scope: Scope, name: str) -> Iterator[Source]:
        for place, own in enumerate(_names(scope)):
            if name in (own, "*"):
                yield from self.output(scope, place)


@lru_cache(maxsize=10_000)
def _column_name(reference: str) -> str:
    """sqlglot names a table's column in its lineage by SQL text, such as `"orders"."id"`."""
    return exp.to_column(reference).name


def _compares_rows(scope: Scope) -> bool:
    """Whether every output decides which rows there are, as under DISTINCT or in `IN (...)`."""
    query = scope.expression
    if isinstance(query, exp.SetOperation):
        return bool(query.args.get("distinct")) or not isinstance(query, exp.Union)
    distinct, group = query.args.get("distinct"), query.args.get("group")
    whole = (distinct and not distinct.args.get("on")) or (group and group.args.get("all"))
    return bool(whole or (scope.is_subquery and not isinstance(query.parent, exp.Exists)))


def _only_passed_on(column: exp.Column, query: exp.Expr) -> bool:
    item = column.parent if isinstance(column.parent, exp.Alias) else column
    selected = item.parent is query and item.arg_key == "expressions"
    return selected and not column.meta.get(_WRITTEN)
