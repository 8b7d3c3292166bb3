"""DataHub's search, graph and timeseries indexes show a write a moment after it is stored."""

from collections.abc import Iterator
from time import sleep

_PAUSES = (0.1, 0.2, 0.5, 1, 2, 4, 8, 15)  # seconds


class IndexWait:
    """One allowance of about half a minute, for all that a task waits to see."""

    def __init__(self) -> None:
        self._pauses: Iterator[float] = iter(_PAUSES)

    def pause(self) -> bool:
        """Wait a little longer than last time. False, at once, when the allowance is used up."""
        seconds = next(self._pauses, None)
        if seconds is not None:
            sleep(seconds)
        return seconds is not None
