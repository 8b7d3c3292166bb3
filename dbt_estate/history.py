"""Loads the raw tables in two batches and runs dbt after each: `history.py WAREHOUSE PROJECT...`.

So snapshots have closed rows, and incremental models hold rows that a rebuild would not give.
"""

import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
from dbt.cli.main import dbtRunner

LOADS = [Path(__file__).parent / "raw" / name for name in ("first_load.sql", "second_load.sql")]


def build(warehouse: Path, projects: list[Path]) -> None:
    manifests: dict[Path, Any] = {}
    with TemporaryDirectory() as scratch:
        for load in LOADS:
            with duckdb.connect(warehouse) as connection:
                connection.execute(load.read_text(encoding="utf-8"))
            for project in projects:
                if project not in manifests:
                    manifests[project] = _dbt(project, scratch, None, "parse")
                skipped = ("--exclude-resource-types", "test", "unit_test")
                _dbt(project, scratch, manifests[project], "build", *skipped)
    with duckdb.connect(warehouse) as connection:
        connection.execute("checkpoint")


def _dbt(project: Path, scratch: str, manifest: Any, *command: str) -> Any:
    options = ["--profiles-dir", ".", "--target-path", scratch, "--log-path", scratch]
    options += ["--quiet", "--no-use-colors", "--no-write-json", "--no-partial-parse"]
    with chdir(project):
        outcome = dbtRunner(manifest).invoke([*command, *options, "--log-level-file", "none"])
    if not outcome.success:
        sys.exit(str(outcome.exception or f"dbt {command[0]} failed in {project}."))
    return outcome.result


if __name__ == "__main__":
    build(Path(sys.argv[1]), [Path(argument) for argument in sys.argv[2:]])
