"""`remediate serve worker`, `daemon` and `webserver`."""

from typing import TYPE_CHECKING, Annotated

import typer

from remediation_defs.cli.context import open_services
from remediation_defs.model.errors import BadInput

if TYPE_CHECKING:
    from resources.services import Services


def register(app: typer.Typer) -> None:
    serve = typer.Typer(
        no_args_is_help=True, rich_markup_mode=None, help="Run one process of a deployment."
    )
    for command in (worker, daemon, webserver):
        serve.command()(command)
    app.add_typer(serve, name="serve")


def worker(
    concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Runs at a time.")] = 1,
) -> None:
    """Take runs from the broker. SIGTERM lets the current ones finish."""
    services = open_services()
    if not services.settings.deployment.on_workers:
        message = "Runs happen on this machine, so a worker would get none."
        raise BadInput("no_workers", message, "Set deployment.mode to celery in remediation.yml.")
    broker = _checked_broker(services)
    from remediation_defs.cli.processes import become_worker

    become_worker(services, broker, concurrency)


def daemon() -> None:
    """Run the sensors and the run queue. A deployment has exactly one."""
    services = open_services()
    _checked_broker(services)
    from remediation_defs.cli.processes import become_dagster

    become_dagster(services, "dagster._daemon", "run")


def webserver(
    host: Annotated[str, typer.Option(help="The UI has no login of its own.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N")] = 3000,
) -> None:
    """Serve Dagster's UI, without the daemon."""
    services = open_services()
    _checked_broker(services)
    from remediation_defs.cli.processes import become_dagster

    become_dagster(services, "dagster_webserver", "--host", host, "--port", str(port))


def _checked_broker(services: "Services") -> str:
    """Empty on a single machine."""
    if not services.settings.deployment.on_workers:
        return ""
    from resources.deployment import broker_url, ensure_deployable

    ensure_deployable(services.settings)
    broker = broker_url()
    from remediation_defs.cli.processes import ensure_broker_answers

    ensure_broker_answers(broker)
    return broker
