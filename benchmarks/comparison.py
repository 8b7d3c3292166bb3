"""Times the row comparison against EXCEPT ALL both ways, on the same two stored results.

Usage: python benchmarks/comparison.py [--rows N] [--repeats N]
"""

import argparse
import json
import resource
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median

from remediation_defs.model.home import Home
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.interface import Target
from resources.engines.registry import open_sandbox
from resources.engines.sandbox import Sandbox

CHANGED = 10
COLUMNS = [
    "i",
    *(f"(hash(i + {n}) % 1000000)::BIGINT" for n in range(7)),
    *(f"(hash(i + {n}) % 100000) / 7" for n in range(4)),
    *(f"'name_' || (hash(i + {n}) % 50000)" for n in range(4)),
    "DATE '2020-01-01' + (i % 999)::INTEGER",
    "TIMESTAMP '2020-01-01' + to_seconds(i)",
    "(i % 9999 / 100)::DECIMAL(12, 2)",
]


def cpu_seconds(count_lost: Callable[[], int], repeats: int) -> float:
    """The median. A run that gives the wrong answer has no time."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        if (lost := count_lost()) != CHANGED:
            raise SystemExit(f"Found {lost} changed rows, not {CHANGED}.")
        times.append(time.process_time() - start)
    return round(median(times), 2)


def measure(sandbox: Sandbox, rows: int, repeats: int) -> dict[str, float]:
    last = f"i % 7 + (i % {rows // CHANGED} = 0 AND i < {{}})::INTEGER"
    query = f"SELECT {', '.join(COLUMNS)}, {last} FROM range({rows}) t(i)"
    start = time.process_time()
    a, b = (sandbox.capture(query.format(end)) for end in (0, rows // CHANGED * CHANGED))
    figures = {"rows": rows, "generate_and_store": round(time.process_time() - start, 2)}
    figures["compare"] = cpu_seconds(lambda: sandbox.compare(a, b).lost, repeats)
    figures["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    sandbox.execute("SET memory_limit = '4GB'")
    ways = (
        f"(SELECT count(*) FROM (FROM {x.id} EXCEPT ALL FROM {y.id}))" for x, y in ((a, b), (b, a))
    )
    both = f"SELECT {', '.join(ways)}"
    figures["except_all"] = cpu_seconds(lambda: max(sandbox.execute(both)[0]), repeats)
    return figures | {"times_faster": round(figures["except_all"] / figures["compare"], 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        target = Target("bench", "duckdb", "memory", "main", Path(folder), {})
        with closing(open_sandbox([target], Home(Path(folder)), SandboxSettings())) as sandbox:
            print(json.dumps(measure(sandbox, arguments.rows, arguments.repeats)))


if __name__ == "__main__":
    main()
