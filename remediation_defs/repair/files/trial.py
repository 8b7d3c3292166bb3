"""Running a consumer's statements in one clone of the warehouse."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from sqlglot import exp

from remediation_defs.model.edit import apply_edits
from remediation_defs.model.relation import Relation
from remediation_defs.repair.files.scan import Query, RepoFiles
from remediation_defs.repair.files.tables import parsed
from remediation_defs.repair.files.traced import VALUE, made_up
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import span_of
from remediation_defs.sql.rewrite import Style, edit_names
from remediation_defs.sql.schemas import Schemas
from resources.engines.clone import Clone
from resources.engines.interface import Capture, SqlError, TimeLimit
from resources.sql_parsing import fold_identifiers

_SCRATCH = "files-trial"
_UPSERT = re.compile(r"(?i)\bon\s+conflict\b|\binsert\s+or\s")
_PRIMARY_KEY = " PRIMARY KEY ("
_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.Create, exp.Drop, exp.Alter)


@dataclass(frozen=True)
class Result:
    rows: Capture | None = None  # of a query, or of the table that a statement wrote
    error: str = ""
    target: tuple[str, ...] = ()  # the name of that table
    refused: bool = False  # that table could not be written, so `rows` are those meant for it
    idle: bool = False  # the statement changed no row
    planned: bool = False  # it cannot run without its run-time values, but the engine accepts it


@dataclass(frozen=True)
class Write:
    table: tuple[str, ...]  # its name today
    temporary: bool  # the statement creates it for the session
    clears: bool  # the statement drops, creates or deletes from it


def write_in(query: Query, schemas: Schemas, *, after: bool) -> Write | None:
    tree = parsed(query.sql.text, schemas.language)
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
    """The conditions on run-time values, which a run leaves out, with their columns resolved.

    They come in the order of the text, since that is how `%s` and `?` get their values.
    """
    uses = bind(query.sql.text, schemas, after=after).uses
    origins = {use.token: use.field.origin for use in uses if use.token}

    def origin_of(column: exp.Column) -> tuple[Relation, str] | None:
        return origins.get(span_of(column.this) or (0, 0))

    def resolved(node: exp.Expr) -> exp.Expr:
        """A run-time value is in today's unit, so a converted column has to be given back."""
        for key, _ in filter(None, map(origin_of, node.find_all(exp.Column))) if after else ():
            for name, text in schemas.diffs[key].restored.items() if key in schemas.diffs else ():
                if _unqualified(node) in _spellings(text, schemas.dialect):
                    return exp.var(str((key, name)))
        if not isinstance(node, exp.Column):
            return node
        origin = origin_of(node)
        is_converted = after and schemas.restoring(origin)
        return exp.var(f"{'converted ' * bool(is_converted)}{origin or node.name}")

    tree = parsed(query.sql.text, schemas.language)
    literals = sorted(tree.find_all(exp.Literal), key=lambda n: span_of(n) or ()) if tree else ()
    found = (_condition_of(each) or each for each in literals if VALUE in each.name)
    return [condition.transform(resolved).sql() for condition in found]


def is_added_to_a_value(column: str, query: Query, schemas: Schemas) -> bool:
    """A run-time value may be a date, which takes an integer but no bigint."""
    tree = parsed(query.sql.text, schemas.language)
    return any(
        any(VALUE in each.name for each in node.find_all(exp.Literal))
        and any(each.name.lower() == column.lower() for each in node.find_all(exp.Column))
        for node in (tree.find_all(exp.Add, exp.Sub) if tree else ())
    )


def _spellings(expression: str, dialect: str) -> Iterator[str]:
    """As it is, and without a cast around it."""
    node = parsed(expression, dialect)
    while node:
        yield _unqualified(node)
        node = node.unnest().this if isinstance(node.unnest(), exp.Cast) else None


def _unqualified(node: exp.Expr) -> str:
    def by_name(part: exp.Expr) -> exp.Expr:
        return exp.var(part.name.lower()) if isinstance(part, exp.Column) else part

    return str(node.unnest().transform(by_name).sql())


def with_keys(script: Mapping[int, Query], repo: RepoFiles, *, after: bool) -> dict[int, Query]:
    """Puts first the keys and defaults that it counts on, which the sandbox's copies lack."""
    upserts: dict[Relation, bool] = {}
    grouped: set[Relation] = set()
    for query in script.values():
        tree = None if query.fragment else parsed(query.sql.text, repo.schemas.language)
        for node in tree.find_all(exp.Insert, exp.Update, exp.Merge) if tree else ():
            table = _written_table(node)
            if table and (key := repo.find([part.name.lower() for part in table.parts])):
                upserts[key] = upserts.get(key) or bool(_UPSERT.search(query.sql.text))
        grouped |= grouped_by_key(query, repo)
    statements = [
        # A primary key would refuse the NULLs that stand for run-time values.
        sql if key in grouped else sql.replace(_PRIMARY_KEY, " UNIQUE (")
        for key in sorted({*upserts, *grouped})
        if key in grouped or upserts[key] or key in repo.changed
        for sql in repo.context.warehouse.keys(key)
        if upserts.get(key)
        or (key in upserts and " SET DEFAULT " in sql)
        or (key in grouped and _PRIMARY_KEY in sql)
    ]
    if after:
        schemas = replace(repo.schemas, written_in="")
        statements = [
            apply_edits(sql, edit_names(bind(sql, schemas), schemas, Style())) for sql in statements
        ]
    keys = (Query(made_up(sql), prepares=True) for sql in statements)
    return {**dict(enumerate(keys, -len(statements))), **script}


def grouped_by_key(query: Query, repo: RepoFiles) -> set[Relation]:
    """The tables of a query that uses a column outside GROUP BY, as a primary key allows."""
    text = full_text(query)
    tree = parsed(text, repo.schemas.language) if "group" in text.lower() else None
    found: set[Relation | None] = set()
    for select in tree.find_all(exp.Select) if tree else ():
        if not (group := select.args.get("group")):
            continue
        by_number = {each.name for each in group.expressions if each.is_int}
        listed = [each for n, each in enumerate(select.expressions, 1) if str(n) in by_number]
        named = {(c.table, c.name) for each in (group, *listed) for c in each.find_all(exp.Column)}
        parts = (*select.expressions, select.args.get("having"), select.args.get("order"))
        columns = (column for part in parts if part for column in part.find_all(exp.Column))
        outside = (c for c in columns if c.find_ancestor(exp.AggFunc, exp.Select) is select)
        if select.is_star or any((c.table, c.name) not in named for c in outside):
            names = ([part.name for part in table.parts] for table in select.find_all(exp.Table))
            found |= {repo.find(name) or repo.find([*map(str.lower, name)]) for name in names}
    return {key for key in found if key and key not in repo.copies}


def clones_for(
    repo: RepoFiles, queries: Collection[Query], also: Collection[Relation]
) -> tuple[Clone, Clone]:
    """The tables that these queries read, as they are today and after the change."""
    texts = {full_text(query) for query in queries}
    reads = {read.key for text in texts for read in bind(text, repo.schemas).reads}
    return repo.context.warehouse.clones(
        sorted({*reads, *also} - repo.copies.keys()), repo.upstream
    )


def full_text(query: Query) -> str:
    text = query.sql.text
    for name, sql in query.inlined:
        text = text.replace(name, f"({sql}\n)")
    return text


def sets_up(query: Query) -> bool:
    """Whether later statements may need the table or schema that this one makes."""
    return query.prepares or bool(re.match(r"(?i)(create|drop)\s", query.sql.text))


def run(clone: Clone, queries: Mapping[int, Query]) -> dict[int, Result]:
    """Runs them in order, in a fork of the clone if any of them writes."""
    statements = {n: _runnable(query, clone.dialect) for n, query in queries.items()}
    writes = any(not _only_reads(tree) for _, tree in statements.values())
    target = clone.fork(_SCRATCH) if writes else clone
    try:
        results = {}
        for number, (sql, tree) in statements.items():
            results[number] = _attempt(target, sql, tree)
            if results[number].error and VALUE in queries[number].sql.text:
                results[number] = _second_try(target, queries[number], sql) or results[number]
        return results
    finally:
        if writes:
            target.discard()


def _second_try(clone: Clone, query: Query, failed: str) -> Result | None:
    """For a statement that may have failed only because NULL stands for its run-time values."""
    sql, tree = _runnable(query, clone.dialect, adds_integers=True)
    if sql != failed and not (result := _attempt(clone, sql, tree)).error:
        return result
    return Result(planned=True) if _plans(clone, failed) else None


def _plans(clone: Clone, sql: str) -> bool:
    """Some warehouses answer EXPLAIN with their error as a row, so only a sandbox is asked."""
    if not clone.engine.has_sandbox:
        return False
    try:
        clone.run_consumer_write(f"EXPLAIN {sql}")
    except TimeLimit:
        raise
    except SqlError:
        return False
    return True


def _only_reads(tree: exp.Expr | None) -> bool:
    return isinstance(tree, exp.Query) and not tree.find(exp.Into, *_WRITES)


def _written_table(tree: exp.Expr) -> exp.Table | None:
    subject = tree.args.get("into") or tree.this
    return subject.find(exp.Table) if isinstance(subject, exp.Expr) else None


def _runnable(
    query: Query, dialect: str, *, adds_integers: bool = False
) -> tuple[str, exp.Expr | None]:
    """Run-time values become NULL, and the conditions that hold one let every row through.

    `adds_integers` gives a type to those in a sum, since `date + NULL` may fit several operators.
    """
    text = full_text(query)
    if sets_up(query):  # Each statement is a transaction of its own here.
        text = re.sub(r"(?i)\bon\s+commit\s+(?:drop|delete\s+rows)\b", "", text)
    tree = parsed(text, query.dialect or dialect)
    if tree is None:
        return text, None
    _fill_rows(tree)
    unknown = [node for node in tree.find_all(exp.Literal) if VALUE in node.name]
    conditions = {}
    for literal in unknown:
        outer = _condition_of(literal, exp.Select, exp.Limit, exp.Offset)
        if isinstance(outer, exp.Predicate) and not isinstance(outer.parent, exp.Update):
            conditions[id(outer)] = outer
        if isinstance(outer, exp.Limit | exp.Offset):
            outer.pop()
        elif isinstance(literal.parent, exp.Interval):
            literal.set("this", literal.name.replace(VALUE, "1"))
        elif adds_integers and isinstance(literal.parent, exp.Add | exp.Sub):
            literal.replace(exp.cast(exp.Null(), "int"))
        else:
            literal.replace(exp.Null())
    for condition in conditions.values():
        wrapper = exp.Coalesce(expressions=[exp.true()])
        condition.replace(wrapper)
        wrapper.set("this", condition)
    if query.dialect:
        fold_identifiers(tree, query.dialect)
    return tree.sql(dialect) if unknown or query.dialect else text, tree


def _condition_of(node: exp.Expr, *stops: type[exp.Expr]) -> exp.Expr | None:
    """The nearest condition or stop around it. ANY and ALL are only one side of a condition."""
    found: exp.Expr | None = node.find_ancestor(exp.Predicate, *stops)
    return _condition_of(found, *stops) if isinstance(found, exp.Any | exp.All) else found


def _fill_rows(tree: exp.Expr) -> None:
    """In `insert into t (a, b) values %s`, one parameter stands for whole rows."""
    rows = tree.args.get("expression")
    if isinstance(tree.this, exp.Schema) and isinstance(rows, exp.Values):
        for row in rows.expressions:
            if len(row.expressions) == 1 and VALUE in row.expressions[0].name:
                row.set("expressions", [row.expressions[0].copy() for _ in tree.this.expressions])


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
