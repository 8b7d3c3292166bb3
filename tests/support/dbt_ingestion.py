"""DataHub's own dbt source, in an environment of its own, because it pins another sqlglot."""

import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.support.datahub.official_cli import datahub

CACHE_VARIABLE = "REMEDIATION_TEST_CACHE"

# Read on import: during the tests, HOME is a temporary folder without pip's configuration.
_USER = dict(os.environ)
_CACHE = Path(_USER.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "remediation-graph"


def ingest_dbt(artifacts: Path, platform: str, output: Path) -> None:
    """Write what the source makes of the manifest.json and catalog.json in a folder."""
    config = {
        "manifest_path": str(artifacts / "manifest.json"),
        "catalog_path": str(artifacts / "catalog.json"),
        "target_platform": platform,
        "write_semantics": "OVERRIDE",  # the default reads from a server
    }
    recipe = output.with_name("recipe.yml")
    sink = {"type": "file", "config": {"filename": str(output)}}
    recipe.write_text(json.dumps({"source": {"type": "dbt", "config": config}, "sink": sink}))
    datahub("ingest", "run", "--config", recipe, env={}, python=_interpreter())


def _interpreter() -> str:
    release, python = version("acryl-datahub"), "{}.{}".format(*sys.version_info)
    folder = Path(_USER.get(CACHE_VARIABLE) or _CACHE) / f"datahub-{release}-python-{python}"
    program, ready = str(folder / "bin" / "python"), folder / "ready"
    if not (ready.exists() and Path(program).exists()):
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [
            program,
            "-m",
            "pip",
            "install",
            "--no-compile",
            f"acryl-datahub[dbt]=={release}",
        ]
        done = subprocess.run(install, env=_USER, capture_output=True, text=True)
        if done.returncode and "from versions: none" in done.stderr:
            pytest.skip("needs a package index, to install DataHub's dbt source")
        assert done.returncode == 0, done.stderr[-4000:]
        ready.touch()
    return program
