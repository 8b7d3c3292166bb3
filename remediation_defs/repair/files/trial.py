"""Running a consumer's statements in one clone of the warehouse."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from remediation_defs.model.relation import Relation
from remediation_defs.repair.files.scan import Query, RepoFiles
from remediation_defs.repair.files.traced import VALUE
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import span_of
from remediation_defs.sql.schemas import Schemas
from resources.engines.clone import Clone
from resources.engines.interface import Capture, SqlError, TimeLimit

_SCRATCH = "files-trial"
_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Drop, exp.Alter)


@dataclass(frozen=True)
class Result:
    rows: Capture | None = None  # of a query, or of the table that a statement wrote
    error: str = ""
    target: tuple[str, ...] = ()  # the name of that table
    refused: bool = False  # that table could not be written, so `rows` are those meant for it
    idle: bool = False  # the statement changed no row


@dataclass(frozen=True)
class Write:
    table: tuple[str, ...]  # its name today
    temporary: bool  # the statement creates it for the session
    clears: bool  # the statement drops, creates or deletes from it


def write_in(query: Query, schemas: Schemas, *, after: bool) -> Write | None:
    tree = _parsed(query.sql.text, schemas.dialect)
    table = _written_table(tree) if tree and not _only_reads(tree) else None
    if not (tree and table and table.name):
        return None
    parts = tuple(part.name.lower() for part in table.parts)
    key = schemas.find(parts, after=after) or schemas.find(parts)
    return Write(
        (key.database, key.schema, key.name) if key else parts,
        temporary=bool(tree.find(exp.TemporaryProperty)),
        clears=isinstance(tree, exp.Create | exp.Drop | exp.Delete),
    )


def untested_conditions(query: Query, schemas: Schemas, *, after: bool) -> list[str]:
    """The conditions on run-time values, which a run leaves out, with their columns resolved."""
    tree, uses = (
        _parsed(query.sql.text, schemas.dialect),
        bind(query.sql.text, schemas, after=after).uses,
    )
    origins = {use.token: use.field.origin for use in uses if use.token}

    def resolved(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        span = span_of(node.this)
        return exp.var(str((span and origins.get(span)) or node.name))

    literals = tree.find_all(exp.Literal) if tree else ()
    found = (each.find_ancestor(exp.Predicate) or each for each in literals if VALUE in each.name)
    return sorted(condition.transform(resolved).sql() for condition in found)


def clones_for(
    repo: RepoFiles, queries: Collection[Query], also: Collection[Relation]
) -> tuple[Clone, Clone]:
    """The tables that these queries read, as they are today and after the change."""
    texts = {full_text(query) for query in queries}
    reads = {read.key for text in texts for read in bind(text, repo.schemas).reads}
    return repo.context.warehouse.clones(sorted({*reads, *also}), repo.upstream)


def full_text(query: Query) -> str:
    text = query.sql.text
    for name, sql in query.inlined:
        text = text.replace(name, f"({sql}\n)")
    return text


def sets_up(query: Query) -> bool:
    """Whether later statements may need the table or schema that this one makes."""
    return bool(re.match(r"(?i)(create|drop)\s", query.sql.text))


def run(clone: Clone, queries: Mapping[int, Query]) -> dict[int, Result]:
    """Runs them in order, in a fork of the clone if any of them writes."""
    statements = {n: _runnable(full_text(query), clone.dialect) for n, query in queries.items()}
    writes = any(not _only_reads(tree) for _, tree in statements.values())
    target = clone.fork(_SCRATCH) if writes else clone
    try:
        return {number: _attempt(target, *each) for number, each in statements.items()}
    finally:
        if writes:
            target.discard()


def _only_reads(tree: exp.Expr | None) -> bool:
    return isinstance(tree, exp.Query) and not tree.find(exp.Into, *_WRITES)


def _parsed(text: str, dialect: str) -> exp.Expr | None:
    try:
        return sqlglot.parse_one(text, dialect=dialect)
    except SqlglotError:
        return None


def _written_table(tree: exp.Expr) -> exp.Table | None:
    subject = tree.args.get("into") or tree.this
    return subject.find(exp.Table) if isinstance(subject, exp.Expr) else None


def _runnable(text: str, dialect: str) -> tuple[str, exp.Expr | None]:
    """Run-time values become NULL, and the conditions that hold one let every row through."""
    tree = _parsed(text, dialect)
    if tree is None:
        return text, None
    unknown = [node for node in tree.find_all(exp.Literal) if VALUE in node.name]
    conditions = {}
    for literal in unknown:
        outer = literal.find_ancestor(exp.Predicate, exp.Select, exp.Limit, exp.Offset)
        if isinstance(outer, exp.Predicate) and not isinstance(outer.parent, exp.Update):
            conditions[id(outer)] = outer
        if isinstance(outer, exp.Limit | exp.Offset):
            outer.pop()
        elif isinstance(literal.parent, exp.Interval):
            literal.set("this", literal.name.replace(VALUE, "1"))
        else:
            literal.replace(exp.Null())
    for condition in conditions.values():
        wrapper = exp.Coalesce(expressions=[exp.true()])
        condition.replace(wrapper)
        wrapper.set("this", condition)
    return tree.sql(dialect) if unknown else text, tree


def _attempt(clone: Clone, sql: str, tree: exp.Expr | None) -> Result:
    try:
        if tree is None or _only_reads(tree):
            return Result(clone.capture(sql))
        return _write(clone, sql, tree)
    except TimeLimit:
        raise
    except SqlError as error:
        return Result(error=error.message.strip().splitlines()[0])


def _write(clone: Clone, sql: str, tree: exp.Expr) -> Result:
    table = _written_table(tree)
    if table is None or isinstance(tree, exp.Drop) or tree.args.get("kind") == "SCHEMA":
        clone.run_consumer_write(sql)
        return Result()
    everything = "SELECT * FROM " + ".".join(part.sql(clone.dialect) for part in table.parts)
    earlier = _attempt(clone, everything, None).rows
    source = tree.args.get("expression")
    try:
        clone.run_consumer_write(sql)
    except TimeLimit:
        raise
    except SqlError:
        # The target may live elsewhere, or refuse our NULLs. What it would be given still counts.
        if not isinstance(source, exp.Query) or _names_missing_column(tree, earlier):
            raise
        source = source.copy()
        source.set("with_", source.args.get("with_") or tree.args.get("with_"))
        return Result(clone.capture(source.sql(clone.dialect)), refused=True)
    rows = clone.capture(everything)
    created = isinstance(tree, exp.Create)
    idle = not created and earlier is not None and clone.compare(earlier, rows).same
    return Result(rows, target=tuple(part.name for part in table.parts), idle=idle)


def _names_missing_column(tree: exp.Expr, existing: Capture | None) -> bool:
    if existing is None or not isinstance(tree, exp.Insert):
        return False
    listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
    return not {name.name.lower() for name in listed} <= {c.name.lower() for c in existing.columns}
