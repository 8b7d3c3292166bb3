"""`remediate ui`."""

import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from remediation_defs.cli.context import open_services, progress
from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import HOME_VARIABLE

_LOOPBACK = "127.0.0.1"


def register(app: typer.Typer) -> None:
    app.command()(ui)


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="On loopback.")] = 3000,
) -> None:
    """Start Dagster's UI, and the daemon that runs the sensors. Ctrl-C stops both."""
    services = open_services()
    _ensure_free(port)
    import yaml

    from resources.dagster_wiring import LOCATION, open_instance

    open_instance(services).dispose()
    folder = services.home.dagster
    location = {
        "module_name": "remediation_defs.definitions",
        "location_name": LOCATION,
        # Absolute, or a `resources` folder in the current one would shadow ours.
        "working_directory": str(Path(__file__).resolve().parents[3]),
    }
    workspace = folder / "workspace.yaml"
    workspace.write_text(yaml.safe_dump({"load_from": [{"python_module": location}]}))
    progress(f"Starting the UI at http://{_LOOPBACK}:{port}")
    os.environ.update({"DAGSTER_HOME": str(folder), HOME_VARIABLE: str(services.home.root)})
    os.chdir(folder)  # Dagster would load a .env file from the current folder
    address = ["--host", _LOOPBACK, "--port", str(port)]
    dagster = [sys.executable, "-W", "ignore", "-m", "dagster", "dev", "-w", str(workspace)]
    os.execv(sys.executable, [*dagster, *address])


def _ensure_free(port: int) -> None:
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise BadInput(
            "port_unavailable", f"Cannot listen on port {port}: {cause}.", "Pick one with --port."
        ) from error
