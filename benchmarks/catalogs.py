"""`impact` and an idle sensor tick, on two catalogs that hold the same downstream set."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Row, Run, ratio_row, remediate, run

SMALL, LARGE = 1_000, 100_000
_SIZES = f"{LARGE:,} / {SMALL:,} datasets"
_CONSUMERS = 363
_LIMIT = 1.5


def impact_rows(work: Path, repeats: int) -> Iterator[Row]:
    runs = [(_impact(work, LARGE), _impact(work, SMALL)) for _ in range(repeats)]
    large, small = zip(*runs, strict=True)
    yield ratio_row(f"`impact`, {_SIZES}", large, small, _LIMIT)


def sensor_rows(work: Path, repeats: int) -> Iterator[Row]:
    homes = [_home(work, size) for size in (LARGE, SMALL)]
    ticks = [int(_task("sweep", home).stdout) for home in homes]
    yield Row(f"Ticks to finish the baseline sweep, {_SIZES}", *map(str, ticks))
    runs = [[_task("tick", home) for home in homes] for _ in range(repeats)]
    large, small = zip(*runs, strict=True)
    yield ratio_row(f"Idle sensor tick as a process, {_SIZES}", large, small, _LIMIT)
    ours, baseline = (median(float(each.stdout) for each in side) for side in (large, small))
    yield Row(
        "The tick alone, without start-up",
        f"{ours * 1000:.1f} ms",
        f"{baseline * 1000:.1f} ms",
        f"{ours / baseline:.2f}x",
        f"at most {_LIMIT}x",
        ours / baseline <= _LIMIT,
    )


def _impact(work: Path, size: int) -> Run:
    done = remediate(_home(work, size), "impact", "team0.table0", "--column", "user_id", "--json")
    if [c["evidence"] for c in json.loads(done.stdout)["consumers"]] != ["column"] * _CONSUMERS:
        raise SystemExit("impact did not find the expected consumers.")
    return done


def _home(work: Path, size: int) -> Path:
    home, draft = work / f"catalog-{size}", work / "draft-catalog"
    if not home.exists():
        shutil.rmtree(draft, ignore_errors=True)
        _task("fill", draft, size)
        draft.rename(home)
    return home


def _task(*arguments: object) -> Run:
    return run("python", "-m", "benchmarks.catalog_tasks", *arguments)
