"""Locks across processes and machines that a dead holder does not leave stuck."""

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from remediation_defs.model.errors import Failure
from resources.ledger.database import Database, put
from resources.ledger.tables import leases

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Lease:
    _database: Database
    name: str
    token: str
    seconds: float

    def renew(self) -> None:
        """Extend it, or fail if another run has taken it. Call this before an outside write."""
        mine = leases.update().filter_by(name=self.name, token=self.token)
        with self._database.write() as connection:
            expires = self._database.now(connection) + self.seconds
            if not connection.execute(mine.values(expires=expires)).rowcount:
                raise Failure("lease_lost", f"Another run has taken over {self.name}.", "Retry.")


@dataclass(frozen=True)
class Leases:
    _database: Database

    @contextmanager
    def hold(
        self,
        name: str,
        *,
        wait: float = 900,
        seconds: float = 60,
        waiting: Callable[[str], None] = lambda message: None,
    ) -> Iterator[Lease]:
        """Hold a lease, renewed in the background. It lapses `seconds` after its holder stops."""
        lease = Lease(self._database, name, secrets.token_hex(16), seconds)
        deadline = time.monotonic() + wait
        if not self._take(lease):
            waiting(f"Waiting for another run of {name}")
            while not self._take(lease):
                if time.monotonic() > deadline:
                    raise Failure("busy", f"Another run is working on {name}.", "Retry after it.")
                time.sleep(_POLL_SECONDS)
        done = threading.Event()
        threading.Thread(target=_keep, args=(lease, done), daemon=True).start()
        try:
            yield lease
        finally:
            done.set()
            with self._database.write() as connection:
                connection.execute(leases.delete().filter_by(name=name, token=lease.token))

    def abandoned(self) -> list[str]:
        """The names of leases whose holders died or fell silent without releasing them."""
        with self._database.read() as connection:
            now, rows = self._database.now(connection), connection.execute(leases.select())
            return [row.name for row in rows if not _is_live(row, now)]

    def is_released(self, name: str) -> bool:
        """False while it is held, and once it is abandoned."""
        return self._database.first(leases.select().filter_by(name=name)) is None

    def _take(self, lease: Lease) -> bool:
        with self._database.write() as connection:
            held = connection.execute(leases.select().filter_by(name=lease.name)).first()
            now = self._database.now(connection)
            if held and _is_live(held, now):
                return False
            holder = {"token": lease.token, "host": _host(), "pid": os.getpid()}
            expires = now + lease.seconds
            put(connection, leases, {"name": lease.name}, holder | {"expires": expires})
            return True


def _keep(lease: Lease, done: threading.Event) -> None:
    while not done.wait(lease.seconds / 4):
        with suppress(Failure):  # the holder finds out when it renews before its next write
            lease.renew()


def _is_live(row: sa.Row[Any], now: float) -> bool:
    return bool(row.expires > now and (row.host != _host() or _alive(row.pid)))


def _host() -> str:
    """Where our process IDs mean something. Containers can share a host name."""
    place = [socket.gethostname()]
    with suppress(OSError):
        place.append(Path("/proc/sys/kernel/random/boot_id").read_text().strip())
        place.append(str(Path("/proc/self/ns/pid").readlink()))
    return " ".join(place)


def _alive(pid: int) -> bool:
    if os.name != "posix":
        return True
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
