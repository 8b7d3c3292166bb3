"""Runs `remediate` as a process, the way a user does."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PROGRAM = str(Path(sys.executable).with_name("remediate"))


@dataclass(frozen=True)
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self) -> Any:
        return json.loads(self.stdout)


def environment(home: Path, env: Mapping[str, str] | None = None) -> dict[str, str]:
    return {**os.environ, "REMEDIATION_HOME": str(home), "COLUMNS": "160", **(env or {})}


def remediate(
    home: Path,
    *arguments: object,
    expect: int | None = 0,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
) -> Result:
    """Run one command. Fails the test on a traceback, or on another exit code than `expect`."""
    done = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        input=stdin.encode(),
        env=environment(home, env),
        cwd=cwd,
        capture_output=True,
    )
    result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert "Traceback (most recent call last)" not in result.stderr, result.stderr
    assert expect in (None, result.code), f"exit {result.code}\n{result.stdout}\n{result.stderr}"
    return result
