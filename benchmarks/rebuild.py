"""The sweep's judge: plain `dbt build` and a row comparison in Python, sharing no product code."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import yaml

_CLOCK = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")


@dataclass(frozen=True)
class Table:
    names: list[str]
    types: list[str]
    rows: list[tuple[str, ...]]

    def bag(self, positions: Sequence[int]) -> Counter[tuple[str, ...]]:
        return Counter(tuple(row[n] for n in positions) for row in self.rows)


@dataclass(frozen=True)
class Build:
    manifest: dict[str, Any]
    tables: dict[str, Table]  # by unique ID
    failed: set[str]  # names of the nodes that did not succeed
    passed_tests: int


@dataclass(frozen=True)
class Checkout:
    """A git checkout whose profiles.yml names one DuckDB file inside it."""

    folder: Path

    @property
    def warehouse(self) -> Path:
        return next(self.folder.glob("*.duckdb"))

    def copy(self, folder: Path) -> "Checkout":
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(self.folder, folder, symlinks=True)
        return Checkout(folder)

    def execute(self, sql: str) -> None:
        with duckdb.connect(self.warehouse) as connection:
            connection.execute(sql)

    def dbt(self, *arguments: str) -> list[dict[str, Any]]:
        results = self.folder / "target" / "run_results.json"
        results.unlink(missing_ok=True)
        quiet = ["--quiet", "--no-version-check", "--log-level-file", "none", "--threads", "1"]
        program = str(Path(sys.executable).with_name("dbt"))
        command = [program, *arguments, *quiet, "--no-send-anonymous-usage-stats"]
        command += ["--profiles-dir", str(self._one_thread())]
        subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        return list(json.loads(results.read_bytes())["results"]) if results.exists() else []

    def _one_thread(self) -> Path:
        """On several, DuckDB now and then gives an unordered `string_agg` in another order."""
        profiles = yaml.safe_load((self.folder / "profiles.yml").read_bytes())
        for profile in profiles.values():
            for output in profile.get("outputs", {}).values():
                output["settings"] = (output.get("settings") or {}) | {"threads": 1}
        folder = self.folder / "target" / "profile"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "profiles.yml").write_text(yaml.safe_dump(profiles), encoding="utf-8")
        return folder

    def build(self, *selection: str) -> Build:
        results = self.dbt("build", "--full-refresh", *selection)
        parsed = self.folder / "target" / "manifest.json"
        if not parsed.exists():
            raise SystemExit("dbt cannot parse the project. Run `dbt parse` in it to see why.")
        manifest = json.loads(parsed.read_bytes())
        good = {r["unique_id"] for r in results if r["status"] in ("success", "pass", "no-op")}
        failed = {r["unique_id"].split(".")[2] for r in results if r["unique_id"] not in good}
        with duckdb.connect(self.warehouse, read_only=True) as connection:
            tables = {
                key: _read(connection, node["relation_name"])
                for key, node in (manifest["nodes"] | manifest["sources"]).items()
                if node["resource_type"] != "test" and (key in good or key.startswith("source."))
                if _exists(connection, node.get("relation_name"))
            }
        tests = sum(key.startswith(("test.", "unit_test.")) for key in good)
        return Build(manifest, tables, failed if results else {"(dbt ran nothing)"}, tests)


def faults(
    baselines: Sequence[Build], rebuilt: Build, relation: str, old: str, new: str, *, flows: bool
) -> Iterator[tuple[str, str]]:
    """Each node that does not behave as before, and how. Later baselines show unstable columns."""
    first = baselines[0]
    for name in sorted(rebuilt.failed - first.failed):
        yield name, "fails"
    if rebuilt.failed <= first.failed and rebuilt.passed_tests < first.passed_tests:
        yield "(tests)", "a test was lost"
    for key, before in first.tables.items():
        node, after = rebuilt.manifest["nodes"].get(key), rebuilt.tables.get(key)
        if not node and key in first.manifest["nodes"]:
            yield first.manifest["nodes"][key]["name"], "left the project"
        if not (node and after):
            continue
        renamed = [new if name == old else name for name in before.names]
        allowed = (
            [renamed] if node["relation_name"] == relation else [before.names, *[renamed] * flows]
        )
        stable = _stable([build.tables[key] for build in baselines if key in build.tables])
        if after.names not in allowed or after.types != before.types:
            yield node["name"], f"has the columns {after.names}"
        elif before.bag(stable) != after.bag(stable):
            yield node["name"], "has other rows"
        elif (
            old not in after.names
            and old in before.names
            and old in map(str.lower, node["columns"])
        ):
            yield node["name"], "has stale YAML"


def _stable(tables: Sequence[Table]) -> list[int]:
    stable: list[int] = []
    for position, name in enumerate(tables[0].names):
        bags = [table.bag([*stable, position]) for table in tables]
        if name not in _CLOCK and all(bag == bags[0] for bag in bags):
            stable.append(position)
    return stable


def _exists(connection: duckdb.DuckDBPyConnection, relation: str | None) -> bool:
    try:
        return bool(relation and connection.sql(f"select * from {relation}").columns)
    except duckdb.Error:
        return False


def _read(connection: duckdb.DuckDBPyConnection, relation: str) -> Table:
    result = connection.sql(f"select * from {relation}")
    rows = [
        tuple(f"{v:.12g}" if isinstance(v, float) else repr(v) for v in row)
        for row in result.fetchall()
    ]
    return Table([name.lower() for name in result.columns], [str(t) for t in result.types], rows)
