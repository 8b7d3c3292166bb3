"""Runs work in a forked process, to which something really happens at a chosen boundary.

A boundary is the moment after a state change, an approval, an intent or a catalog write has been
stored, or the moment between an outside write and the storing of its receipt.
"""

import os
import resource
import signal
import time
import traceback
import weakref
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from remediation_defs.model.errors import RemediationError
from resources.catalog.embedded.store import EmbeddedCatalog
from resources.ledger.migrations import Migrations
from resources.ledger.outbox import Outbox
from resources.ledger.plans import Approvals

KILLED, INTERRUPTED, FAILED, REFUSED, BUG = -signal.SIGKILL, 130, 1, 3, 70

_engines = weakref.WeakSet()
sa.event.listen(sa.Engine, "engine_connect", lambda connection: _engines.add(connection.engine))


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def press_ctrl_c():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.raise_signal(signal.SIGINT)


def fill_disk():
    """From here on, neither this process nor git can write a byte to any file."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))


def close_databases():
    """SQLite's connections must not cross a fork."""
    for engine in list(_engines):
        engine.dispose()


def start(work, at_boundary=lambda name: None) -> int:
    """The child's ID. It exits with the code that `remediate` would, or with BUG."""
    close_databases()
    if child := os.fork():
        return child
    code = BUG
    try:
        _watch(at_boundary)
        work()
        code = 0
    except KeyboardInterrupt:
        code = INTERRUPTED
    except RemediationError as error:
        code = error.exit_code
        with suppress(OSError):
            os.write(2, f"{error}\n".encode())
    except BaseException:
        os.write(2, traceback.format_exc().encode())
    finally:
        os._exit(code)


def finish(child: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def relay(work, mishap, outcome: int, folder: Path) -> list[str]:
    """Run the work again and again, each time until the first boundary that it has not met yet.

    Gives the boundaries, once a run has come to its end.
    """
    met, diary = [], folder / "boundary"

    def strike(name):
        if name not in met and not diary.exists():
            diary.write_text(name)
            mishap()

    while True:
        code = finish(start(work, strike))
        if not diary.exists():
            assert code == 0, f"it did not resume after {met[-1:]}"
            return met
        met.append(diary.read_text())
        diary.unlink()
        assert code == outcome, met[-1]


def wait_for(file: Path) -> None:
    deadline = time.monotonic() + 300
    while not file.exists():
        assert time.monotonic() < deadline, f"{file.name} never came"
        time.sleep(0.01)


def _watch(at_boundary):
    def after(owner, method, name):
        real = getattr(owner, method)

        def watched(self, *arguments, **options):
            result = real(self, *arguments, **options)
            at_boundary(name(*arguments))
            return result

        setattr(owner, method, watched)

    def written(self, key, effect, receipt, **options):
        at_boundary(f"written {effect.kind} {effect.target}")
        store(self, key, effect, receipt, **options)

    store, Outbox.finish = Outbox.finish, written
    after(Outbox, "begin", lambda _, due: "intent " + min(f"{e.kind} {e.target}" for e, _ in due))
    after(Approvals, "add", lambda *_: "approval")
    after(Migrations, "transition", lambda _, state, *__: f"state {state}")
    after(EmbeddedCatalog, "emit", lambda sent: f"catalog {sorted({p.aspect for p in sent})}")
