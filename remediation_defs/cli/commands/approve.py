"""`remediate approve`."""

from typing import Annotated

import typer

from remediation_defs.cli.context import JsonFlag, MigrationId, open_services
from remediation_defs.model.errors import BadInput


def register(app: typer.Typer) -> None:
    app.command()(approve)


def approve(
    migration_id: MigrationId,
    digest: Annotated[str, typer.Option(metavar="D", help="The digest of the plan you read.")],
    approver: Annotated[str, typer.Option("--as", metavar="NAME", help="Who approves.")],
    decide: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONSUMER=DECISION",
            help="Answer a held consumer: apply, not_affected or handled. Repeatable.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Approve one plan, and perform its effects.

    Approving it again adds decisions and retries what failed. Nothing is written twice.
    """
    services, decisions = open_services(), _decisions(decide or [])
    from remediation_defs.cli.migrations import deliver
    from resources.dagster_wiring import approval_config

    deliver(services, "apply", migration_id, approval_config(approver, digest, decisions), as_json)


def _decisions(pairs: list[str]) -> dict[str, str]:
    decisions: dict[str, str] = {}
    for pair in pairs:
        consumer, _, decision = map(str.strip, pair.rpartition("="))
        if not consumer:
            hint = "Write it like --decide orders=handled."
            raise BadInput("bad_decision", f"{pair!r} is not CONSUMER=DECISION.", hint)
        if decisions.setdefault(consumer, decision) != decision:
            raise BadInput("bad_decision", f"{consumer} is decided twice.", "Keep one.")
    return decisions
