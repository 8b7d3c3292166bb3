"""`remediate serve worker`, `daemon` and `webserver`."""

from typing import Annotated

import typer

from remediation_defs.cli.context import open_services
from remediation_defs.model.errors import BadInput

group = typer.Typer(no_args_is_help=True, help="Run one process of a deployment.")


@group.command()
def worker(
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Runs at a time.")] = 1,
) -> None:
    """Take runs from the broker. SIGTERM lets the current ones finish."""
    from remediation_defs.cli.processes import become_worker
    from resources.deployment import checked_broker

    services = open_services()
    if not services.settings.deployment.on_workers:
        message = "Runs happen on this machine, so a worker would get none."
        raise BadInput("no_workers", message, "Set deployment.mode to celery in remediation.yml.")
    become_worker(services, checked_broker(services.settings), concurrency)


@group.command()
def daemon() -> None:
    """Run the sensors and the run queue. A deployment has exactly one."""
    _serve("dagster._daemon", "run")


@group.command()
def webserver(
    host: Annotated[str, typer.Option(help="The UI has no login of its own.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N")] = 3000,
) -> None:
    """Serve Dagster's UI, without the daemon."""
    _serve("dagster_webserver", "--host", host, "--port", str(port))


def _serve(*command: str) -> None:
    from remediation_defs.cli.processes import become_dagster
    from resources.deployment import checked_broker

    services = open_services()
    if services.settings.deployment.on_workers:
        checked_broker(services.settings)
    become_dagster(services, *command)
