"""`remediate forget`."""

import codecs
import getpass
import sys
from typing import Annotated

import typer

from remediation_defs.cli.context import JsonFlag, open_services, print_result, progress
from remediation_defs.model.errors import BadInput
from remediation_defs.model.migration import State

_MOST_BYTES = 1_000_000
# Stray words are taken so that the usage error does not repeat them.
OPTIONS = {"context_settings": {"allow_extra_args": True}}


def forget(
    context: typer.Context,
    anchor: Annotated[
        str,
        typer.Option(metavar="RELATION.COLUMN", help="Holds the subject. Default: erasure.anchor."),
    ] = "",
    as_json: JsonFlag = False,
) -> None:
    """Plan an erasure. Subjects come from standard input, one a line, or from a hidden prompt."""
    if context.args:
        raise BadInput(
            "subject_in_arguments",
            "The subject is never an argument: other users and your shell's history see those.",
            "Type it at the prompt, or pipe it in.",
        )
    from remediation_defs.cli.migrations import plan_again, print_outcome
    from remediation_defs.delivery.record import load_status
    from remediation_defs.kinds.erasure.intake import Intake

    services = open_services()
    received = Intake(services, anchor).receive(_read_subject())
    subjects = [
        {"line": a.line, "status": a.status, "migration_id": a.migration and a.migration.id}
        for a in received.answers
    ]
    more = {"subjects": subjects, "message": received.message}
    if not (migration := received.migration):
        nothing = dict.fromkeys(["migration_id", "state", "plan_digest"])
        print_result(as_json, nothing | {"consumers": [], "receipts": []} | more, received.message)
        return
    if received.message:
        progress(received.message)
    if migration.state in (State.DETECTED, State.PREPARING):
        plan_again(services, migration.id, as_json, more)
    else:
        status = load_status(services, migration.id)
        print_outcome(status, as_json, None, plan=not migration.state.ended, more=more)


def _read_subject() -> str:
    try:
        if sys.stdin.isatty():
            return getpass.getpass("Subject (hidden): ")
        data = sys.stdin.buffer.read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:  # cutting it could leave the start of someone else's address
            hint = "Split it into several requests."
            raise BadInput("too_many_subjects", "Standard input is longer than 1 MB.", hint)
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        return data.decode("utf-16" if wide else "utf-8-sig")
    except EOFError:
        return ""
    except UnicodeDecodeError:
        raise BadInput("bad_subject", "The subject is not UTF-8 text.") from None
