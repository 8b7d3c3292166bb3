"""A customer asks to be forgotten: a plan, a script that an operator runs, and a search."""

import io
import sys
from contextlib import redirect_stdout

from dbt_estate import setup
from remediation_defs.cli.context import out
from remediation_defs.cli.demo.stage import Stage
from remediation_defs.cli.main import build_app
from remediation_defs.delivery.record import load_delivery
from remediation_defs.model.errors import Refused
from remediation_defs.report.status import undecided

_SUBJECT = b"customer07@example.com\n"


def tell(stage: Stage) -> None:
    stage.section(
        "A customer asks to be forgotten",
        "The address comes in on standard input, and is shown only as a mask. Planning follows it "
        "to orders, history and a log that no lineage leads to, then rehearses the script.",
    )
    typed, sys.stdin = sys.stdin, io.TextIOWrapper(io.BytesIO(_SUBJECT))
    try:
        stage.run("forget", "--anchor", "raw.customers.email")
    finally:
        sys.stdin = typed
    migration = stage.newest()
    delivery = load_delivery(stage.services, migration)
    held = undecided(delivery) if delivery else []
    answers = [word for each in held for word in ("--decide", f"{each.consumer.id}=handled")]
    stage.section(
        "The script is released",
        "The owners have dealt with what lies outside the warehouse. Until an operator runs the "
        "script, the search still finds the subject.",
    )
    digest = migration.plan_digest or ""
    stage.run("approve", migration.id, "--digest", digest, "--as", "privacy-lead", *answers)
    stage.run("settle", migration.id, "--check", expect=Refused.exit_code)
    stage.section("The operator's turn", "The demo plays the operator, on its own warehouse.")
    _operate(stage, migration.id)
    stage.run("settle", migration.id, "--check")


def _operate(stage: Stage, migration_id: str) -> None:
    out.print(f"\n$ remediate script {migration_id} --bind  (into DuckDB)", style="bold cyan")
    bound = io.BytesIO()
    with redirect_stdout(pipe := io.TextIOWrapper(bound)):
        build_app()(["script", migration_id, "--bind"], standalone_mode=False)
    with pipe:
        setup.alter(stage.estate, [bound.getvalue().decode()])
    out.print("$ dbt run", style="bold cyan")
    setup.rebuild(stage.services.settings.repositories)
