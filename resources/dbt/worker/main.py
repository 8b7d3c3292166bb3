"""The worker's loop: one pickled call in, one pickled answer out."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback

from remediation_defs.model.errors import Failure, RemediationError


def serve() -> None:
    threading.Thread(target=_die_with, args=(int(sys.argv.pop()),), daemon=True).start()
    # The project's own code may print or read, so the pipes move out of its way.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    gc.disable()
    from resources.dbt.worker.tuning import tune

    tune()
    from resources.dbt.worker.service import Service

    gc.freeze()
    gc.set_threshold(100_000, 20, 100)
    gc.enable()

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
        time.sleep(0.5)
    os.killpg(0, signal.SIGKILL)
