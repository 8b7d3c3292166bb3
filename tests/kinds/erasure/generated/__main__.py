"""Erases a person from generated warehouses, and prints each fault and the counts."""

import argparse
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.kinds.erasure.generated.trial import shortfalls, try_seeds


def seeds(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main():
    parser = argparse.ArgumentParser("python -m tests.kinds.erasure.generated", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=seeds, default=[range(520)], help="7, or 0-99")
    parser.add_argument("--step", type=int, default=1, help="take every STEP-th seed of a range")
    parser.add_argument("--engine", choices=["duckdb", "postgres"], default="duckdb")
    parser.add_argument("--keep", type=Path, help="leave the last seed's files in KEEP/case")
    parser.add_argument("--holds", action="store_true", help="list the held tables of each seed")
    options = parser.parse_args()
    for role in ("AUTHOR", "COMMITTER"):
        os.environ |= {f"GIT_{role}_NAME": "test", f"GIT_{role}_EMAIL": "test@example.com"}

    chosen = [seed for each in options.seeds for seed in each[:: options.step]]
    counts, faults, holds = Counter(failed_verification=0), Counter(), Counter()
    outcomes = []
    with tempfile.TemporaryDirectory() as scratch:
        for outcome in try_seeds(chosen, options.engine, Path(options.keep or scratch).resolve()):
            outcomes.append(outcome)
            counts.update(outcome.counts)
            faults.update({fault.kind for fault in outcome.faults})
            holds.update(outcome.holds.values())
            held = [f"seed {outcome.seed}: held: {outcome.holds}"] if options.holds else []
            for line in outcome.lines() + held:
                print(line, flush=True)
    for name, count in counts.items():
        print(f"{count:7} {name.replace('_', ' ')}")
    for reason, count in holds.most_common():
        print(f"{count:7} tables held as {reason}")
    for kind, count in faults.items():
        print(f"{count:7} warehouses where {kind}")
    print(f"{sum(os.times()[:4]) / len(chosen):7.1f} CPU seconds for each warehouse")
    for line in (missed := shortfalls(outcomes)):
        print(line)
    return 1 if faults or missed else 0


if __name__ == "__main__":
    sys.exit(main())
