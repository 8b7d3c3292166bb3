"""Updates everything outside SQL that names a changed column or table."""

from collections.abc import Collection, Mapping

from remediation_defs.consumers.dbt.code import ReadFile
from remediation_defs.consumers.dbt.properties.columns import documented, update_columns
from remediation_defs.consumers.dbt.properties.configs import Settings
from remediation_defs.consumers.dbt.properties.constraints import (
    update_foreign_keys,
    update_model_constraints,
)
from remediation_defs.consumers.dbt.properties.editor import PendingEdits, PropertyEdits, YamlEditor
from remediation_defs.consumers.dbt.properties.entries import yaml_home
from remediation_defs.consumers.dbt.properties.meta import guard_meta
from remediation_defs.consumers.dbt.properties.seeds import update_seed
from remediation_defs.consumers.dbt.properties.semantics import update_semantics
from remediation_defs.consumers.dbt.properties.unit_tests import update_unit_tests
from remediation_defs.model.table_diff import TableDiff
from resources.dbt.project import Project


def edit_properties(
    project: Project, read: ReadFile, diffs: Mapping[str, TableDiff], *, producers: Collection[str]
) -> PropertyEdits:
    """`diffs` has each node whose own columns change; `producers` change by request."""
    own = {name: diff for name, diff in sorted(diffs.items()) if diff and name in project.nodes}
    pending = PendingEdits(project, read, own, producers)
    for unique_id in own:
        _update_node(pending.editor(project.nodes[unique_id], unique_id))
    update_foreign_keys(pending)
    update_unit_tests(pending)
    update_semantics(pending)
    guard_meta(pending)
    return pending.finish()


def _update_node(editor: YamlEditor) -> None:
    node = editor.owner
    entry = editor.pending.entry(node)
    if entry:
        update_columns(editor, entry)
        update_model_constraints(editor, entry)
    elif columns := ", ".join(sorted(documented(editor))):
        package, path = yaml_home(node)
        if package == editor.pending.project.name:
            editor.cannot_edit(f"The entry for {columns} was not found in {path}.")
        else:
            editor.in_package(package, f"The entry for {columns}")
    settings = Settings(editor, entry)
    settings.update()
    if node.resource_type == "seed":
        update_seed(editor, settings)
