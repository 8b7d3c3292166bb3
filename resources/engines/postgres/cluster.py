"""A temporary cluster from this machine's PostgreSQL programs, on a private socket."""

import os
import pwd
import re
import shutil
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.postgres.server import (
    ADMIN,
    Server,
    Unavailable,
    last_line,
    options,
    wait_until_ready,
)

_INSTALLS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql@*/bin",
    "usr/local/opt/postgresql@*/bin",
)
# Stops the server when our end of its standard input closes, as it does even if we are killed.
_WATCHDOG = """
exec 3<&0
"$@" &
server=$!
(read -r _ <&3; kill -QUIT $server) &
watcher=$!
wait $server
kill $watcher 2>/dev/null
"""


def start_cluster(folder: Path, major: int, settings: SandboxSettings) -> Server:
    programs, data, log = _programs(major, settings), folder / "data", folder / "server.log"
    process = _process_options(folder)
    initdb = [str(programs / "initdb"), "-D", str(data), "-U", ADMIN, "-A", "trust", "-E", "UTF8"]
    try:
        subprocess.run(
            [*initdb, "--no-sync", "--locale=C"], capture_output=True, check=True, **process
        )
    except subprocess.CalledProcessError as error:
        words = last_line(error.stderr.decode(errors="replace"))
        raise Unavailable(f"initdb failed ({words})") from error
    except OSError as error:
        raise Unavailable(f"{programs / 'initdb'} cannot be run ({error.strerror})") from error
    tuning = options(f"unix_socket_directories={folder}", "listen_addresses=")
    with ExitStack() as stack:
        server = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "sh", programs / "postgres", "-D", data, *tuning],
            stdin=subprocess.PIPE,
            stdout=stack.enter_context(log.open("wb")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **process,
        )
        stack.enter_context(server)  # leaving closes its input, then waits
        assert server.stdin
        timer = threading.Timer(settings.lifetime_seconds, server.stdin.close)
        timer.daemon = True
        timer.start()
        stack.callback(timer.cancel)

        def last_words() -> str:
            return "" if server.poll() is None else log.read_text(errors="replace") or "no log"

        wait_until_ready(folder, "true", last_words)
        return Server(
            folder, "a temporary local cluster on a private socket", stack.pop_all().close
        )


def _programs(major: int, settings: SandboxSettings) -> Path:
    """The source's major version if it is installed, else the one on the PATH, else the newest."""
    if settings.programs:
        return Path(settings.programs).expanduser()
    installed = {
        int(re.findall(r"\d+", folder.parent.name)[0]): folder
        for pattern in _INSTALLS
        for folder in Path("/").glob(pattern)
        if (folder / "initdb").exists() and re.search(r"\d", folder.parent.name)
    }
    if major in installed:
        return installed[major]
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    if installed:
        return installed[max(installed)]
    raise Unavailable("PostgreSQL's server programs are not installed")


def _process_options(folder: Path) -> dict[str, Any]:
    """The server gets none of our environment, and refuses to run as root."""
    given: dict[str, Any] = {"cwd": folder, "env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if os.getuid() != 0:
        return given
    for name in ("postgres", "nobody"):
        try:
            account = pwd.getpwnam(name)
        except KeyError:
            continue
        os.chown(folder, account.pw_uid, account.pw_gid)
        return given | {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    raise Unavailable("PostgreSQL refuses to run as root, and there is no postgres or nobody user")
