import subprocess
import sys

import pytest

from remediation_defs.model.errors import Failure
from remediation_defs.model.home import Home
from resources.scratch import Scratch

OWNER = """
import sys
from pathlib import Path
from remediation_defs.model.home import Home
from resources.scratch import Scratch

with Scratch(Home(Path(sys.argv[1])), "other") as folder:
    (folder / "rows").write_text("private")
    print(folder, flush=True)
    sys.stdin.read()
"""


def test_a_folder_is_private_and_goes_when_closed(tmp_path):
    with Scratch(Home(tmp_path), "work") as folder, Scratch(Home(tmp_path), "work") as second:
        assert folder != second and folder.stat().st_mode & 0o777 == 0o700
    assert not list(Home(tmp_path).scratch.iterdir())


def test_a_killed_processs_folder_is_reaped_and_a_live_ones_is_not(tmp_path):
    command = [sys.executable, "-c", OWNER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        folder = tmp_path / owner.stdout.readline().decode().strip()
        Scratch(Home(tmp_path), "work").close()
        assert (folder / "rows").exists()
        owner.kill()
    Scratch(Home(tmp_path), "work").close()
    assert not folder.exists()


def test_a_home_that_cannot_hold_folders_says_so(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(Failure, match="Cannot make a working folder"):
        Scratch(Home(tmp_path / "file"), "work")
