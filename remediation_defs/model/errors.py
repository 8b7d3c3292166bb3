"""Errors meant for people: a stable code, the cause and the way out."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import ClassVar


class RemediationError(Exception):
    """Shown as one message, never as a traceback."""

    exit_code: ClassVar[int] = 1

    def __init__(self, code: str, message: str, next_step: str = "") -> None:
        super().__init__(code, message, next_step)
        self.code, self.message, self.next_step = code, message, next_step

    def __str__(self) -> str:
        return f"{self.message} {self.next_step}".strip()


class Failure(RemediationError):
    """Something outside went wrong. The same request may work later."""


class BadInput(RemediationError):
    """The request, the configuration or the project has to change first."""

    exit_code = 2


class Refused(RemediationError):
    """Understood, but not allowed: a stale plan, a wrong digest, an ended migration."""

    exit_code = 3


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest matches, or nothing if none is near."""
    spelled = {candidate.lower(): candidate for candidate in known}
    near = [spelled[match] for match in get_close_matches(name.lower(), spelled, n=3)]
    return f"Did you mean {' or '.join(near)}?" if near else ""
