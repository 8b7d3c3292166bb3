"""The last resort: a new model that shows a changed table as it is today.

It serves code that cannot be edited with proof: Python models, snapshots written in YAML, and
macros that make the table's column names into SQL or data.
"""

from collections.abc import Iterator, Mapping

import yaml

from remediation_defs.kinds.schema_change.dbt.edits import Edit, ReadFile
from remediation_defs.kinds.schema_change.dbt.graph import Graph, Member, Unit
from remediation_defs.kinds.schema_change.dbt.paperwork.entries import find_entry
from remediation_defs.kinds.schema_change.dbt.paperwork.scalars import Span, rewrite
from remediation_defs.kinds.schema_change.shift import Shift
from remediation_defs.kinds.schema_change.sql.rewrite import restoring_items
from remediation_defs.model.relation import Relation
from resources.dbt.project import Node

SUFFIX = "__compat"


def through_compatibility_model(
    graph: Graph, member: Member, read: ReadFile, shifts: Mapping[Relation, Shift]
) -> tuple[Edit, ...] | None:
    """None unless each read of a changed table is a plain `ref()` or `source()` in its file."""
    unit, node = member.unit, member.node
    _, *others = texts = unit.code.texts(node)
    elsewhere = {n.relation for text in others for _, n in unit.calls(text) if n.relation}
    if member.installed or any(shift.dropped for shift in shifts.values()):
        return None
    if shifts.keys() & {*graph.mentions("\n".join(texts)), *map(graph.key, elsewhere)}:
        return None
    in_yaml = not node.path.endswith((".sql", ".py"))
    entry = find_entry(unit.project, read, node) if in_yaml else None
    item = entry.main.get("relation") if entry else None
    text = item.text if item else "" if in_yaml else read(node.path) or ""
    spans, edits, covered = [], set[Edit](), set[Relation]()
    for call, target in unit.calls(text):
        if target.relation and (key := graph.key(target.relation)) in shifts:
            covered.add(key)
            name = _name(unit, target)
            quote = '"' if '"' in call[0] else "'"
            spans.append(
                Span(call.start(), call.end(), f"{call[1] or ''}ref({quote}{name}{quote})")
            )
            edits.add(_model(read, name, target, shifts[key], graph.dialect))
    if covered != shifts.keys():
        return None
    edits.update(
        rewrite(item, spans) if item else (Edit(node.path, s.start, s.end, s.text) for s in spans)
    )
    return tuple(sorted(edits))


def added_models(unit: Unit, patched: Mapping[str, Node]) -> Iterator[str]:
    for unique_id in patched.keys() - unit.project.nodes.keys():
        if unique_id.startswith("model."):
            yield unique_id


def _name(unit: Unit, target: Node) -> str:
    version = target.details.get("version")
    parts = (target.details.get("source_name"), target.name, version and f"v{version}")
    name = "_".join(filter(None, parts))
    while f"model.{unit.project.name}.{name}{SUFFIX}" in unit.project.nodes:
        name += "_new"
    return name + SUFFIX


def _model(read: ReadFile, name: str, target: Node, shift: Shift, dialect: str) -> Edit:
    settings = yaml.safe_load(read("dbt_project.yml") or "") or {}
    folder = str((settings.get("model-paths") or ["models"])[0]).strip("/").removeprefix("./")
    if target.resource_type == "source":
        call = f"source('{target.details['source_name']}', '{target.name}')"
    else:
        version = target.details.get("version")
        call = f"ref('{target.name}'{f', v={version!r}' if version else ''})"
    items = ",\n".join(f"    {item}" for item in restoring_items(shift, dialect, cast=True))
    text = (
        "{{ config(materialized='view') }}\n\n"
        f"-- {target.name} with its earlier columns, for readers that still expect them.\n"
        f"select\n{items}\nfrom {{{{ {call} }}}}\n"
    )
    return Edit(f"{folder}/{name}.sql", 0, 0, text)
