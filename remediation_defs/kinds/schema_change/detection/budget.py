"""The time that one tick may take."""

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Budget:
    """Checked after each unit of work, so every tick gets somewhere however slow a server is."""

    ends: float
    clock: Callable[[], float] = time.time

    @property
    def spent(self) -> bool:
        return self.clock() >= self.ends

    def half(self) -> "Budget":
        """Half of what is left."""
        return Budget((self.clock() + self.ends) / 2, self.clock)
