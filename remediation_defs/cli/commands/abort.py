"""`remediate abort`."""

import os
from typing import Annotated

import typer

from remediation_defs.cli.context import JsonFlag, MigrationId, open_services


def abort(
    migration_id: MigrationId,
    by: Annotated[
        str, typer.Option("--as", metavar="NAME", help="Who aborts it; by default your login.")
    ] = "",
    reason: Annotated[str, typer.Option(help="Why. It is kept in the history.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """End a migration and remove its review branches. What was merged is not rolled back."""
    from remediation_defs.cli.migrations import deliver

    config = {"by": by or os.environ.get("USER", "unknown"), "reason": reason}
    deliver(
        open_services(), "abort", migration_id, {"ops": {"withdraw": {"config": config}}}, as_json
    )
