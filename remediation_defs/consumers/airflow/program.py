"""The Python files of a repository, and what following their code has shown."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from remediation_defs.consumers.airflow.data_files import load_data
from remediation_defs.repair.files.scan import Unreadable, line_starts, nearness, offset_of_line
from remediation_defs.repair.files.traced import HOLE, Spot, Traced
from remediation_defs.repair.files.values import Call, Scope, Value
from remediation_defs.repair.reasons import Hold


@dataclass(eq=False)
class Function:
    node: cst.FunctionDef | cst.Lambda
    scope: Scope
    owner: Scope | None = None  # a method's class


@dataclass
class Facts:
    """What one file's code does, with whatever it calls in other files."""

    calls: list[Call] = field(default_factory=list)
    strings: list[Traced] = field(default_factory=list)  # every string that it builds
    loose: list[Value] = field(default_factory=list)  # used in ways that we cannot follow
    # Keys that are looked up in something unknown, with the calls that gave that thing.
    lookups: list[tuple[Value, frozenset[Spot]]] = field(default_factory=list)
    exported: list[Value] = field(default_factory=list)  # become keys or headers of its output
    logged: list[Value] = field(default_factory=list)
    named: list[tuple[str, Value]] = field(default_factory=list)  # assignments
    attributes: list[Traced] = field(default_factory=list)  # the `b` of each unknown `a.b`
    files: set[str] = field(default_factory=set)
    errors: list[Hold] = field(default_factory=list)  # met while following it


class Source:
    """A parsed module. Raises Unreadable."""

    def __init__(self, text: str) -> None:
        skipped = int(text.startswith("\ufeff"))
        try:
            self.module = cst.parse_module(text[skipped:])
            wrapper = MetadataWrapper(self.module, unsafe_skip_copy=True)
            self._positions = wrapper.resolve(PositionProvider)
        except (cst.ParserSyntaxError, cst.CSTValidationError, RecursionError) as error:
            line = getattr(error, "raw_line", 1)
            raise Unreadable("it is not Python.", offset_of_line(text, line)) from error
        self._lines = [start + skipped for start in line_starts(text[skipped:])]

    def offset(self, node: cst.CSTNode) -> int:
        start = self._positions[node].start
        return self._lines[start.line - 1] + start.column


class Program:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self.facts: defaultdict[str, Facts] = defaultdict(Facts)
        self.problems: dict[str, Unreadable] = {}
        self.modules: dict[str, Scope] = {}
        self.functions: dict[cst.CSTNode, Function] = {}
        self.followed: set[cst.CSTNode] = set()
        self.entry = ""  # the file whose code is being followed
        self.sources: dict[str, Source] = {}
        self._data: dict[str, Value] = {}

    @property
    def now(self) -> Facts:
        return self.facts[self.entry]

    def data(self, path: str) -> Value:
        if path not in self._data:
            try:
                self._data[path] = load_data(path, self.texts[path])
            except Unreadable as error:
                self._data[path] = None
                self.problems[path] = error
            except RecursionError:
                self._data[path] = None
                self.problems[path] = Unreadable("it is nested too deeply.")
        return self._data[path]

    def find(self, name: str, near: str) -> str | None:
        """The file that a path means: the one that shares the longest ending, then the nearest."""
        wanted = [part for part in name.rpartition(HOLE)[2].split("/") if part not in ("", ".")]
        if not wanted or (HOLE in name and not name.rpartition(HOLE)[2].startswith("/")):
            return None
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(near), *wanted))
        if beside in self.texts:
            return beside
        ranks = {
            path: (nearness(path.split("/")[::-1], wanted[::-1]), nearness(path, near))
            for path in self.texts
            if path.rpartition("/")[2] == wanted[-1]
        }
        best = [path for path, rank in ranks.items() if rank == max(ranks.values())]
        return best[0] if len(best) == 1 else None

    def module_path(self, dotted: str, near: str) -> str | None:
        tail = dotted.replace(".", "/")
        for ending in (f"{tail}.py", f"{tail}/__init__.py"):
            found = [path for path in self.texts if f"/{path}".endswith(f"/{ending}")]
            if found := [path for path in found if path != near]:
                return max(found, key=lambda path: nearness(path, near))
        return None
