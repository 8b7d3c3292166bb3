"""Real Redis, the daemon and Celery workers, each process with a state folder of its own."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress

import pytest

from remediation_defs.model.home import Home
from resources.settings_file import save_settings
from tests.support.cli import PROGRAM, environment

PASSWORD = "not-for-logs"
_PATIENCE_SECONDS = 900


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def database_url(cluster):
    """A new database, spelled as a user would: with a password, and no driver."""
    return f"postgresql://builder:{PASSWORD}@:5432/{cluster.create()}?host={cluster.socket}"


class Fleet(ExitStack):
    def __init__(self, folder, settings):
        super().__init__()
        self.folder, self.settings, self.processes = folder, settings, {}

    def home(self, name):
        home = Home(self.folder / name)
        save_settings(home, self.settings)
        return home.root

    def start_redis(self):
        """Its URL."""
        if not shutil.which("redis-server"):
            pytest.skip("needs redis-server")
        port = free_port()
        options = ("--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD)
        self._start("redis", ["redis-server", *options, "--save", ""])
        self.wait_for(lambda: "Ready to accept connections" in self.log("redis"))
        return f"redis://:{PASSWORD}@127.0.0.1:{port}/0"

    def serve(self, name, *arguments):
        self._start(name, [PROGRAM, "serve", *arguments])

    def kill(self, name):
        """With everything that it started, and no chance to tidy up."""
        _kill(self.processes.pop(name))

    def name_of(self, pid):
        return next(n for n, process in self.processes.items() if process.pid == os.getsid(pid))

    def log(self, name):
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def wait_for(self, condition):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (result := condition()):
            ended = [name for name, p in list(self.processes.items()) if p.poll() is not None]
            if ended or time.monotonic() > deadline:
                logs = (f"{name}:\n{self.log(name)[-3000:]}" for name in ended or self.processes)
                raise AssertionError("it never happened\n" + "\n".join(logs))
            time.sleep(0.5)
        return result

    def _start(self, name, command):
        home = self.home(name)
        with (self.folder / f"{name}.log").open("w") as log:
            streams = {"stdout": log, "stderr": subprocess.STDOUT}
            process = subprocess.Popen(
                command, cwd=home, env=environment(home), start_new_session=True, **streams
            )
        self.processes[name] = process
        self.callback(_kill, process)


def _kill(process):
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def variables(**values):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setenv(name, value)
        yield
