"""Keeps identifiers out of error text, whoever wrote it."""

import re
import traceback
from collections.abc import Callable, Iterable
from typing import TypeVar

from remediation_defs.kinds.erasure.subject import near
from remediation_defs.model.errors import Failure, RemediationError
from resources.engines.interface import SqlError, TimeLimit

_T = TypeVar("_T")
_HIDDEN = "***"
_LONGEST = 300
_QUOTED = re.compile(r"""["'`](\w+)["'`]|["'`(\[{].*""")
_FOREIGN = ("dbt_failed", "dbt_crashed")


class Censor:
    """Learns the identifiers as a run resolves them."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()
        self._names: set[str] = set()

    def hide(self, values: Iterable[str]) -> None:
        self._secrets.update(value for value in values if value.strip())

    def allow(self, names: Iterable[str]) -> None:
        """Names of tables and columns, which a message may quote."""
        self._names.update(name.lower() for name in names)

    def ours(self, text: str) -> str:
        """For text of our own, which holds an identifier only by accident."""
        words = {word.lower() for word in re.findall(r"\w+", text)}
        likely = [
            s for s in self._secrets if not (s.isascii() and s.isalnum()) or s.lower() in words
        ]
        return re.sub(near(likely), rf"\1{_HIDDEN}\2", text) if likely else text

    def theirs(self, message: str) -> str:
        """For a database's or dbt's message, which may quote any part of any row.

        So it is cut at the first quotation that is no known name, and loses numbers and addresses.
        """
        lines = [line.strip() for line in message.splitlines() if line.strip()]
        # dbt's first line only names the node.
        line = lines[1] if len(lines) > 1 and " Error in " in lines[0] else "".join(lines[:1])
        for match in _QUOTED.finditer(line := self.ours(line)):
            if (match[1] or "").lower() not in self._names:
                line = line[: match.start()] + _HIDDEN
                break
        return re.sub(r"\S*[\d@]\S*", self._unless_named, line)[:_LONGEST]

    def guard(self, work: Callable[[], _T]) -> _T:
        """The error is raised anew, with no chain: Dagster logs every cause and context."""
        try:
            return work()
        except Exception as error:
            safe = self._censored(error)
        raise safe

    def _unless_named(self, match: re.Match[str]) -> str:
        return match[0] if match[0].strip("\"'`.,:!").lower() in self._names else _HIDDEN

    def _censored(self, error: Exception) -> RemediationError:
        if not isinstance(error, RemediationError):
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{frame.filename.rpartition('/')[2]}, line {frame.lineno}"
            cause = error.strerror if isinstance(error, OSError) else self.theirs(str(error))
            return Failure("internal_error", f"{type(error).__name__} in {place}: {cause}")
        quoting = isinstance(error, SqlError) and not isinstance(error, TimeLimit)
        censor = self.theirs if quoting or error.code in _FOREIGN else self.ours
        return type(error)(error.code, censor(error.message), self.ours(error.next_step))
