"""Everything outside SQL that has to follow a set of shifts."""

from collections.abc import Collection, Mapping

from remediation_defs.consumers.dbt.code import ReadFile
from remediation_defs.consumers.dbt.properties.columns import documented, follow_columns
from remediation_defs.consumers.dbt.properties.configs import Settings
from remediation_defs.consumers.dbt.properties.constraints import (
    follow_foreign_keys,
    follow_model_constraints,
)
from remediation_defs.consumers.dbt.properties.editor import PendingEdits, PropertyEdits, YamlEditor
from remediation_defs.consumers.dbt.properties.entries import find_entry, yaml_home
from remediation_defs.consumers.dbt.properties.meta import guard_meta
from remediation_defs.consumers.dbt.properties.seeds import follow_seed
from remediation_defs.consumers.dbt.properties.semantics import follow_semantics
from remediation_defs.consumers.dbt.properties.unit_tests import follow_unit_tests
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import Reason
from resources.dbt.project import Project


def edit_properties(
    project: Project, read: ReadFile, diffs: Mapping[str, TableDiff], *, producers: Collection[str]
) -> PropertyEdits:
    """`shifts` has each node whose own columns change; `producers` change by request."""
    own = {name: diff for name, diff in sorted(diffs.items()) if diff and name in project.nodes}
    pending = PendingEdits(project, read, own, producers)
    for unique_id in own:
        _follow_node(pending.editor(project.nodes[unique_id], unique_id))
    follow_foreign_keys(pending)
    follow_unit_tests(pending)
    follow_semantics(pending)
    guard_meta(pending)
    return pending.finish()


def _follow_node(editor: YamlEditor) -> None:
    project, node = editor.pending.project, editor.owner
    entry = find_entry(project, editor.pending.read, node)
    if entry:
        follow_columns(editor, entry)
        follow_model_constraints(editor, entry)
    elif columns := ", ".join(sorted(documented(editor))):
        package, path = yaml_home(node)
        if package == project.name:
            editor.stuck(Reason.NO_SAFE_EDIT, f"The entry for {columns} was not found in {path}.")
        else:
            editor.in_package(package, f"The entry for {columns}")
    settings = Settings(editor, entry)
    settings.follow()
    if node.resource_type == "seed":
        follow_seed(editor, settings)
