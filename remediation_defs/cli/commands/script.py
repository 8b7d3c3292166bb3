"""`remediate script`."""

import sys
from contextlib import closing
from typing import Annotated

import typer

from remediation_defs.cli.context import MigrationId, open_services
from remediation_defs.model.errors import BadInput, Refused
from remediation_defs.model.migration import KindName
from remediation_defs.report.escape import printable


def script(
    migration_id: MigrationId,
    bind: Annotated[
        bool, typer.Option("--bind", help="With the subject bound, for psql or duckdb to read.")
    ] = False,
    database: Annotated[
        str, typer.Option(metavar="NAME", help="With --bind: only this database's part.")
    ] = "",
) -> None:
    """Print an erasure's script. It is never run on the warehouse for you."""
    from remediation_defs.delivery.authorisation import authorise
    from remediation_defs.kinds.erasure.evidence import script_of
    from remediation_defs.kinds.erasure.kind import create

    services = open_services()
    migration = services.ledger.migrations.get(migration_id)
    if migration.request.kind is not KindName.ERASURE:
        hint = f"`remediate show {migration_id}` has its SQL."
        raise BadInput("not_an_erasure", f"{migration_id} is not an erasure.", hint)
    if not bind:
        if not (plan := services.ledger.plans.current(migration)):
            raise Refused("no_plan", f"{migration_id} has no plan yet.", "Plan it again.")
        sys.stdout.write(printable(script_of(plan).text(migration_id)))
        return
    if sys.stdout.isatty():
        message = "The bound script holds the subject's identifiers, so it is not shown."
        raise Refused("bound_to_terminal", message, "Pipe it to psql or duckdb.")
    with (
        closing(create(services)) as kind,
        authorise(services, kind, migration_id, None) as authorisation,
    ):
        text = kind.bound_script(authorisation.delivery, database)
        services.ledger.events.add(migration_id, "note", text="The script was bound.")
    sys.stdout.buffer.write(text.encode())
