"""What every command shares. To fail, a command raises a RemediationError."""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from remediation_defs.model.errors import RemediationError
from remediation_defs.report.escape import printable

if TYPE_CHECKING:
    from resources.services import Services

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
MigrationId = Annotated[str, typer.Argument(metavar="ID", help="From `remediate list`.")]

out = Console(markup=False, highlight=False, emoji=False)
_err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)


def open_services() -> "Services":
    from resources.services import load_services

    return load_services(progress)


def progress(message: str) -> None:
    _err.print(printable(message), style="dim")


def print_json(value: object) -> None:
    sys.stdout.write(json.dumps(value, indent=2) + "\n")


def print_result(as_json: bool, value: object, text: str) -> None:
    """The value with `--json`, and otherwise the text, unwrapped so that it can be copied."""
    if as_json:
        print_json(value)
    else:
        out.print(printable(text), soft_wrap=True)


def print_error(error: RemediationError) -> None:
    _err.print(printable(f"{error.message} [{error.code}]"), style="red")
    if error.next_step:
        _err.print(printable(error.next_step))


def error_json(error: RemediationError) -> dict[str, object]:
    return {"error": {"code": error.code, "message": error.message, "next_step": error.next_step}}
