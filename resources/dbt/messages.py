"""What passes between a process and its dbt worker."""

import struct
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from remediation_defs.model.errors import Failure

# To the fork server: a worker's number, and its folder to start it or nothing to stop it.
FORK_REQUEST = struct.Struct("!I4096s")


class ParseError(Failure):
    """dbt could not parse the project."""


@dataclass(frozen=True)
class Setup:
    project: Path
    packages: Path
    cache: Path
    key: str  # of the committed tree's parse
    profile: str
    target: str
    output: Mapping[str, Any]  # for parsing; it connects to nothing
    vars: Mapping[str, Any]
    environment: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class Parsed:
    """A parse without what depends on the commit or the profile."""

    name: str
    # Each is pickled apart. A checkout's answer leaves those empty that are as committed.
    nodes: Mapping[str, bytes]
    macros: Mapping[str, bytes]
    vars: Mapping[str, Any]
    hashes: Mapping[str, str]  # by path from the project's root
    unset: frozenset[str]  # environment variables that it asked for and did not get


@dataclass(frozen=True)
class Run:
    command: str  # build or test
    ids: tuple[str, ...]
    hooks: bool
    full_refresh: bool = False
    after: Mapping[str, Collection[str]] = field(default_factory=dict)
    overrides: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
