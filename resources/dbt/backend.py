"""What the repair and erasure code asks of dbt, for one project."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from resources.dbt.data_files import DataFiles
from resources.dbt.project import Outcome, Project, Rendered, Rendering
from resources.engines.clone import Clone


class DbtBackend(Protocol):
    """Each call that can reach a database names the clone which it may read and write."""

    data_files: DataFiles  # those that the project's code reads directly

    def read(self, path: str) -> str | None:
        """A committed file's text by its path in the project, with its BOM and line endings."""

    def parse(self, files: Mapping[str, str]) -> Project:
        """Parses the committed project with these files replaced, for the next builds and tests.

        After a ParseError, the previous parse is still the current one.
        """

    def render(self, renderings: Sequence[Rendering], *, clone: Clone) -> list[Rendered]:
        """Renders against the committed project, whatever was parsed last."""

    def build(
        self,
        ids: Collection[str],
        *,
        clone: Clone,
        full_refresh: bool,
        after: Mapping[str, Collection[str]] = ...,
        overrides: Mapping[str, Mapping[str, Any]] = ...,
        hooks: bool = True,
    ) -> dict[str, Outcome]:
        """Builds exactly these models, seeds and snapshots of the current parse.

        `after` gives nodes more parents, and `overrides` other config values. `full_refresh`
        also rebuilds models that forbid it. `hooks` is about on-run-start and on-run-end: those
        that fail are in the result too.
        """

    def test(self, ids: Collection[str], *, clone: Clone, hooks: bool = True) -> dict[str, Outcome]:
        """Runs exactly these data tests and unit tests of the current parse."""

    def close(self) -> None: ...
