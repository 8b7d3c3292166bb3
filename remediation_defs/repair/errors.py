"""An error met in one consumer's code holds that consumer, and the plan goes on."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from remediation_defs.model.errors import RemediationError
from remediation_defs.repair.reasons import Hold, Reason
from resources.engines.interface import SqlError, TimeLimit


@contextmanager
def held_on_error(record: Callable[[Hold], object]) -> Iterator[None]:
    """Gives `record` a hold in place of the error, unless the error is no one consumer's."""
    try:
        yield
    except Exception as error:
        if _ends_the_plan(error):
            raise
        logging.getLogger(__name__).debug("A consumer could not be checked.", exc_info=True)
        cause = error.first_line if isinstance(error, SqlError) else _described(error)
        record(Hold(Reason.CHECK_FAILED, f"Checking it failed: {cause}"))


def _ends_the_plan(error: Exception) -> bool:
    """A time limit, a lost sandbox or worker, a bad setting, or a machine that is out of room."""
    if isinstance(error, SqlError):
        return isinstance(error, TimeLimit)
    return isinstance(error, RemediationError | OSError | EOFError | MemoryError)


def _described(error: Exception) -> str:
    first_line = str(error).partition("\n")[0].rstrip(".")
    return f"{type(error).__name__}: {first_line}." if first_line else f"{type(error).__name__}."
