"""SQL that BI tools keep under `meta`. Nothing here can run it, so it is never edited."""

import re
from collections.abc import Iterator

from remediation_defs.consumers.dbt.properties.document import Item
from remediation_defs.consumers.dbt.properties.editor import PendingEdits, YamlEditor
from resources.dbt.project import Node

_FIELD = re.compile(r"\$\{(?:(\w+)\.)?(\w+)\}")


def guard_meta(pending: PendingEdits) -> None:
    """A model keeps a name that such SQL uses. If it cannot, the SQL's own model is held."""
    subjects = {key: pending.project.nodes[key] for key, s in pending.diffs.items() if s.outputs}
    models = (node for node in pending.project.nodes.values() if node.resource_type == "model")
    for node in models if subjects else ():
        for item in _sql_strings(pending, node):
            for key, subject in subjects.items():
                editor = pending.editor(node, key)
                for column in _named(editor, subject, item.text):
                    use = f"SQL under `meta` names {column}"
                    if column in editor.diff.dropped:
                        editor.uses_dropped(use, item.location)
                    else:
                        editor.cannot_edit(f"{use}.", item)


def _sql_strings(pending: PendingEdits, node: Node) -> Iterator[Item]:
    """Strings under keys such as `sql` and `sql_on`."""
    metas = [node.config.get("meta"), node.details.get("meta")]
    for column in node.columns.values():
        metas += [column.get("meta"), (column.get("config") or {}).get("meta")]
    if "'sql" not in str(metas):
        return
    entry = pending.entry(node)
    for path, item in entry.main.strings() if entry else ():
        if "meta" in path and str(path[-1]).startswith("sql"):
            yield item


def _named(editor: YamlEditor, subject: Node, sql: str) -> list[str]:
    """`${model.field}` names that model's column. Other names are those of the SQL's own model."""
    own = editor.owner is subject
    fields = [f for model, f in _FIELD.findall(sql) if model == subject.name or (own and not model)]
    found = {editor.names.column(name) for name in fields}
    if own:
        plain = _FIELD.sub("null", sql.replace("${TABLE}.", ""))
        found |= {mention.column for mention in editor.names.mentions(plain)}
    return sorted(found & editor.diff.outputs.keys())
