"""Starting, calling and stopping the process that runs dbt."""

import contextlib
import os
import pickle
import select
import signal
import subprocess
import sys
import weakref
from pathlib import Path
from typing import Any

from remediation_defs.model.errors import Failure, RemediationError

_INHERITED = ("PATH", "HOME", "LANG", "TZ", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")
_SOURCE_ROOT = Path(__file__).resolve().parents[2]
_START = (
    "import sys; sys.path.append(sys.argv.pop()); import resources.dbt.worker.main as m; m.serve()"
)


class Worker:
    """Starts at once and imports dbt while the caller goes on."""

    def __init__(self, scratch: Path, timeout_seconds: int) -> None:
        self._timeout = timeout_seconds
        self._log = scratch / "worker.log"
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= {"TMPDIR": str(scratch), "DO_NOT_TRACK": "1", "PYTHONUTF8": "1"}
        # Jinja that loops over a set must give the same SQL in every run.
        environment["PYTHONHASHSEED"] = "0"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(os.getpid()), str(_SOURCE_ROOT)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=scratch,
                env=environment,
                start_new_session=True,
            )
        self._stop = weakref.finalize(self, _kill, self._process)

    @property
    def alive(self) -> bool:
        return self._stop.alive

    def call(self, doing: str, method: str, *arguments: object) -> Any:
        """The answer of a method of the worker's `Service`. `doing` is for error messages."""
        self.send(method, *arguments)
        return self.receive(doing)

    def send(self, method: str, *arguments: object) -> None:
        """Start a call. Its answer is for `receive`."""
        assert self._process.stdin
        message = pickle.dumps((method, arguments), pickle.HIGHEST_PROTOCOL)
        with contextlib.suppress(BrokenPipeError):  # `receive` reports a dead worker
            self._process.stdin.write(message)
            self._process.stdin.flush()

    def receive(self, doing: str) -> Any:
        try:
            answer = self._read(doing)
        except BaseException:
            self.close()  # a late answer must not be taken for the next call's
            raise
        if isinstance(answer, RemediationError):
            raise answer
        return answer

    def close(self) -> None:
        self._stop()

    def _read(self, doing: str) -> Any:
        assert self._process.stdout
        waiting = select.poll()
        waiting.register(self._process.stdout, select.POLLIN)
        if not waiting.poll(self._timeout * 1000):
            raise Failure(
                "dbt_timeout",
                f"dbt was stopped after {self._timeout} seconds of {doing}.",
                "Look for a query or hook that hangs, or raise `sandbox.timeout_seconds`.",
            )
        try:
            return pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            last = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise Failure(
                "dbt_crashed",
                f"dbt ended unexpectedly while {doing}. {last}".strip(),
                "Check that the machine has enough memory, then retry.",
            ) from None


def _kill(process: "subprocess.Popen[bytes]") -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for stream in filter(None, (process.stdin, process.stdout)):
        with contextlib.suppress(OSError):
            stream.close()
