"""Runs DataHub's own CLI, kept to loopback."""

import os
import subprocess
import sys
from collections.abc import Mapping

# After each command the CLI asks PyPI and GitHub for newer releases, and no setting stops it.
_LAUNCHER = """
import sys

def stay_local(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise OSError(f"a test may not reach {arguments[0]}")

sys.addaudithook(stay_local)
from datahub.upgrade import upgrade
upgrade.retrieve_version_stats = lambda *_, **__: None
from datahub.entrypoints import main
main()
"""


def datahub(*arguments: object, env: Mapping[str, str], python: str = sys.executable) -> str:
    """The command's standard output. Fails the test unless it exits with 0."""
    done = subprocess.run(
        [python, "-c", _LAUNCHER, *map(str, arguments)],
        env={**os.environ, "DATAHUB_TELEMETRY_ENABLED": "false", **env},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"{done.stdout[-4000:]}\n{done.stderr[-4000:]}"
    return done.stdout
