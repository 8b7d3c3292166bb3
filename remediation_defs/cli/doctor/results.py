"""The outcome of one check."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from remediation_defs.model.errors import RemediationError
from resources.redaction import without_secrets


class Health(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Result:
    name: str
    status: Health
    detail: str
    fix: str = ""
    code: str = ""


class Caution(RemediationError):
    """Planning works, but something else may not."""


def attempt(name: str, check: Callable[[], str]) -> Result:
    """A check says what it found, or raises. No error stops the checks after it."""
    try:
        return Result(name, Health.OK, check())
    except RemediationError as error:
        status = Health.WARNING if isinstance(error, Caution) else Health.FAILED
        return Result(name, status, without_secrets(error.message), error.next_step, error.code)
    except OSError as error:
        return Result(name, Health.FAILED, str(error), "Mend that and retry.", "system_error")
    except Exception as error:
        detail = without_secrets(f"{type(error).__name__}: {error}")
        return Result(name, Health.FAILED, detail, "Report this as a bug.", "internal_error")


def skipped(name: str, why: str) -> Result:
    return Result(name, Health.SKIPPED, why)
