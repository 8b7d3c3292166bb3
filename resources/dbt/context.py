"""The part of a run's services that reading and running dbt projects needs."""

from collections.abc import Callable
from typing import Protocol

from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings


class DbtContext(Protocol):
    @property
    def home(self) -> Home: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def progress(self) -> Callable[[str], None]: ...
