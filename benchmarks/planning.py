"""`init`, `plan` and the light commands against dbt, on generated projects of two sizes."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Row, Run, peak_of, ratio_row, remediate, run

SMALL, LARGE = 200, 2_000
_PLAN_LIMITS = {SMALL: 1.0, LARGE: 0.7}
_RENAME = ("plan", "rename", "raw.orders.user_id", "buyer_id", "--json")
_HEAVY = {"dagster", "dbt"}


def init_rows(work: Path, repeats: int) -> Iterator[Row]:
    for size in _PLAN_LIMITS:
        runs = [(_cold_parse(work, size), _init(work, size)) for _ in range(repeats)]
        parse, init = zip(*runs, strict=True)
        yield ratio_row(f"`init` / cold `dbt parse`, {size:,} models", init, parse, 1.5)


def plan_rows(work: Path, repeats: int) -> Iterator[Row]:
    """The sizes take turns, since their times are compared and a machine's speed drifts."""
    rounds = [{size: _round(work, size) for size in _PLAN_LIMITS} for _ in range(repeats)]
    first = {}
    for size, limit in _PLAN_LIMITS.items():
        build, first[size], again = zip(*(each[size] for each in rounds), strict=True)
        yield ratio_row(f"First plan / `dbt build`, {size:,} models", first[size], build, limit)
        yield ratio_row(f"Re-plan / first plan, {size:,} models", again, first[size], 0.5)
    yield ratio_row(f"First plan, {LARGE:,} / {SMALL} models", first[LARGE], first[SMALL], 1.6)
    peak = peak_of(first[LARGE])
    yield Row("First plan, peak memory", f"{peak:,} MB", target="under 1 GB", met=peak < 1024)


def use_rows(work: Path, _repeats: int) -> Iterator[Row]:
    """Under `contain` the first model restores the old name, so later ones are never read."""
    for size in _PLAN_LIMITS:
        done = _plan(_fresh_home(work, size), "--strategy", "propagate")
        consumers = json.loads(done.stdout)["consumers"]
        found = {c["name"] for c in consumers if c["kind"] == "model" and c["evidence"] == "column"}
        truth = set(json.loads((_estate(work, size) / "truth.json").read_bytes())["affected"])
        yield Row(
            f"Models found to use the column, {size:,} models",
            f"{len(found)} in {done.cpu:.2f} s, {done.peak_mb:,} MB",
            f"{len(truth)} in truth.json",
            f"{len(truth - found)} missed, {len(found - truth)} others",
            "all, and no others",
            found == truth,
        )


def command_rows(work: Path, repeats: int) -> Iterator[Row]:
    home = _fresh_home(work, SMALL)
    migration = json.loads(_plan(home).stdout)["migration_id"]
    baseline = [run("dbt", "--help") for _ in range(repeats)]
    heavy = set[str]()
    for command in (["--help"], ["list"], ["show", migration]):
        ours = [remediate(home, *command) for _ in range(repeats)]
        yield ratio_row(f"`{command[0]}` / `dbt --help`", ours, baseline, 0.5)
        lines = remediate(home, *command, PYTHONPROFILEIMPORTTIME="1").stderr.splitlines()
        heavy |= _HEAVY & {line.rpartition("|")[2].strip() for line in lines}
    names = ", ".join(sorted(heavy)) or "neither"
    yield Row("Those three import Dagster or dbt", names, target="neither", met=not heavy)


def _round(work: Path, size: int) -> tuple[Run, Run, Run]:
    """Our two plans straight after their baseline, so that all meet the same machine."""
    estate = _estate(work, size)
    if not (estate / "target" / "partial_parse.msgpack").exists():
        _cold_parse(work, size)
    build = run("dbt", "build", "-s", "source:raw.orders+", cwd=estate)
    first = _plan(home := _fresh_home(work, size))
    if "Parsing" in first.stderr:  # the kept folder was initialised by another version of ours
        _init(work, size)
        first = _plan(home := _fresh_home(work, size))
    again = _plan(home)
    if json.loads(first.stdout)["plan_digest"] != json.loads(again.stdout)["plan_digest"]:
        raise SystemExit("Planning again gave another plan.")
    return build, first, again


def _plan(home: Path, *options: str) -> Run:
    """A plan that holds a consumer skips its proofs, and would look quick."""
    done = remediate(home, *_RENAME, *options)
    consumers = json.loads(done.stdout)["consumers"]
    proved = any(c["verdict"] == "repaired" and "same_rows" in c["proofs"] for c in consumers)
    if not proved or any(consumer["verdict"] == "held" for consumer in consumers):
        raise SystemExit(f"The plan in {home} did not repair and prove the rename.")
    return done


def _cold_parse(work: Path, size: int) -> Run:
    estate = _estate(work, size)
    shutil.rmtree(estate / "target", ignore_errors=True)
    return run("dbt", "parse", cwd=estate)


def _init(work: Path, size: int) -> Run:
    """With the embedded catalog, whatever DataHub this machine is set up for."""
    home = work / f"initialised-{size}"
    shutil.rmtree(home, ignore_errors=True)
    home.mkdir()
    (home / "remediation.yml").write_text("catalog:\n  backend: embedded\n")
    return remediate(home, "init", "--dbt", _estate(work, size))


def _fresh_home(work: Path, size: int) -> Path:
    """A state folder as `init` left it."""
    initialised, home = work / f"initialised-{size}", work / f"home-{size}"
    if not (initialised / "catalog.db").exists():
        _init(work, size)
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(initialised, home)
    return home


def _estate(work: Path, size: int) -> Path:
    folder, draft = work / f"estate-{size}", work / "draft"
    if not folder.exists():
        shutil.rmtree(draft, ignore_errors=True)
        run("python", "-m", "benchmarks.make_estate", draft, "--models", size, "--build")
        draft.rename(folder)
    return folder
