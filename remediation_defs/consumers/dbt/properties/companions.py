"""A YAML entry for a column that a repaired model does not document."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from remediation_defs.consumers.dbt.code import ReadFile
from remediation_defs.consumers.dbt.properties import layout
from remediation_defs.consumers.dbt.properties.document import Document, Item, open_document
from remediation_defs.consumers.dbt.properties.entries import find_entry, yaml_home
from remediation_defs.consumers.dbt.properties.fragments import JINJA, needs_quotes, unquoted
from remediation_defs.model.edit import Edit
from resources.dbt.project import Node, Project


def companion(
    project: Project,
    read: ReadFile,
    node: Node,
    column: str,
    upstream: Mapping[str, Any],
    tests: Sequence[str],
) -> tuple[Edit, ...]:
    """Document a column with upstream's description and these tests, unless it already is."""
    known = {unquoted(name).lower() for name in node.columns}
    # An enforced contract lists every column already, if under the name it is about to lose.
    enforced = (node.config.get("contract") or {}).get("enforced")
    if column.lower() in known or enforced or yaml_home(node)[0] != project.name:
        return ()
    entry = find_entry(project, read, node)
    if entry is None and yaml_home(node)[1]:
        return ()
    document = entry.main.document if entry else _folder_file(project, read, node)
    described = _described(project, document, column, str(upstream.get("description") or ""), tests)
    if entry:
        return _append(entry.own, "columns", described)
    section, model = f"{node.resource_type}s", {"name": node.name, "columns": [described]}
    if document:
        return _append(document.root, section, model)
    path = PurePosixPath(node.path).with_name(f"{node.name}.yml")
    while read(str(path)) is not None:
        path = path.with_name(f"_{path.name}")
    newline = "\r\n" if "\r\n" in (read(node.path) or "") else "\n"
    lines = ["version: 2", "", *layout.block({section: [model]}, 0, None), ""]
    return (Edit(str(path), 0, 0, newline.join(lines)),)


def _described(
    project: Project, document: Document | None, column: str, text: str, tests: Sequence[str]
) -> dict[str, Any]:
    described: dict[str, Any] = {"name": column}
    if needs_quotes(column, project.target.adapter):
        described["quote"] = True
    if text := text.strip():
        # The description arrives rendered, and dbt will render it again.
        described["description"] = (
            f"{{% raw %}}{text}{{% endraw %}}" if JINJA.search(text) else text
        )
    if tests:
        keys = {item.name for item in document.root.walk()} if document else set()
        older = "tests" in keys and "data_tests" not in keys
        described["tests" if older else "data_tests"] = list(tests)
    return described


def _append(holder: Item, key: str, value: Mapping[str, Any]) -> tuple[Edit, ...]:
    listed = holder.get(key)
    if (listed or holder).shared:
        return ()
    if listed:
        return (layout.add_item(listed, value),)
    return (layout.add_keys(holder, {key: [value]}, last=True),)


def _folder_file(project: Project, read: ReadFile, node: Node) -> Document | None:
    """The file that describes the node's neighbours, unless each has a file of its own."""
    folder = PurePosixPath(node.path).parent
    counts = Counter(
        other.yaml_path
        for other in project.nodes.values()
        if (other.resource_type, yaml_home(other)[0]) == (node.resource_type, project.name)
        and other.yaml_path
        and PurePosixPath(other.yaml_path).parent == folder
        and PurePosixPath(other.yaml_path).stem.strip("_") != other.name
    )
    path = min(counts, key=lambda path: (-counts[path], path), default=str(folder / "schema.yml"))
    return open_document(read, path)
