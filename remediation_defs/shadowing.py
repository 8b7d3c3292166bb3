"""Keeps a user's own `resources` or `sensors` from being imported in place of ours.

Both are common names in Dagster projects. This module must import neither of them.
"""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

PACKAGES_FOLDER = Path(__file__).resolve().parents[1]
_PACKAGES = ("resources", "sensors")


def prefer_own_packages() -> None:
    """Puts our packages first, here and in the processes that we start, if others hide them.

    The rest of PYTHONPATH stays, because a dbt project may load plugins from it.
    """
    if _shadows():
        sys.path.insert(0, str(PACKAGES_FOLDER))
        entries = (str(PACKAGES_FOLDER), os.environ.get("PYTHONPATH"))
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, entries))


def ensure_not_shadowed() -> None:
    """For a code location, whose process is the user's, so that its path is not ours to change."""
    for name, path in _shadows().items():
        raise ImportError(
            f"{path} hides Remediation Graph's own `{name}` package, so load Remediation Graph as "
            "a separate code location whose working directory and PYTHONPATH do not hold it.",
            name=name,
        )


def _shadows() -> dict[str, Path]:
    """The file that each of our package names would import, where it is not ours."""
    found = {
        name: Path(spec.origin).resolve()
        for name in _PACKAGES
        if (spec := find_spec(name)) and spec.origin
    }
    return {
        name: path
        for name, path in found.items()
        if path != (PACKAGES_FOLDER / name / "__init__.py").resolve()
    }
