"""Semantic models and metrics. Their names are what people query, so only their SQL changes."""

from remediation_defs.consumers.dbt.properties.document import Item
from remediation_defs.consumers.dbt.properties.editor import Draft, Pen
from remediation_defs.consumers.dbt.properties.entries import find_entry
from remediation_defs.repair.edits import Hold
from remediation_defs.repair.reasons import Reason
from resources.dbt.project import Node

_SECTIONS = ("entities", "dimensions", "measures")


def follow_semantics(draft: Draft) -> None:
    for node in draft.project.nodes.values():
        if node.resource_type not in ("semantic_model", "metric"):
            continue
        for subject in sorted(_models_under(draft, node) & draft.shifts.keys()):
            pen = draft.pen(node, subject)
            if not pen.shift.outputs:
                continue
            entry = find_entry(draft.project, draft.read, node)
            if entry and node.resource_type == "metric":
                _follow_metric(pen, entry.main)
            elif entry:
                _follow_model(pen, entry.main)
            elif node.resource_type == "semantic_model":
                _hold_unseen(pen)


def _models_under(draft: Draft, node: Node) -> set[str]:
    found = set()
    for parent in filter(None, map(draft.project.nodes.get, node.parents)):
        semantic = parent.resource_type in ("semantic_model", "metric")
        found |= _models_under(draft, parent) if semantic else {parent.unique_id}
    return found


def _hold_unseen(pen: Pen) -> None:
    elements = [e for section in _SECTIONS for e in pen.owner.details.get(section, ())]
    if not any(pen.names.mentions(str(e.get("expr") or e["name"])) for e in elements):
        return
    if pen.owner.package == pen.draft.project.name:
        pen.stuck(Reason.NO_SAFE_EDIT, "Its entry was not found in its YAML file.")
    else:
        pen.in_package(pen.owner.package, "The semantic model")


def _follow_model(pen: Pen, model: Item) -> None:
    for section in _SECTIONS:
        for element in model.get(section).items:
            name, expression = element.get("name"), element.get("expr")
            column = pen.names.column(name.text)
            if expression.data is not None:
                pen.follow(expression, f"`{name.text}`")
            elif column in pen.shift.renamed:
                pen.put(element, ["expr"], pen.names.sql(pen.shift.renamed[column]))
            elif column in pen.shift.dropped:
                detail = f"`{name.text}` reads {column}, which is dropped."
                pen.hold(Hold(Reason.USED_IN_LOGIC, detail, name.document.path, name.line))


def _follow_metric(pen: Pen, metric: Item) -> None:
    """`{{ Dimension(...) }}` and a derived metric's `expr` hold semantic names, which stay."""
    for path, item in metric.strings():
        if "filter" in path and "meta" not in path:
            pen.follow(item, "Its filter", in_jinja=False)
