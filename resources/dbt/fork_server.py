"""The process that imports dbt once, and from which every worker is forked.

Importing dbt takes longer than most of what a worker then does. The server never loads a project,
so each worker still starts clean.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from resources.dbt.messages import FORK_REQUEST

_INHERITED = ("PATH", "HOME", "LANG", "TZ", "LD_LIBRARY_PATH", "PYTHONPATH", "PYTHONHOME")
_SOURCE_ROOT = Path(__file__).resolve().parents[2]
_START = (
    "import sys; sys.path.append(sys.argv.pop()); import resources.dbt.worker.main as m; m.serve()"
)
_STARTING = threading.Lock()
_SERVERS: dict[object, "ForkServer"] = {}


class ForkServer:
    """`resources.dbt.worker.main` is the other end of its socket."""

    def __init__(self, environment: dict[str, str], log: int) -> None:
        self._socket, theirs = socket.socketpair()
        self._lock, self._numbers = threading.RLock(), count()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, str(os.getpid()), str(_SOURCE_ROOT)],
                stdin=theirs.fileno(),
                stdout=log,
                stderr=log,
                cwd="/",
                env=environment,
                start_new_session=True,
            )
        weakref.finalize(self, _stop, self.process, self._socket, os.getpid())

    def start_worker(self, scratch: Path, streams: Sequence[int]) -> int:
        """Returns at once, with a number for `stop_worker`. `streams` are its standard three."""
        with self._lock, contextlib.suppress(OSError):  # The worker's silence reports this.
            number = next(self._numbers)
            socket.send_fds(
                self._socket, [FORK_REQUEST.pack(number, os.fsencode(scratch))], streams
            )
        return number

    def stop_worker(self, number: int) -> None:
        """Kills it with all that it started, and waits, so that it holds no file afterwards."""
        with self._lock, contextlib.suppress(OSError):  # A worker does not outlive its server.
            self._socket.sendall(FORK_REQUEST.pack(number, b""))
            self._socket.recv(1)


def fork_server(log: int) -> ForkServer:
    """The one for this process and environment. If it has to start, it complains to `log`."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    # Jinja that loops over a set must give the same SQL in every run.
    environment |= {"DO_NOT_TRACK": "1", "PYTHONUTF8": "1", "PYTHONHASHSEED": "0"}
    key = (os.getpid(), *sorted(environment.items()))
    with _STARTING:
        if key not in _SERVERS or _SERVERS[key].process.poll() is not None:
            _SERVERS.clear()  # An earlier server ends once its last worker is closed.
            _SERVERS[key] = ForkServer(environment, log)
        return _SERVERS[key]


def _stop(process: "subprocess.Popen[bytes]", connection: socket.socket, owner: int) -> None:
    connection.close()
    if os.getpid() == owner:  # A forked copy of the owner must leave the server running.
        process.kill()
        process.wait()
