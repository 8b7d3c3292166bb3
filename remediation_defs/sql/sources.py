"""Binding FROM clauses: tables, subqueries, joins and pivots."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from remediation_defs.model.relation import Relation
from remediation_defs.sql.binding import (
    NEW,
    CanonicalQuery,
    Field,
    Naming,
    Place,
    Read,
    Use,
    span_of,
)
from remediation_defs.sql.expressions import (
    Context,
    bind_arguments,
    plain_column,
)
from remediation_defs.sql.scope import Entry, Result, Scope, Source

# With TABLESAMPLE, ONLY or time travel, a table gives other rows than by its name alone.
_PICKS_ROWS = ("sample", "only", "version", "when", "changes")
# These give a row for each column, with its name as a value.
DESCRIBES = (exp.Describe, exp.Summarize)


def bind_source(
    node: exp.Expr, scope: Scope, context: Context, *, target: bool = False
) -> CanonicalQuery:
    """Add a FROM entry, and whatever is joined to it, to the scope."""
    if isinstance(node, exp.Subquery) and _is_grouped_join(node):
        form = bind_source(node.this, scope, context)
    else:
        result, path = _relation(node, scope, context, target)
        result, path = aliased(result, node, context), _alias(node, context) or path
        for pivot in node.args.get("pivots") or []:
            result = aliased(bind_pivot(pivot, result, path, scope.outer, context), pivot, context)
            path = _alias(pivot, context) or path
        source = Source(result, path, len(scope.sources))
        scope.sources.append(source)
        scope.entries += scope.entries_of(source)
        options = [(key, str(node.args[key])) for key in _PICKS_ROWS if node.args.get(key)]
        form = (result.form, *options) if options else result.form
    joins = bind_joins(node, scope, context)
    return (form, joins) if joins else form


def bind_joins(node: exp.Expr, scope: Scope, context: Context) -> tuple[CanonicalQuery, ...]:
    joins = tuple(_join(join, scope, context) for join in node.args.get("joins") or [])
    return joins + tuple(bind_source(n, scope, context) for n in node.args.get("laterals") or [])


def aliased(result: Result, node: exp.Expr, context: Context) -> Result:
    """A result as an outer query sees it: `(select a, b from t) s(x)` has `x` and `b`."""
    alias = node.args.get("alias")
    labels = alias.columns if isinstance(alias, exp.TableAlias) else []
    names = [context.name(n if isinstance(n, exp.Identifier) else n.this) for n in labels]
    fields = [field.inherited() for field in result.fields]
    context.use_implicitly(field for field in fields[: len(names)] if field.gone)
    for position, name in enumerate(names):
        if position < len(fields):
            fields[position] = replace(fields[position], name=name, naming=Naming.OWN, parent=None)
        else:
            fields.append(Field(name, Naming.OWN, ("unlisted", position)))
    if context.schemas.rules.numbers_duplicate_columns:
        _number_duplicates(fields)
    return Result(result.form, fields, result.open and not (names and _is_row_function(node)))


def bind_pivot(
    node: exp.Expr, inner: Result, path: tuple[str, ...], outer: Scope | None, context: Context
) -> Result:
    source = Source(inner, path, 0)
    scope = Scope(context.schemas.dialect, outer, [source])
    scope.entries = scope.entries_of(source)
    already = len(context.binding.uses)
    skip = ("this", "alias", "columns", "with_", "into")
    form = bind_arguments(node, scope, context, skip=skip)
    mentioned = {use.field for use in context.binding.uses[already:]}
    if group := node.args.get("group"):
        names = [[context.name(p) for p in plain_column(key) or []] for key in group.expressions]
        kept = [field for parts in names if parts and (field := scope.resolve(parts).field)]
    else:
        kept = [field for field in inner.fields if field not in mentioned]
    context.use_implicitly(kept)
    fields = [replace(field.inherited(), slot=position) for position, field in enumerate(kept)]
    # UNPIVOT turns column names into values.
    names_as_data = [f.name for f in inner.fields if f in mentioned and node.args.get("unpivot")]
    into = node.args["into"].sql() if node.args.get("into") else ""
    slots = tuple(field.slot for field in kept)
    return Result(("pivot", inner.form, form, slots, into, *names_as_data), fields, open=True)


def _relation(
    node: exp.Expr, scope: Scope, context: Context, target: bool
) -> tuple[Result, tuple[str, ...]]:
    if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier):
        return _table(node, context, target)
    if isinstance(node, DESCRIBES):
        inner = context.query(node.this, scope.outer, context)
        context.use_implicitly(inner.fields)
        names = tuple((field.name, field.slot) for field in inner.fields)
        return Result((node.key, inner.form, names), [], open=True), ()
    if isinstance(node, exp.Subquery | exp.Lateral) and isinstance(
        node.this, (exp.Query, exp.Pivot, *DESCRIBES)
    ):
        lateral = isinstance(node, exp.Lateral) or context.schemas.rules.lateral_subqueries
        visible = scope if lateral else Scope(scope.dialect, scope.outer)
        return context.query(node.this, visible, context), ()
    skip = ("alias", "joins", "laterals", "pivots", "sample")
    return Result((node.key, bind_arguments(node, scope, context, skip=skip)), [], open=True), ()


def _table(node: exp.Table, context: Context, target: bool) -> tuple[Result, tuple[str, ...]]:
    identifiers = [part for part in node.parts if isinstance(part, exp.Identifier)]
    path = tuple(context.name(part) for part in identifiers)
    folded = tuple(map(context.schemas.fold, path))
    if len(path) == 1 and folded[0] in context.ctes:
        return context.ctes[folded[0]], path
    key = context.schemas.find(path, after=context.after)
    if key is None:
        return Result(("unknown", folded), [], open=True), path
    first, last = span_of(identifiers[0]), span_of(identifiers[-1])
    if first and last:
        read = Read(key, (first[0], last[1]), last, bool(node.alias), target, _lone_star(node))
        place = span_of(identifiers[-2]) if len(identifiers) > 1 else None
        context.binding.reads.append(replace(read, schema=place))
    fields = _table_fields(key, context)
    diff = context.schemas.diffs.get(key) if context.after else None
    schema = diff.moved_schema if diff and diff.moved_to and diff.moved_schema else key.schema
    return Result(("table", str(key)), fields, open=not fields), (key.database, schema, path[-1])


def _table_fields(key: Relation, context: Context) -> list[Field]:
    diff = context.schemas.diffs.get(key)
    if not (diff and context.after):
        lost = diff.lost if diff else ()
        return [
            Field(c.name, Naming.TABLE, c.name, column=(key, c.name), gone=c.name in lost)
            for c in context.schemas.columns(key)
        ]
    # A column with other values than today's must not bind as today's does, whatever its name.
    names = {c.old_name: c.new_name for c in diff.column_diffs if not c.dropped}
    fields = [
        Field(new, Naming.TABLE, (NEW, old) if old in diff.restored else old, column=(key, old))
        for old, new in names.items()
    ]
    return fields + [
        Field(c.name, Naming.TABLE, ("added", c.name), column=(key, c.name)) for c in diff.added
    ]


def _lone_star(node: exp.Table) -> tuple[int, int] | None:
    """The `*` of `select * from table`, if nothing else in that query could name a column."""
    select = node.parent.parent if isinstance(node.parent, exp.From) else None
    if not isinstance(select, exp.Select) or len(select.expressions) != 1:
        return None
    star = select.expressions[0]
    if not isinstance(star, exp.Star) or any(star.args.values()) or select.args.get("joins"):
        return None
    span = span_of(star)
    return (
        span if span and span[0] > 0 else None
    )  # `from t` alone has a star at 0 that is not there


def _join(join: exp.Join, scope: Scope, context: Context) -> CanonicalQuery:
    count = len(scope.entries)
    source = bind_source(join.this, scope, context)
    left, right = scope.entries[:count], scope.entries[count:]
    keys: list[tuple[str, exp.Identifier | None]] = []
    if join.method == "NATURAL":
        names = [entry.field.name for entry in left]
        keys = [(n, None) for n in names if any(scope.same(n, e.field.name) for e in right)]
    for key in join.args.get("using") or []:
        identifier = key if isinstance(key, exp.Identifier) else key.this
        keys.append((context.name(identifier), identifier))
    pairs = tuple(_merge(name, token, left, right, scope, context) for name, token in keys)
    if join.method == "NATURAL" and any(source.result.open for source in scope.sources):
        pairs += (scope.row([*left, *right]),)
    scope.entries = left + right
    rest = bind_arguments(join, scope, context, skip=("this", "using"))
    if join.kind in ("SEMI", "ANTI"):
        scope.entries = left
    return (source, pairs, rest)


def _merge(
    name: str,
    identifier: exp.Identifier | None,
    left: list[Entry],
    right: list[Entry],
    scope: Scope,
    context: Context,
) -> CanonicalQuery:
    """Makes one column of two: `select * from t join u using (k)` has a single `k`."""
    ours, theirs = ([e for e in side if scope.same(e.field.name, name)] for side in (left, right))
    token = span_of(identifier) if identifier else None
    context.use_implicitly(entry.field for entry in ours + theirs)
    form = tuple(tuple(entry.form() for entry in side) for side in (ours, theirs))
    if not (ours and theirs):
        return (context.schemas.fold(name), form)
    if token:
        context.binding.uses.append(Use(ours[0].field, Place.NAMED, token, token[0]))
    right.remove(theirs[0])
    if context.schemas.rules.join_keys_leave_their_tables:
        for entry in (ours[0], theirs[0]):
            entry.source.hidden.append(entry.field)
    if context.schemas.rules.join_keys_lead_their_tables:
        for entry in (e for e in (ours[0], theirs[0]) if e.field not in e.source.leading):
            entry.source.leading.append(entry.field)
    position = left.index(ours[0])
    del left[position]
    if context.schemas.rules.join_keys_come_first:
        position = sum(entry.merged for entry in left[:position])
    left.insert(position, replace(ours[0], merged=True))
    return form


def _alias(node: exp.Expr, context: Context) -> tuple[str, ...]:
    alias = node.args.get("alias")
    named = isinstance(alias, exp.TableAlias) and isinstance(alias.this, exp.Identifier)
    return (context.name(alias.this),) if alias and named else ()


def _is_grouped_join(node: exp.Subquery) -> bool:
    inner = node.this
    return isinstance(inner, exp.Table) or (
        isinstance(inner, exp.Subquery) and bool(inner.args.get("joins") or inner.alias)
    )


def _is_row_function(node: exp.Expr) -> bool:
    """Whether column aliases name everything that it returns."""
    return isinstance(node, exp.Unnest | exp.Values) or isinstance(node.this, exp.GenerateSeries)


def _number_duplicates(fields: Sequence[Field]) -> None:
    """DuckDB calls a subquery's second `a` `a_1`."""
    taken: set[str] = set()
    for field in fields:
        name, number = field.name, 0
        while name.lower() in taken:
            number += 1
            name = f"{field.name}_{number}"
        if number:
            field.name, field.naming, field.parent = name, Naming.OWN, None
        taken.add(name.lower())
