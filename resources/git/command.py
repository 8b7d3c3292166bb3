"""Running git with hooks and prompts off."""

import os
import re
import subprocess
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from remediation_defs.model.errors import BadInput, Failure

_TIMEOUT_SECONDS = 600
_LOCK_SECONDS = 60  # a live git holds a lock for a moment
_OPTIONS = ("-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
# Set when we are started from a git hook; they would point git at another repository.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")

OLDEST_GIT = (2, 31)  # the first that takes settings from the environment


class GitError(Failure):
    """git exited with an error."""


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    allowed: int = 0,
) -> bytes:
    """Run git in a folder and return its output. `allowed` is an exit code that is no error."""
    environment = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    # Without optional locks, `git status` does not rewrite the user's index.
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}
    # An editor's terminal sets a helper that asks in a window. Empty, it outranks core.askPass too.
    environment |= {"GIT_ASKPASS": "", "GCM_INTERACTIVE": "never"}
    environment.setdefault("GIT_SSH_COMMAND", "ssh -o BatchMode=yes")
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *_OPTIONS, *arguments],
            input=stdin,
            env=environment | dict(env or {}),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except FileNotFoundError as error:
        raise BadInput("git_missing", "git is not installed.", "Install git.") from error
    except subprocess.TimeoutExpired as error:
        raise GitError("git_timeout", f"git {arguments[0]} did not finish.", "Retry.") from error
    if done.returncode not in (0, allowed):
        cause = done.stderr.decode(errors="replace").strip()
        raise GitError("git_failed", f"git {arguments[0]} failed: {cause}")
    return done.stdout


def git_version() -> tuple[int, ...]:
    """The first two numbers, as in `git version 2.39.5 (Apple Git-154)`."""
    said = git(Path("/"), "version").decode(errors="replace")
    return tuple(map(int, re.findall(r"\d+", said)[:2]))


def ensure_git(least: tuple[int, int], purpose: str) -> None:
    if (found := git_version()) < least:
        needed, present = (".".join(map(str, version)) for version in (least, found))
        message = f"It takes git {needed} to {purpose}, and this is git {present}."
        raise BadInput("git_too_old", message, "Install a newer git.")


def setting_variables(key: str, value: str) -> dict[str, str]:
    """Variables that give git one more setting, which then is in no argument or file."""
    ensure_git(OLDEST_GIT, "pass it a token or a signing key")
    index = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(index + 1),
        f"GIT_CONFIG_KEY_{index}": key,
        f"GIT_CONFIG_VALUE_{index}": value,
    }


def clear_dead_locks(folder: Path) -> None:
    """In a bare repository of ours. A git that was killed leaves files that stop later ones."""
    for lock in (*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")):
        with suppress(FileNotFoundError):
            if time.time() - lock.stat().st_mtime > _LOCK_SECONDS:
                lock.unlink()
