"""`remediate impact`."""

from typing import Annotated

import typer

from remediation_defs.cli.context import JsonFlag, open_services, out, print_json


def impact(
    target: Annotated[
        str,
        typer.Argument(metavar="URN|RELATION", help="A URN, schema.table or a dbt name."),
    ],
    column: Annotated[str, typer.Option(help="Also trace this column.")] = "",
    as_json: JsonFlag = False,
) -> None:
    """Show everything downstream of a table, or of any entity in the catalog."""
    from remediation_defs.impact.display import answer_json, print_answer
    from remediation_defs.impact.query import ask

    answer = ask(open_services(), target, column)
    if as_json:
        print_json(answer_json(answer))
    else:
        print_answer(out, answer)
