"""`remediate incident raise`, `plan` and `resolve`."""

from typing import Annotated

import typer

from remediation_defs.cli.context import (
    JsonFlag,
    open_services,
    out,
    print_json,
    print_result,
    progress,
)
from remediation_defs.report.escape import printable

_Urn = Annotated[str, typer.Argument(metavar="URN", help="The incident's, urn:li:incident:ID.")]
_Since = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="When the data went bad: an ISO date or time, UTC without an offset."
    ),
]
_Until = Annotated[
    str | None,
    typer.Option(
        metavar="TIME", help="When it was corrected, or `open`. A date means the end of that day."
    ),
]
_PlanNow = Annotated[
    bool, typer.Option("--plan/--no-plan", help="Plan now, or leave that to the sensor.")
]
group = typer.Typer(no_args_is_help=True, help="Undo what bad data set in motion.")


@group.command("raise")
def raise_(
    subjects: Annotated[
        list[str], typer.Argument(metavar="URN|RELATION...", help="What holds the bad data.")
    ],
    title: Annotated[str, typer.Option(help="What is wrong.")],
    column: Annotated[
        list[str] | None, typer.Option(metavar="C", help="Only this column. Repeatable.")
    ] = None,
    priority: Annotated[str, typer.Option(help="critical, high, medium or low.")] = "high",
    description: Annotated[str, typer.Option(help="More about it.")] = "",
    now: _PlanNow = True,
    as_json: JsonFlag = False,
    since: _Since = None,
    until: _Until = None,
) -> None:
    """Raise an incident in the catalog, and plan its controls."""
    from remediation_defs.kinds.incident.manual import raise_incident

    urn = raise_incident(
        open_services(), subjects, column or [], title, priority, description, since, until
    )
    if now:
        progress(f"Raised {urn}")
        plan(urn, as_json)
    else:
        print_result(as_json, {"incident": urn}, urn)


@group.command()
def window(
    urn: _Urn,
    since: _Since = None,
    until: _Until = None,
    now: _PlanNow = True,
    as_json: JsonFlag = False,
) -> None:
    """Record in the catalog when an incident's data was bad, and plan it again."""
    from remediation_defs.kinds.incident.manual import set_window
    from remediation_defs.kinds.incident.window import shown

    stored = set_window(open_services(), urn.strip(), since, until)
    if now:
        progress(str(stored))
        plan(urn, as_json)
    elif as_json:
        ends = {"since": stored.since, "until": stored.until}
        print_json({"incident": urn} | {k: v if v is None else shown(v) for k, v in ends.items()})
    else:
        out.print(str(stored))


@group.command()
def plan(urn: _Urn, as_json: JsonFlag = False) -> None:
    """Plan the controls for an active incident, whatever its priority. Nothing is sent."""
    from remediation_defs.cli.migrations import plan_request
    from remediation_defs.model.migration import KindName

    plan_request(open_services(), KindName.INCIDENT, {"incident": urn}, as_json)


@group.command()
def resolve(
    urn: _Urn,
    message: Annotated[str, typer.Option(help="Added to the incident's status.")] = "",
    false_alarm: Annotated[
        bool, typer.Option("--false-alarm", help="Withdraw it: nothing should be undone.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Mark an incident resolved. No new control is sent for it from then on."""
    from remediation_defs.kinds.incident.manual import resolve_incident

    changed = resolve_incident(open_services(), urn.strip(), message, withdraw=false_alarm)
    if as_json:
        print_json({"incident": urn, "changed": changed})
    else:
        ended = "is withdrawn" if false_alarm else "is resolved"
        out.print(printable(f"{urn} {ended if changed else 'was not active'}."))
