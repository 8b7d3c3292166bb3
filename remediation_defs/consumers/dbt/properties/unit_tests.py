"""The rows that unit tests give for shifted inputs and expect of shifted models."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from remediation_defs.consumers.dbt.properties.csv_columns import csv_spans
from remediation_defs.consumers.dbt.properties.document import Item
from remediation_defs.consumers.dbt.properties.editor import Draft, Pen
from remediation_defs.consumers.dbt.properties.entries import (
    find_entry,
    folders,
    referent,
)
from remediation_defs.consumers.dbt.properties.scalars import Span, spliced
from remediation_defs.consumers.dbt.properties.sql_fixtures import sql_spans
from remediation_defs.repair.edits import Edit
from remediation_defs.repair.reasons import Reason
from resources.dbt.project import Node


@dataclass(frozen=True)
class _Use:
    """One `given` or `expect` of one test."""

    test: Node
    position: int | None  # among `given`
    subject: Node | None
    spec: Mapping[str, Any]


def follow_unit_tests(draft: Draft) -> None:
    # A test of a versioned model is one entry, but a node for each version.
    entries = defaultdict[tuple[object, ...], list[_Use]](list)
    files = defaultdict[tuple[str, str], list[_Use]](list)
    for test in draft.project.nodes.values():
        for use in _uses(draft, test) if test.resource_type == "unit_test" else ():
            model = _tested(draft, test)
            entries[test.package, test.path, test.name, model and model.name, use.position].append(
                use
            )
    for uses in entries.values():
        if not _versions_agree(draft, uses):
            continue
        for use in uses:
            if use.spec.get("fixture") and use.test.package == draft.project.name:
                files[str(use.spec["fixture"]), str(use.spec.get("format"))].append(use)
            elif pen := _pen(draft, use):
                _follow_inline(pen, use)
    for (name, form), uses in files.items():
        _follow_file(draft, name, form, uses)


def _tested(draft: Draft, test: Node) -> Node | None:
    parents = (draft.project.nodes.get(parent) for parent in test.parents)
    return next((node for node in parents if node and node.resource_type == "model"), None)


def _uses(draft: Draft, test: Node) -> Iterator[_Use]:
    model, nodes = _tested(draft, test), draft.project.nodes
    if model is None:
        return
    inputs = [nodes[parent] for parent in model.parents if parent in nodes]
    for position, given in enumerate(test.details.get("given") or ()):
        call = str(given.get("input", ""))
        is_this = call.strip("{} ") == "this"
        subject = model if is_this else referent(call, inputs, draft.read, draft.project)
        yield _Use(test, position, subject, given)
    yield _Use(test, None, model, test.details.get("expect") or {})


def _pen(draft: Draft, use: _Use) -> Pen | None:
    shift = draft.shifts.get(use.subject.unique_id) if use.subject else None
    return draft.pen(use.test, use.subject.unique_id) if use.subject and shift else None


def _named(pen: Pen, use: _Use) -> list[str]:
    """The changing columns that the rows, as dbt loaded them, may name."""
    rows = use.spec.get("rows") or []
    if isinstance(rows, str):
        return [column for column in pen.shift.outputs if column.lower() in rows.lower()]
    keys = {pen.names.column(str(key).strip(), exact=True) for row in rows for key in row}
    return [column for column in pen.shift.outputs if column in keys]


def _versions_agree(draft: Draft, uses: Sequence[_Use]) -> bool:
    subjects, agreed = [use.subject for use in uses if use.subject], True
    for use in uses:
        if (pen := _pen(draft, use)) and not pen.agrees(subjects, _named(pen, use)):
            pen.stuck(Reason.SHARED_DEFINITION, "The test runs on versions that no longer agree.")
            agreed = False
    return agreed


def _written(pen: Pen, use: _Use) -> Item | None:
    model = _tested(pen.draft, use.test)
    entry = find_entry(pen.draft.project, pen.draft.read, use.test)
    if entry is None or entry.main.parent is None or model is None:
        return None
    # Tests of different models may have one name.
    namesakes = entry.main.parent.by_name.get(use.test.name, [])
    test = next((i for i in namesakes if i.get("model").text == model.name), entry.main)
    return test.get("expect") if use.position is None else test.get("given").items[use.position]


def _follow_inline(pen: Pen, use: _Use) -> None:
    if not _named(pen, use):
        return
    if use.test.package != pen.draft.project.name:
        pen.in_package(use.test.package, "The unit test")
        return
    written = _written(pen, use)
    if not written:
        pen.stuck(Reason.NO_SAFE_EDIT, "Its rows were not found in its YAML file.")
        return
    rows = written.get("rows")
    for row in rows.items:
        _follow_row(pen, row)
    if rows.text:
        pen.rewrite(rows, _spans(pen, written.get("format").text, rows.text))


def _follow_row(pen: Pen, row: Item) -> None:
    doomed = []
    for name, value in row.entries.items():
        column = pen.names.column(name, exact=True)
        if column in pen.shift.dropped or pen.names.superseded(column, list(row.entries)):
            doomed.append(value)
        elif value.key and column in pen.shift.renamed:
            pen.replace(value.key, pen.shift.renamed[column])
    pen.remove(doomed)


def _spans(pen: Pen, form: str, text: str) -> list[Span]:
    spans = sql_spans(pen.names, text) if form == "sql" else csv_spans(pen.names, text)
    if spans is None:
        pen.stuck(Reason.UNREADABLE_SQL, "The SQL of its fixture cannot be read.")
    return spans or []


def _follow_file(draft: Draft, name: str, form: str, uses: Sequence[_Use]) -> None:
    """Edit a fixture file. Users that want it otherwise than the others get a copy."""
    pens = [(use, _pen(draft, use)) for use in uses]
    if not any(pen for _, pen in pens):
        return
    path = _fixture_path(draft, f"{name}.{form}")
    text = draft.read(path)
    wishes = defaultdict[tuple[Span, ...], list[tuple[_Use, Pen]]](list)
    unchanged = False
    for use, pen in pens:
        if pen and text is None and _named(pen, use):
            pen.stuck(Reason.NO_SAFE_EDIT, f"Its fixture {name} is not committed as UTF-8 text.")
        if pen and text is not None and (spans := _spans(pen, form, text)):
            wishes[tuple(spans)].append((use, pen))
        else:
            unchanged = True
    for index, (wish, users) in enumerate(wishes.items()):
        if index or unchanged:
            _copy_file(PurePosixPath(path), spliced(text or "", wish), users)
            continue
        for _, user in users:
            user.edit(Edit(path, *span) for span in wish)


def _copy_file(path: PurePosixPath, text: str, users: Sequence[tuple[_Use, Pen]]) -> None:
    first = users[0][1]
    stem = f"{path.stem}_{first.draft.project.nodes[first.subject].name}"
    while first.draft.read(str(path.with_stem(stem))) is not None:
        stem += "_new"
    for use, pen in users:
        if written := _written(pen, use):
            pen.edit([Edit(str(path.with_stem(stem)), 0, 0, text)])
            pen.replace(written.get("fixture"), stem)


def _fixture_path(draft: Draft, file_name: str) -> str:
    roots = [f"{folder}/fixtures/" for folder in folders(draft.read, "test")]
    prefix = draft.project.in_repository("")
    known = (path.removeprefix(prefix) for path in draft.project.hashes)
    nested = [p for p in known if p.startswith(tuple(roots)) and p.endswith(f"/{file_name}")]
    paths = [*nested, *(root + file_name for root in roots)]
    return next((path for path in paths if draft.read(path) is not None), paths[0])
