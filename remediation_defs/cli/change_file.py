"""From the file that a person names to the changes to plan, saying what is passed over."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from remediation_defs.cli.context import open_services, print_result, progress
from remediation_defs.kinds.schema_change.change_file import (
    ensure_nothing_blocks,
    open_change_file,
    shown_path,
)
from remediation_defs.kinds.schema_change.change_files.replicas import application_for, in_warehouse
from remediation_defs.kinds.schema_change.subjects import known_tables
from remediation_defs.model.change import SchemaChange
from resources.dbt.names import split_name
from resources.dbt.reader import open_projects


@contextmanager
def changes_to_plan(
    path: Path, application_name: str, as_json: bool
) -> Iterator[tuple[SchemaChange, dict[str, object]]]:
    """The request, and further keys for the JSON. If it is empty, that has been printed.

    The projects stay loaded inside the block, so that planning does not read them again.
    """
    found, shown = open_change_file(path), shown_path(path)
    if found.is_migration and (found.changes or any(each.table for each in found.blocking)):
        services = open_services()
        application = application_for(
            services.settings.applications, path.absolute(), application_name
        )
        has_bare_name = any(len(split_name(change.relation)) == 1 for change in found.changes)
        if application or has_bare_name or found.restated:
            projects = open_projects(services)
            found = in_warehouse(found, known_tables(services, projects), application)
    for statement in found.passed_over:
        progress(f"Passed over {statement}")
    ensure_nothing_blocks(shown, found)
    more: dict[str, object] = {"passed_over": [asdict(each) for each in found.passed_over]}
    if not found.changes:
        message = f"{shown} breaks nothing, so there is nothing to plan."
        nothing = dict.fromkeys(("migration_id", "state", "plan_digest"))
        result = {**nothing, "consumers": [], "receipts": [], "message": message, **more}
        print_result(as_json, result, message)
    yield found.request, more
