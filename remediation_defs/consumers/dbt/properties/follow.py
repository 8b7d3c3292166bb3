"""Everything outside SQL that has to follow a set of shifts."""

from collections.abc import Collection, Mapping

from remediation_defs.consumers.dbt.properties.columns import documented, follow_columns
from remediation_defs.consumers.dbt.properties.configs import Settings
from remediation_defs.consumers.dbt.properties.constraints import (
    follow_foreign_keys,
    follow_model_constraints,
)
from remediation_defs.consumers.dbt.properties.editor import Draft, Paperwork, Pen
from remediation_defs.consumers.dbt.properties.entries import find_entry, yaml_home
from remediation_defs.consumers.dbt.properties.meta import guard_meta
from remediation_defs.consumers.dbt.properties.seeds import follow_seed
from remediation_defs.consumers.dbt.properties.semantics import follow_semantics
from remediation_defs.consumers.dbt.properties.unit_tests import follow_unit_tests
from remediation_defs.model.table_diff import Shift
from remediation_defs.repair.edits import ReadFile
from remediation_defs.repair.reasons import Reason
from resources.dbt.project import Project


def paperwork(
    project: Project, read: ReadFile, shifts: Mapping[str, Shift], *, producers: Collection[str]
) -> Paperwork:
    """`shifts` has each node whose own columns change; `producers` change by request."""
    own = {name: shift for name, shift in sorted(shifts.items()) if shift and name in project.nodes}
    draft = Draft(project, read, own, producers)
    for unique_id in own:
        _follow_node(draft.pen(project.nodes[unique_id], unique_id))
    follow_foreign_keys(draft)
    follow_unit_tests(draft)
    follow_semantics(draft)
    guard_meta(draft)
    return draft.finish()


def _follow_node(pen: Pen) -> None:
    project, node = pen.draft.project, pen.owner
    entry = find_entry(project, pen.draft.read, node)
    if entry:
        follow_columns(pen, entry)
        follow_model_constraints(pen, entry)
    elif columns := ", ".join(sorted(documented(pen))):
        package, path = yaml_home(node)
        if package == project.name:
            pen.stuck(Reason.NO_SAFE_EDIT, f"The entry for {columns} was not found in {path}.")
        else:
            pen.in_package(package, f"The entry for {columns}")
    settings = Settings(pen, entry)
    settings.follow()
    if node.resource_type == "seed":
        follow_seed(pen, settings)
