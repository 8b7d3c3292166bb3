"""Binding SQL text: what every name means, and where it stands."""

import logging
from dataclasses import replace

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from remediation_defs.sql.binding import Binding, CanonicalQuery, Place, Read
from remediation_defs.sql.expressions import (
    Context,
    bind_arguments,
    bind_expression,
    bind_name,
    plain_column,
)
from remediation_defs.sql.projections import bind_projections
from remediation_defs.sql.queries import bind_ctes, bind_query
from remediation_defs.sql.schemas import Schemas
from remediation_defs.sql.scope import Result, Scope, Source
from remediation_defs.sql.sources import DESCRIBES, bind_joins, bind_source
from resources.sql_parsing import fold_identifiers, parse_sql

# sqlglot warns about each statement it does not know; we report those ourselves.
logging.getLogger("sqlglot").setLevel(logging.ERROR)

_BEFORE_TABLE = (
    TokenType.FROM,
    TokenType.JOIN,
    TokenType.COMMA,
    TokenType.PIVOT,
    TokenType.UNPIVOT,
)
_ALIAS = (TokenType.ALIAS, TokenType.VAR, TokenType.IDENTIFIER)


class _UnknownStatement(SqlglotError):
    pass


def bind(text: str, schemas: Schemas, *, after: bool = False) -> Binding:
    """Binds one or more statements against today's tables, or against the changed ones.

    `select a as b from t` has one output, `b`, whose origin is the column `a` of `t`. Two texts
    compute the same thing if the form of one today equals the form of the other afterwards. When
    `a` is renamed to `c`, that holds for `select a from t` and `select c as a from t`.
    """
    binding = Binding(text)
    source = text.replace("\ufeff", " ")
    try:
        context = Context(
            schemas, after, binding, _query_or_write, {}, [], _restoring_forms(schemas)
        )
        statements = parse_sql(source, schemas.language)
        for statement in statements if schemas.written_in else ():
            fold_identifiers(statement, schemas.written_in)
        forms = [_statement(statement, context) for statement in statements]
    # sqlglot has more shapes of tree than we bind. One that trips us is unread, not a crash.
    except (SqlglotError, RecursionError, AttributeError, LookupError, ValueError) as error:
        problem = str(error).splitlines()[0] if str(error) else "it is nested too deeply"
        return Binding(text, reads=_reads_by_token(source, schemas, after), problem=problem)
    binding.form = (tuple(forms), tuple(context.side_forms))
    return binding


def _restoring_forms(schemas: Schemas) -> dict[tuple[CanonicalQuery, CanonicalQuery], str]:
    forms: dict[tuple[CanonicalQuery, CanonicalQuery], str] = {}
    for diff in (diff for diff in schemas.diffs.values() if diff.restored and not diff.removed):
        context = Context(schemas, True, Binding(""), bind_query, {}, [], {})
        scope, after = Scope(schemas.dialect, None), diff.relation_after
        name = exp.table_(after.name, after.schema, after.database, quoted=True)
        table = bind_source(name, scope, context)
        for column, text in sorted(diff.restored.items(), key=lambda pair: len(pair[1])):
            (tree,) = parse_sql(text, schemas.dialect)
            # One expression may hold another, shorter one.
            inner = replace(context, restoring=forms)
            forms[table, bind_expression(tree, scope, inner)] = column
    return forms


def _statement(node: exp.Expr, context: Context) -> CanonicalQuery:
    if isinstance(node, exp.Query | exp.Pivot | exp.Values):
        result = bind_query(node, None, context)
        context.binding.outputs, context.binding.open = result.fields, result.open
        return (result.form, tuple(field.slot for field in result.fields if not field.gone))
    if isinstance(node, exp.Command):
        raise _UnknownStatement(f"{node.name} is not a statement that can be read")
    context = bind_ctes(node, None, context)
    if isinstance(node, exp.Insert):
        return _insert(node, Scope(context.schemas.dialect, None), context)
    if isinstance(node, exp.Create) and isinstance(node.expression, (exp.Query, *DESCRIBES)):
        return ("create", node.this.sql(), _named_query(node.expression, context))
    if isinstance(node, exp.Copy) and isinstance(node.this, exp.Query):
        return ("copy", _named_query(node.this, context), _copy_options(node))
    if isinstance(node, exp.Copy) and isinstance(node.this, exp.Table):
        return _copy(node, Scope(context.schemas.dialect, None), context)
    if isinstance(node, exp.Comment) and (parts := plain_column(node.this)):
        return _comment(parts, context)
    return _on_table(node, Scope(context.schemas.dialect, None), context)


def _query_or_write(node: exp.Expr, outer: Scope | None, context: Context) -> Result:
    """A CTE may be a write, whose columns are those of its RETURNING list."""
    if not isinstance(node, exp.Insert | exp.Update | exp.Delete):
        return bind_query(node, outer, context)
    context, scope = bind_ctes(node, None, context), Scope(context.schemas.dialect, None)
    returning = node.args.pop("returning", None)
    if isinstance(node, exp.Insert):
        write = _insert(node, scope, context)
    else:
        write = _on_table(node, scope, context)
    unlisted = bind_projections(returning, scope, context) if returning else []
    kept = [(field, form) for field, form in scope.projected if not field.gone]
    for slot, (field, _) in enumerate(kept):
        field.slot = slot
    form = (write, *(form for _, form in kept), *unlisted)
    return Result(form, [field for field, _ in scope.projected], bool(unlisted))


def _named_query(node: exp.Expr, context: Context) -> CanonicalQuery:
    """A query whose output names leave the statement."""
    result = bind_query(node, None, context)
    context.use_implicitly(result.fields)
    return (result.form, *((field.name, field.slot) for field in result.fields))


def _insert(node: exp.Insert, scope: Scope, context: Context) -> CanonicalQuery:
    listed = isinstance(node.this, exp.Schema)
    target = bind_source(node.this.this if listed else node.this, scope, context, target=True)
    if listed:
        columns = _column_list(node.this.expressions, scope, context)
    else:
        context.use_implicitly(entry.field for entry in scope.entries)
        by_name = node.args.get("by_name")
        columns = scope.row(scope.entries) if by_name else tuple(e.form() for e in scope.entries)
    rows: CanonicalQuery = None
    if node.args.get("by_name"):
        rows = _named_query(node.expression, context)
    elif node.expression:
        rows = bind_expression(node.expression, Scope(scope.dialect, None), context)
    # In an upsert, `excluded` is the row that was refused. No bare name means its columns.
    scope.sources.append(Source(scope.sources[0].result, ("excluded",), len(scope.sources)))
    rest = bind_arguments(node, scope, context, skip=("this", "expression", "with_"))
    return ("insert", target, columns, rows, rest)


def _copy(node: exp.Copy, scope: Scope, context: Context) -> CanonicalQuery:
    """Without a list it takes every column, and a header would have their names."""
    target = bind_source(node.this, scope, context, target=True)
    context.use_implicitly(entry.field for entry in scope.entries)
    return ("copy", target, scope.row(scope.entries), _copy_options(node))


def _copy_options(node: exp.Copy) -> CanonicalQuery:
    parts = (*(node.args.get("files") or ()), *(node.args.get("params") or ()))
    return (node.args.get("kind"), *(part.sql() for part in parts))


def _comment(parts: list[exp.Identifier], context: Context) -> CanonicalQuery:
    scope = Scope(context.schemas.dialect, None)
    names = dict(zip(("this", "db", "catalog"), (p.copy() for p in parts[-2::-1]), strict=False))
    target = bind_source(exp.Table(**names), scope, context, target=True)
    return ("comment", target, _column_list(parts[-1:], scope, context))


def _on_table(node: exp.Expr, scope: Scope, context: Context) -> CanonicalQuery:
    """UPDATE, DELETE, MERGE, ALTER, CREATE INDEX and the like: tables, then expressions."""
    if isinstance(node, exp.Create) and isinstance(node.this, exp.Index):
        node = node.this
    place = next((k for k in ("table", "securable", "this") if node.args.get(k)), "this")
    subject = node.args.get(place)
    if not isinstance(subject, exp.Table):
        tables = [bind_source(t, scope, context, target=True) for t in node.find_all(exp.Table)]
        return (node.sql(), *tables, scope.row(scope.entries))
    forms = [bind_source(subject, scope, context, target=True)]
    own = Scope(scope.dialect, None, list(scope.sources), list(scope.entries))
    others = node.args.get("using") or []
    for other in [*(others if isinstance(others, list) else [others]), node.args.get("from_")]:
        if isinstance(other, exp.Expr):
            forms.append(bind_source(other.this if other.key == "from" else other, scope, context))
    forms += bind_joins(node, scope, context)
    parts = list(node.walk(bfs=False, prune=lambda part: isinstance(part, exp.With)))
    if any(isinstance(part, exp.Insert) and not part.this for part in parts):  # by position
        context.use_implicitly(entry.field for entry in own.entries)
        forms.append(tuple(entry.form() for entry in own.entries))
    forms += filter(None, [_assigned(part, own, context) for part in parts])
    skip = (place, "this", "using", "from_", "joins", "with_")
    return (node.key, *forms, bind_arguments(node, scope, context, skip=skip))


def _assigned(node: exp.Expr, own: Scope, context: Context) -> CanonicalQuery:
    """Bind and detach the names that can only be columns of the statement's own table."""
    names: list[exp.Expr] = []
    if isinstance(node, exp.Update):
        names = [item.this for item in node.expressions if isinstance(item, exp.EQ)]
    elif isinstance(node, exp.Insert) and isinstance(node.this, exp.Tuple):
        names = list(node.this.expressions)
    elif isinstance(node, exp.PrimaryKey | exp.Schema):
        names = list(node.expressions)
    form = _column_list(names, own, context)
    for name in names:
        name.replace(exp.Null())
    return form


def _column_list(
    names: list[exp.Expr] | list[exp.Identifier], scope: Scope, context: Context
) -> CanonicalQuery:
    forms = []
    for name in names:
        parts = [name] if isinstance(name, exp.Identifier) else plain_column(name)
        bound = bind_name(parts, scope, context, Place.NAMED).form if parts else name.sql()
        forms.append(bound)
    return tuple(forms)


def _reads_by_token(text: str, schemas: Schemas, after: bool) -> list[Read]:
    """In SQL that does not parse, the dotted names of known tables."""
    try:
        tokens = Dialect.get_or_raise(schemas.language).tokenize(text)
    except SqlglotError:
        return []
    reads = []
    for first in range(1, len(tokens)):
        last = first
        while last + 2 < len(tokens) and tokens[last + 1].token_type == TokenType.DOT:
            last += 2
        key = schemas.find([_name(token) for token in tokens[first : last + 1 : 2]], after=after)
        before = tokens[first - 1].token_type
        if key and before != TokenType.DOT and (last > first or before in _BEFORE_TABLE[:2]):
            name = (tokens[last].start, tokens[last].end + 1)
            aliased = any(token.token_type in _ALIAS for token in tokens[last + 1 : last + 2])
            target = before not in _BEFORE_TABLE
            reads.append(Read(key, (tokens[first].start, name[1]), name, aliased, target))
    return reads


def _name(token: Token) -> str:
    return token.text if token.token_type == TokenType.IDENTIFIER else token.text.lower()
