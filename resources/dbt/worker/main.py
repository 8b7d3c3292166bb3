"""The fork server's loop, and each worker's: one pickled call in, one pickled answer out."""

import contextlib
import gc
import os
import pickle
import select
import signal
import socket
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import NoReturn

from remediation_defs.model.errors import Failure, RemediationError
from resources.dbt.messages import FORK_REQUEST

_CHECK_SECONDS = 0.5  # between looks at whether the parent process is still there


def serve() -> None:
    gc.disable()
    from resources.dbt.worker.tuning import tune

    tune()
    import_module("resources.dbt.worker.service")
    connection, workers = socket.socket(fileno=0), dict[int, int]()
    for number, scratch, streams in _requests(connection, parent=int(sys.argv.pop())):
        if not scratch:
            _kill(workers.pop(number))
            connection.sendall(b".")
            continue
        if number == 1:
            # A lone worker may never need these. Once there are several, they are worth sharing.
            import_module("resources.dbt.worker.parsing")
            import_module("resources.dbt.worker.running")
        gc.freeze()
        server = os.getpid()
        if (pid := os.fork()) == 0:
            connection.detach()
            _work(server, scratch, streams)
        workers[number] = pid
        for stream in streams:
            os.close(stream)


def _requests(connection: socket.socket, parent: int) -> Iterator[tuple[int, str, list[int]]]:
    """Until the process that started us is gone."""
    while os.getppid() == parent:
        if select.select([connection], [], [], _CHECK_SECONDS)[0]:
            data, streams, _, _ = socket.recv_fds(connection, FORK_REQUEST.size, 3)
            if not data:
                return
            if missing := FORK_REQUEST.size - len(data):
                data += connection.recv(missing, socket.MSG_WAITALL)
            number, scratch = FORK_REQUEST.unpack(data)
            yield number, os.fsdecode(scratch.rstrip(b"\0")), streams


def _kill(pid: int) -> None:
    os.kill(pid, signal.SIGKILL)  # It may not have made its own process group yet.
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def _work(server: int, scratch: str, streams: Sequence[int]) -> NoReturn:
    try:
        os.setsid()
        threading.Thread(target=_die_with, args=(server,), daemon=True).start()
        calls, answers, log = streams
        for stream in streams:
            os.set_inheritable(stream, False)
        # The project's own code may print or read, so it gets neither of the pipes.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(scratch)
        os.environ["TMPDIR"] = tempfile.tempdir = scratch
        gc.set_threshold(100_000, 20, 100)
        gc.enable()
        _answer(calls, answers)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _answer(calls_descriptor: int, answers_descriptor: int) -> None:
    from resources.dbt.worker.service import Service

    calls, answers = os.fdopen(calls_descriptor, "rb"), os.fdopen(answers_descriptor, "wb")
    service = Service()
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        try:
            answer = getattr(service, method)(*arguments)
        except RemediationError as error:
            answer = error
        except Exception as error:
            traceback.print_exc()
            answer = Failure("dbt_failed", f"dbt failed: {type(error).__name__}: {error}")
        answers.write(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
        answers.flush()


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_CHECK_SECONDS)
    os.killpg(0, signal.SIGKILL)
