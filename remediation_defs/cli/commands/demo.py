"""`remediate demo`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

# Modules of cli/demo, in the order they are told.
_CHAPTERS = ("rename", "incident", "erasure", "waiting")


def demo(
    home: Annotated[
        Path, typer.Option(metavar="DIR", help="Its own state folder, emptied on each run.")
    ] = Path("~/.remediation-demo"),
) -> None:
    """Tell the whole story on a small shop. Needs no input and no network."""
    from remediation_defs.cli.demo.stage import Stage

    stage = Stage.set(home)
    for chapter in _CHAPTERS:
        import_module(f"remediation_defs.cli.demo.{chapter}").tell(stage)
