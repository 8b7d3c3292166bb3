"""`remediate verify`."""

from pathlib import Path
from typing import Annotated

import typer

from remediation_defs.cli.context import JsonFlag, MigrationId, open_services, out, print_json
from remediation_defs.model.errors import BadInput, Refused


def verify(
    migration_id: MigrationId,
    ref: Annotated[str, typer.Option("--ref", metavar="REF", help="A branch, tag or commit.")] = "",
    patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A patch, as `git diff` writes it.")
    ] = None,
    repo: Annotated[str, typer.Option(metavar="NAME", help="One of several repositories.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Compare a fix with the code first planned on: by default, the work tree. Changes nothing.

    Exits 3 while a consumer is held.
    """
    from remediation_defs.kinds.schema_change.fixes import Fix, still_held, verify_fix
    from remediation_defs.report.status import MigrationStatus, status_json
    from remediation_defs.report.terminal import print_verdicts

    if ref and patch:
        raise BadInput("bad_option", "--ref and --patch cannot be combined.", "Give one of them.")
    delivery = verify_fix(open_services(), migration_id, Fix(ref, patch, repo))
    held = still_held(delivery)
    if as_json:
        print_json(status_json(MigrationStatus(delivery.migration, delivery)))
    else:
        print_verdicts(out, delivery, held)
    if held:
        raise typer.Exit(Refused.exit_code)
