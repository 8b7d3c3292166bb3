"""`remediate settle`."""

from typing import Annotated

import typer

from remediation_defs.cli.context import JsonFlag, MigrationId, open_services
from remediation_defs.model.errors import Refused


def settle(
    migration_id: MigrationId,
    check: Annotated[bool, typer.Option("--check", help="Exit 3 while the gate is shut.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check whether an approved migration is finished, and commit it if so."""
    from remediation_defs.cli.migrations import deliver

    gate = deliver(open_services(), "settle", migration_id, {}, as_json).gate
    if check and not (gate and gate.open):
        raise typer.Exit(Refused.exit_code)
