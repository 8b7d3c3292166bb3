"""The independent judge's open suite, through the command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import CHECKOUT


@pytest.mark.slow
def test_all_five_scenarios_give_no_false_and_no_missed_repair():
    folder = CHECKOUT / "tests" / "gauntlet"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    done = subprocess.run(
        [sys.executable, folder / "gauntlet.py", folder / "open", "--json"],
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )

    assert done.stdout, done.stderr
    results = json.loads(done.stdout)["results"]
    assert [result for result in results if result["score"] != "right"] == []
    assert len({result["scenario"] for result in results}) >= 5
