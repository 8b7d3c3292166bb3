"""The cost of a whole process with its children, and the rows that report it."""

import os
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

_SAMPLE_SECONDS = 0.2


@dataclass(frozen=True)
class Run:
    cpu: float
    peak_mb: int
    stdout: str = ""
    stderr: str = ""


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str
    baseline: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None  # None where there is no target

    def __str__(self) -> str:
        verdict = {True: "met", False: "MISSED", None: ""}[self.met]
        cells = (self.measure, self.ours, self.baseline, self.result, self.target, verdict)
        return f"| {' | '.join(cells)} |"


HEADER = "| Measure | Ours | Baseline | Result | Target | |\n|---|---|---|---|---|---|"


def run(*command: object, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> Run:
    """Run a program of this environment. One that fails has no cost, and ends the benchmark."""
    words = [str(Path(sys.executable).parent / str(command[0])), *map(str, command[1:])]
    environment = {**os.environ, "DO_NOT_TRACK": "1", **(env or {})}
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        process = subprocess.Popen(words, cwd=cwd, env=environment, stdout=out, stderr=err)
        ended, samples = threading.Event(), [0]
        watcher = threading.Thread(target=_watch, args=(process.pid, ended, samples), daemon=True)
        watcher.start()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        ended.set()
        watcher.join()
        out.seek(0)
        err.seek(0)
        stdout, stderr = out.read(), err.read()
    if process.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{stdout[-2000:]}\n{stderr[-2000:]}")
    largest = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(usage.ru_utime + usage.ru_stime, max(largest, *samples) >> 20, stdout, stderr)


def remediate(home: Path, *arguments: object, **env: str) -> Run:
    return run("remediate", *arguments, env={"REMEDIATION_HOME": str(home), **env})


def ratio_row(
    measure: str, ours: Sequence[Run], baseline: Sequence[Run], limit: float | None
) -> Row:
    ratio = cpu_of(ours) / cpu_of(baseline)
    target, met = (f"at most {limit}x", ratio <= limit) if limit else ("", None)
    return Row(measure, _shown(ours), _shown(baseline), f"{ratio:.2f}x", target, met)


def cpu_of(runs: Sequence[Run]) -> float:
    return median(each.cpu for each in runs)


def peak_of(runs: Sequence[Run]) -> int:
    return max(each.peak_mb for each in runs)


def _shown(runs: Sequence[Run]) -> str:
    times = sorted(each.cpu for each in runs)
    spread = f" ({times[0]:.2f} to {times[-1]:.2f})" if len(runs) > 1 else ""
    return f"{cpu_of(runs):.2f} s{spread}, {peak_of(runs):,} MB"


def _watch(root: int, ended: threading.Event, samples: list[int]) -> None:
    """The system's own peak is of the largest process, not of all that ran together."""
    while not ended.wait(_SAMPLE_SECONDS):
        children, pages = defaultdict[int, list[int]](list), {}
        for file in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                fields = (file / "stat").read_bytes().rpartition(b")")[2].split()
                children[int(fields[1])].append(int(file.name))
                pages[int(file.name)] = int(fields[21])
        family = [root]
        for member in family:
            family += children[member]
        samples.append(sum(pages.get(each, 0) for each in family) * os.sysconf("SC_PAGE_SIZE"))
