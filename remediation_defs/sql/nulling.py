"""Versions of a query with a column NULL or a table empty, to find out if that part matters."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from sqlglot import exp

from remediation_defs.model.edit import Edit, apply_edits
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.sql.binding import Binding, Field, Place, Use, span_of
from remediation_defs.sql.boundaries import boundary_values
from remediation_defs.sql.names import word_pattern, written
from remediation_defs.sql.schemas import Schemas
from resources.engines.ddl.casts import added_value, is_number, new_value
from resources.sql_parsing import parse_sql

TableColumn = tuple[Relation, str]

_MOST_COLUMNS = 64  # that are tried besides the changed ones, since each takes two queries


def nulled_at_each_use(binding: Binding, column: TableColumn, dialect: str) -> Iterator[str]:
    """One version for each place that names the column and whose value the result may need."""
    implicit = (use.field for use in binding.uses if use.place is Place.IMPLICIT)
    needed = set(_copied_by([*implicit, *binding.outputs]))
    for use, node in _named_uses(binding, column, dialect):
        unneeded = use.place is Place.PROJECTED and use.field not in needed
        if use.token and not (unneeded or _only_sorts_the_result(node)):
            start, end = use.start, use.token[1]
            value = _null_like(binding.text[start:end])
            if isinstance(node.parent, exp.Select):
                value += f" as {binding.text[use.token[0] : end]}"
            yield apply_edits(binding.text, [Edit.in_text(start, end, value)])


def nulled_in_its_table(
    binding: Binding, column: TableColumn, schemas: Schemas, *, after: bool = False
) -> str:
    """The version for uses that do not name the column, such as a star."""
    return _with_values(binding, column[0], {column[1]: None}, schemas, after=after)


def _with_values(
    binding: Binding,
    key: Relation,
    values: Mapping[str, str | None],
    schemas: Schemas,
    *,
    after: bool,
) -> str:
    """`values` are by today's name, or by that of an added column. None stands for NULL."""
    diff = schemas.diffs.get(key) if after else None
    columns = diff.columns_after if diff else schemas.columns(key)
    names = {each.name: written(each.name, schemas.dialect) for each in columns}
    for old, value in values.items():
        if (name := diff.renamed.get(old, old) if diff else old) in names:
            names[name] = f"{value or _null_like(names[name])} as {names[name]}"
    return _through_subquery(binding, key, ", ".join(names.values()))


def on_other_rows(
    first: Binding, later: Binding, schemas: Schemas, *, after: bool
) -> Iterator[tuple[str, str, str]]:
    """Both versions of an edited query on rows that the warehouse may lack, with what those are.

    `count(*)` passes for `count(a)` until `a` is NULL, `union` for `union all` until a row repeats,
    and an inner join for a left join until a row has no match.
    """
    reads = [{read.key for read in each.reads if not read.target} for each in (first, later)]
    shared = reads[0] & reads[1]
    was, now = (Counter(use.field.origin for use in each.uses) for each in (first, later))
    diffs = schemas.diffs.items()
    changed = {(key, name) for key, diff in diffs for name in (*diff.renamed, *diff.retyped)}
    suspects = {*(was - now), *(now - was), *(changed & (first.origins | later.origins))}
    # Two columns that agree today may have changed places.
    others = _other_columns(first, schemas)
    suspects.update(others)
    # A replaced column has no one counterpart that could be made NULL with it.
    suspects -= {(key, n) for key, diff in diffs for n in diff.dropped & diff.restored.keys()}
    suspects -= {(key, added.name) for key, diff in diffs for added in diff.added}
    for column in sorted(each for each in suspects if each and each[0] in shared):
        yield (
            f"Where {column[1]} is NULL",
            nulled_in_its_table(first, column, schemas),
            nulled_in_its_table(later, column, schemas, after=after),
        )
    yield from at_boundaries(first, later, schemas, after=after)
    # A fee that is 0 in every row hides that it was converted along with the price.
    for key, name in others if any(diff.retyped or diff.restored for _, diff in diffs) else ():
        kind = next((each.type for each in schemas.columns(key) if each.name == name), "")
        if key in shared and is_number(kind):
            value = {name: f"cast(37 as {kind})"}
            old = _with_values(first, key, value, schemas, after=False)
            yield f"Where {name} is 37", old, _with_values(later, key, value, schemas, after=after)
    for key in sorted(shared):
        twice = " cross join (values (1), (2)) as copies"
        old, new = (
            _through_subquery(each, key, "once.*", f" as once{twice}") for each in (first, later)
        )
        yield f"Where {key.name} has duplicate rows", old, new
    for key in sorted(shared) if len(reads[0] | reads[1]) > 1 else ():
        old, new = (_through_subquery(each, key, "*", " where false") for each in (first, later))
        yield f"Where {key.name} has no matching rows", old, new


def _other_columns(binding: Binding, schemas: Schemas) -> list[TableColumn]:
    """Those that it names, and that are neither converted nor a part of some conversion."""
    found = {use.field.origin for use in binding.uses if use.token}
    converting = " ".join(
        text
        for diff in schemas.diffs.values()
        for text in (*diff.retyped, *diff.dropped, *diff.restored.values(), *diff.using.values())
    )
    others = (each for each in found if each and not word_pattern([each[1]]).search(converting))
    return sorted(others)[:_MOST_COLUMNS]


def at_boundaries(
    first: Binding, later: Binding, schemas: Schemas, *, after: bool
) -> Iterator[tuple[str, str, str]]:
    """With a converted column set to each constant that it is compared with, and next to it.

    `total > 1000` passes for `cents > 1000` until an order is between 10 and 1000 dollars.
    """
    for key, diff in sorted(schemas.diffs.items()):
        for name in sorted(n for table, n in first.origins if table == key):
            column, old_type = written(name, schemas.dialect), diff.type_of(name)
            made = _made_from(name, diff)
            uses = (node for _, node in _named_uses(first, (key, name), schemas.dialect))
            for value in boundary_values(uses, old_type, schemas.dialect) if made else ():
                old = f"cast({value} as {old_type})"
                row = f"(select {old} as {column}) as was"
                new = {each: f"(select {sql} from {row})" for each, sql in made.items()}
                if name in diff.restored:  # A made-up value may not survive the way there and back.
                    old = _restored(diff, name, new, schemas.dialect)
                yield (
                    f"Where {name} is {value}",
                    _with_values(first, key, {name: old}, schemas, after=False),
                    _with_values(later, key, new if after else {name: old}, schemas, after=after),
                )


def _restored(diff: TableDiff, name: str, new: Mapping[str, str], dialect: str) -> str:
    """Today's value of a column, as its replacement computes it from these new values."""
    items = (f"{sql} as {written(diff.renamed.get(n, n), dialect)}" for n, sql in new.items())
    value = f"cast({diff.restored[name]} as {diff.type_of(name)})"
    return f"(select {value} from (select {', '.join(items)}) as converted)"


def _made_from(name: str, diff: TableDiff) -> dict[str, str]:
    """The columns that are converted from this one alone, each with its expression."""
    if name in diff.using and name in diff.retyped:
        made = {name: new_value(diff, name)}
    else:
        named = (each for each in diff.added if word_pattern([name]).search(each.using))
        made = {each.name: added_value(each) for each in named if name in diff.dropped}
    others = word_pattern(each.name for each in diff.columns if each.name != name)
    return {} if any(map(others.search, made.values())) else made


def _through_subquery(binding: Binding, key: Relation, items: str, tail: str = "") -> str:
    edits = []
    for read in (read for read in binding.reads if read.key == key and not read.target):
        table = binding.text[slice(*read.span)]
        alias = "" if read.aliased else f" as {binding.text[slice(*read.name)]}"
        edits.append(Edit.in_text(*read.span, f"(select {items} from {table}{tail}){alias}"))
    return apply_edits(binding.text, edits)


def needs_its_values(binding: Binding, column: TableColumn, dialect: str) -> bool:
    """False if the query at most counts the column or asks whether it is NULL."""
    if binding.form is None or any(output.origin == column for output in binding.outputs):
        return True
    named = _named_uses(binding, column, dialect)
    harmless = {use.token for use, node in named if _only_asks_for_null(node)}
    return any(
        use.place not in (Place.PROJECTED, Place.EXCLUDED) and use.token not in harmless
        for use in binding.uses
        if use.field.origin == column
    )


def _named_uses(binding: Binding, column: TableColumn, dialect: str) -> list[tuple[Use, exp.Expr]]:
    places = (Place.LOGIC, Place.CAST_BACK, Place.PROJECTED)
    uses = {u.token: u for u in binding.uses if u.field.origin == column and u.place in places}
    trees = parse_sql(binding.text, dialect) if uses else []
    nodes = {span_of(node.this): node for tree in trees for node in tree.find_all(exp.Column)}
    return [(use, nodes[token]) for token, use in uses.items() if token and token in nodes]


def _copied_by(fields: Iterable[Field]) -> Iterator[Field]:
    for field in fields:
        while field.copy_of:
            field = field.copy_of
            yield field


def _null_like(value: str) -> str:
    """NULL of the same type, so that the rest of the query still binds."""
    return f"(case when false then {value} end)"


def _only_sorts_the_result(node: exp.Expr) -> bool:
    """Rows are compared in any order."""
    order = node.find_ancestor(exp.Order, exp.Select)
    query = order.parent if isinstance(order, exp.Order) else None
    picks_rows = ("limit", "offset", "distinct")
    return isinstance(query, exp.Query) and not any(map(query.args.get, picks_rows))


def _only_asks_for_null(node: exp.Expr) -> bool:
    parent = node.parent
    is_null = isinstance(parent, exp.Is) and isinstance(parent.expression, exp.Null)
    return is_null or isinstance(parent, exp.Count)
