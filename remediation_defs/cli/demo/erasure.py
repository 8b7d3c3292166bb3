"""A customer asks to be forgotten: a plan, a script that an operator runs, and a search."""

import io
import os
import subprocess
import sys
from contextlib import redirect_stdout

import duckdb

from dbt_estate.setup import WAREHOUSE
from remediation_defs.cli.context import out
from remediation_defs.cli.demo.stage import Stage
from remediation_defs.cli.main import build_app
from remediation_defs.delivery.record import load_delivery
from remediation_defs.model.errors import Failure, Refused
from remediation_defs.report.standing import undecided
from resources.scratch import Scratch

_SUBJECT = b"customer07@example.com\n"


def tell(stage: Stage) -> None:
    stage.scene(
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
    stage.scene(
        "The script is released",
        "The owners have dealt with what lies outside the warehouse. Until an operator runs the "
        "script, the search still finds the subject.",
    )
    digest = migration.plan_digest or ""
    stage.run("approve", migration.id, "--digest", digest, "--as", "privacy-lead", *answers)
    stage.run("settle", migration.id, "--check", expect=Refused.exit_code)
    stage.scene("The operator's turn", "The demo plays the operator, on its own warehouse.")
    _operate(stage, migration.id)
    stage.run("settle", migration.id, "--check")


def _operate(stage: Stage, migration_id: str) -> None:
    out.print(f"\n$ remediate script {migration_id} --bind  (into DuckDB)", style="bold cyan")
    bound = io.BytesIO()
    with redirect_stdout(pipe := io.TextIOWrapper(bound)):
        build_app()(["script", migration_id, "--bind"], standalone_mode=False)
    with pipe, duckdb.connect(stage.estate / WAREHOUSE) as connection:
        connection.execute(bound.getvalue().decode())
    out.print("$ dbt run", style="bold cyan")
    environment = {name: v for name, v in os.environ.items() if not name.startswith("DBT_")}
    for repository in stage.services.settings.repositories:
        for project in repository.dbt:
            with Scratch(stage.services.home, "operator") as folder:
                options = ["--profiles-dir", ".", "--target-path", folder, "--log-path", folder]
                done = subprocess.run(
                    [sys.executable, "-P", "-m", "dbt.cli.main", "run", *map(str, options)],
                    cwd=f"{repository.location}/{project.path}",
                    env=environment | {"DO_NOT_TRACK": "1"},
                    capture_output=True,
                    check=False,
                )
            if done.returncode:
                raise Failure("demo_failed", f"`dbt run` failed in {repository.name}.")
