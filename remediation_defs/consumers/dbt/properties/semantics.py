"""Semantic models and metrics. Their names are what people query, so only their SQL changes."""

from remediation_defs.consumers.dbt.properties.document import Item
from remediation_defs.consumers.dbt.properties.editor import PendingEdits, YamlEditor
from resources.dbt.project import Node

_SECTIONS = ("entities", "dimensions", "measures")


def update_semantics(pending: PendingEdits) -> None:
    for node in pending.project.nodes.values():
        if node.resource_type not in ("semantic_model", "metric"):
            continue
        for subject in sorted(_models_under(pending, node) & pending.diffs.keys()):
            editor = pending.editor(node, subject)
            if not editor.diff.outputs:
                continue
            entry = pending.entry(node)
            if entry and node.resource_type == "metric":
                _update_metric(editor, entry.main)
            elif entry:
                _update_model(editor, entry.main)
            elif node.resource_type == "semantic_model":
                _hold_unseen(editor)


def _models_under(pending: PendingEdits, node: Node) -> set[str]:
    found = set()
    for parent in filter(None, map(pending.project.nodes.get, node.parents)):
        semantic = parent.resource_type in ("semantic_model", "metric")
        found |= _models_under(pending, parent) if semantic else {parent.unique_id}
    return found


def _hold_unseen(editor: YamlEditor) -> None:
    elements = [e for section in _SECTIONS for e in editor.owner.details.get(section, ())]
    if not any(editor.names.mentions(str(e.get("expr") or e["name"])) for e in elements):
        return
    if editor.installed:
        editor.in_package(editor.owner.package, "The semantic model")
    else:
        editor.cannot_edit("Its entry was not found in its YAML file.")


def _update_model(editor: YamlEditor, model: Item) -> None:
    for section in _SECTIONS:
        for element in model.get(section).items:
            name, expression = element.get("name"), element.get("expr")
            column = editor.names.column(name.text)
            if expression.data is not None:
                editor.rename_in_sql(expression, f"`{name.text}`")
            elif column in editor.diff.renamed:
                editor.put(element, ["expr"], editor.names.sql(editor.diff.renamed[column]))
            elif column in editor.diff.dropped:
                editor.uses_dropped(f"`{name.text}` reads {column}", name.location)


def _update_metric(editor: YamlEditor, metric: Item) -> None:
    """`{{ Dimension(...) }}` and a derived metric's `expr` hold semantic names, which stay."""
    for path, item in metric.strings():
        if "filter" in path and "meta" not in path:
            editor.rename_in_sql(item, "Its filter", in_jinja=False)
