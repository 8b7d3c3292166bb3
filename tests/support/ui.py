"""Runs `remediate ui`, the real webserver and daemon, for a test."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from tests.support.cli import PROGRAM, environment

_PATIENCE_SECONDS = 600


@dataclass(frozen=True)
class Ui:
    url: str
    process: subprocess.Popen
    log: Path

    def graphql(self, query: str, **variables: object) -> Any:
        body = {"query": query, "variables": variables}
        answer = httpx.post(f"{self.url}/graphql", json=body, timeout=120, trust_env=False).json()
        assert "errors" not in answer, answer
        return answer["data"]

    def wait_for(self, condition: Callable[[], Any]) -> Any:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if result := condition():
                    return result
            time.sleep(0.5)
        raise AssertionError(f"it never happened; the log ends:\n{self.log.read_text()[-5000:]}")


@contextmanager
def running_ui(home: Path, env: Mapping[str, str] | None = None) -> Iterator[Ui]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    log = home.with_name(f"{home.name}-ui.log")
    with log.open("w") as output:
        process = subprocess.Popen(
            [PROGRAM, "ui", "--port", str(port)],
            env=environment(home, env),
            stdout=output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        ui = Ui(f"http://127.0.0.1:{port}", process, log)
        query = "{ repositoriesOrError { ... on RepositoryConnection { nodes { name } } } }"
        ui.wait_for(lambda: ui.graphql(query)["repositoriesOrError"].get("nodes"))
        yield ui
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
