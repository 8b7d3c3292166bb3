"""`remediate ui`."""

import os
import socket
from typing import Annotated

import typer

from remediation_defs.cli.context import open_services, progress
from remediation_defs.model.errors import BadInput

_LOOPBACK = "127.0.0.1"


def ui(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N", help="On loopback.")] = 3000,
) -> None:
    """Start Dagster's UI, and the daemon that runs the sensors. Ctrl-C stops both."""
    services = open_services()
    _ensure_free(port)
    from remediation_defs.cli.processes import become_dagster

    progress(f"Starting the UI at http://{_LOOPBACK}:{port}")
    become_dagster(services, "dagster", "dev", "--host", _LOOPBACK, "--port", str(port))


def _ensure_free(port: int) -> None:
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise BadInput(
            "port_unavailable", f"Cannot listen on port {port}: {cause}.", "Pick one with --port."
        ) from error
