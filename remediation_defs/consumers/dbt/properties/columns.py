"""A shifted node's `columns:` entries, in the model's own list and in its version's."""

import re

from remediation_defs.consumers.dbt.properties.constraints import follow_constraints
from remediation_defs.consumers.dbt.properties.document import Item
from remediation_defs.consumers.dbt.properties.editor import Pen
from remediation_defs.consumers.dbt.properties.entries import (
    Entry,
    column_entries,
    find_entry,
    inherits,
    other_versions,
)
from remediation_defs.consumers.dbt.properties.fragments import unquoted
from remediation_defs.consumers.dbt.properties.sites import (
    definitions,
    find_test,
    renamed_entry,
)
from remediation_defs.repair.reasons import Reason
from resources.dbt.project import Node

# People put `a || b` or `address.city` where a name goes, to test or to document it.
_EXPRESSION = re.compile(r"[(|.:+*]")


def documented(pen: Pen) -> set[str]:
    """The changing columns that dbt found described, and whose entries would go stale."""
    found = set()
    for name, spec in pen.owner.columns.items():
        column = pen.names.column(name, exact=bool(spec.get("quote")))
        if column in pen.shift.outputs or (column in pen.shift.retyped and spec.get("data_type")):
            found.add(column)
    return found


def follow_columns(pen: Pen, entry: Entry) -> None:
    entries = list(column_entries(entry))
    doomed = [item for item in entries if _goes(pen, item, entries)]
    for item in entries:
        inherited = item.parent is entry.main.get("columns")
        heirs = _heirs(pen, item) if inherited else []
        if not pen.agrees(heirs, _named(pen, item)):
            detail = f"Other versions of the model share the entry for {item.get('name').text}."
            pen.stuck(Reason.SHARED_DEFINITION, detail, item)
        elif item not in doomed:
            _follow_entry(pen, item)
    for holder in (entry.main, entry.version):
        pen.remove([item for item in doomed if item.parent is holder.get("columns")], with_key=True)
    _follow_version_rules(pen, entry, entries, doomed)
    _forget_tests(pen, doomed)
    for column in sorted(documented(pen) - {_column(pen, item) for item in entries}):
        pen.stuck(Reason.NO_SAFE_EDIT, f"Jinja writes the name of {column}'s entry.", entry.own)


def _column(pen: Pen, item: Item) -> str:
    return pen.names.column(item.get("name").text, exact=item.get("quote").data is True)


def _named(pen: Pen, item: Item) -> set[str]:
    """The changing columns that an entry's text depends on."""
    checks = (c.get("expression").text for c in item.get("constraints").items)
    found = {mention.column for sql in checks for mention in pen.names.mentions(sql)}
    column = _column(pen, item)
    if column in pen.shift.outputs or (column in pen.shift.retyped and item.get("data_type")):
        found.add(column)
    return found


def _heirs(pen: Pen, item: Item) -> list[Node]:
    draft = pen.draft
    return [
        other
        for other in other_versions(draft.project, pen.owner)
        if (entry := find_entry(draft.project, draft.read, other))
        and inherits(entry.version, item.get("name").text)
    ]


def _goes(pen: Pen, item: Item, entries: list[Item]) -> bool:
    """A dropped column's entry goes. So does one that an entry for the new name repeats."""
    column = _column(pen, item)
    twins = [other for other in entries if pen.names.superseded(column, [other.get("name").text])]
    if not twins:
        return column in pen.shift.dropped
    theirs = [(d.kind, d.body.data) for twin in twins for d in definitions(twin)]
    repeated = [(d.kind, d.body.data) in theirs for d in definitions(item)]
    if any(repeated) and not all(repeated):
        detail = f"{column} and its new name both have an entry, with different tests."
        pen.stuck(Reason.NO_SAFE_EDIT, detail, item)
    return all(repeated)


def _follow_entry(pen: Pen, item: Item) -> None:
    column, name = _column(pen, item), item.get("name")
    if new := pen.shift.renamed.get(column):
        pen.rewrite(name, [renamed_entry(name.text, new)])
        if pen.names.needs_quotes(new) and unquoted(name.text) == name.text:
            pen.put(item, ["quote"], True)
    elif not column and _EXPRESSION.search(name.text) and item.get("quote").data is not True:
        pen.follow(name, "A tested expression")
    declared, new_type = item.get("data_type"), pen.shift.retyped.get(column, "")
    if declared.text and new_type and _squeezed(declared.text) != _squeezed(new_type):
        pen.replace(declared, in_case_of(declared.text, new_type))
    follow_constraints(pen, item.get("constraints"))


def in_case_of(old_type: str, new_type: str) -> str:
    """A type in the letter case that the file uses, unless it has quoted parts."""
    plain = "'" not in new_type and '"' not in new_type
    return new_type.lower() if plain and old_type.islower() else new_type


def _squeezed(type_name: str) -> str:
    return "".join(type_name.lower().split())


def _follow_version_rules(pen: Pen, entry: Entry, entries: list[Item], doomed: list[Item]) -> None:
    """Every version's `include` and `exclude` name entries of the model's own list."""
    ours = {
        item.get("name").text: item for item in entries if item.parent is entry.main.get("columns")
    }
    for version in entry.main.get("versions").items:
        for rule in version.get("columns").items:
            for listed in (rule.get("include"), rule.get("exclude")):
                names = [name for name in listed.items if name.text in ours]
                pen.remove([name for name in names if ours[name.text] in doomed])
                for name in names:
                    new = pen.shift.renamed.get(_column(pen, ours[name.text]))
                    if new and ours[name.text] not in doomed:
                        pen.rewrite(name, [renamed_entry(name.text, new)])


def _forget_tests(pen: Pen, doomed: list[Item]) -> None:
    draft, gone = pen.draft, {(item.node, item.route) for item in doomed}
    for test in draft.project.nodes.values() if doomed else ():
        if test.resource_type == "test" and pen.subject in test.parents:
            definition = find_test(draft.project, draft.read, test)
            column = definition.column if definition else None
            if column and (column.node, column.route) in gone:
                draft.removed_tests.add(test.unique_id)
