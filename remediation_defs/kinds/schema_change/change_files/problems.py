"""A fault at one line of a change file."""

from dataclasses import dataclass


@dataclass
class LineError(Exception):
    line: int
    message: str
    next_step: str
    code: str = "bad_change_file"
