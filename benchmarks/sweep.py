"""Renames sampled columns of a dbt-duckdb project, and judges each repair by rebuilding.

    python -m benchmarks.sweep PROJECT --renames 40 [--seed 1]

PROJECT is a git checkout with its packages installed and a profiles.yml that names one DuckDB file
inside it. It is copied, and never changed. Building it runs its code.
"""

import argparse
import json
import random
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from benchmarks.rebuild import Build, Checkout, faults
from remediation_defs.delivery.migrations import open_migration
from remediation_defs.kinds import open_kind
from remediation_defs.model.change import Action, Change, SchemaChange, Strategy
from remediation_defs.model.consumer import Verdict
from remediation_defs.model.home import Home
from remediation_defs.model.migration import KindName
from remediation_defs.model.relation import quote
from remediation_defs.model.settings import Settings
from remediation_defs.model.stages import Verification
from remediation_defs.report.diff import unified_diff
from resources.dbt.reader import describe_checkout
from resources.services import Services

_NO_SEEDS = ("--exclude-resource-type", "seed")


@dataclass(frozen=True)
class Rename:
    relation: str  # as dbt writes it
    column: str
    strategy: Strategy
    stored: bool  # a source or a seed, rather than a model

    @property
    def to(self) -> str:
        return f"{self.column}_renamed"


def sample(baseline: Build, seed: int) -> list[Rename]:
    """Every column of a source, seed or model that a model reads, in random order."""
    manifest, columns = baseline.manifest, set()
    for key, table in baseline.tables.items():
        node = manifest["nodes"].get(key) or manifest["sources"][key]
        is_read = any(child.startswith("model.") for child in manifest["child_map"][key])
        if is_read and node["package_name"] == manifest["metadata"]["project_name"]:
            stored = node["resource_type"] in ("source", "seed")
            columns.update((node["relation_name"], name, stored) for name in table.names)
    chance = random.Random(seed)
    order = chance.sample(sorted(columns), len(columns))
    return [Rename(r, name, chance.choice(list(Strategy)), stored) for r, name, stored in order]


class Sweep:
    def __init__(self, project: Path, work: Path) -> None:
        self._work = work
        self._base = Checkout(project).copy(work / "base")
        self._base.dbt("seed", "--full-refresh")  # sources may be backed by seeds
        self.baselines = [self._base.build(*_NO_SEEDS), self._control()]
        self.population = self._base.copy(work / "trial").build()
        settings = Settings(repositories=(describe_checkout(self._base.folder),))
        self._services = Services(Home(work / "home"), settings)

    def score(self, rename: Rename) -> tuple[str, list[str]]:
        """`repaired`, `held`, `false`, or `no edit` where no consumer's code had to change."""
        plan = self._plan(rename)
        held = [f for f in plan.findings if f.verdict is Verdict.HELD]
        wrong = [
            f"{name} {fault}"
            for name, fault in self._faults(rename, plan)
            if name not in {f.consumer.name for f in held}
        ]
        if wrong:
            return "false", wrong
        if held:
            return "held", [f"{f.consumer.name} {f.reason}: {f.detail}" for f in held]
        consumers = [f for f in plan.findings if f.consumer.hops and f.verdict is Verdict.REPAIRED]
        return "repaired" if consumers else "no edit", sorted({f.reason for f in consumers})

    def _plan(self, rename: Rename) -> Verification:
        change = Change(
            action=Action.RENAME, relation=rename.relation, column=rename.column, to=rename.to
        )
        asked = SchemaChange(changes=(change,), strategy=rename.strategy)
        with closing(open_kind(KindName.SCHEMA_CHANGE, self._services)) as kind:
            migration = open_migration(self._services, kind.resolve(asked.model_dump(mode="json")))
            impact = kind.impact(migration)
            return kind.verify(migration, impact, kind.prepare(migration, impact))

    def _faults(self, rename: Rename, plan: Verification) -> list[tuple[str, str]]:
        trial = self._base.copy(self._work / "trial")
        if diff := unified_diff(plan.patches):
            subprocess.run(["git", "apply"], cwd=trial.folder, input=diff.encode(), check=True)
        if rename.stored:
            trial.execute(
                f"alter table {rename.relation} rename {quote(rename.column)} to {quote(rename.to)}"
            )
        rebuilt = trial.build(*_NO_SEEDS)

        def found() -> list[tuple[str, str]]:
            flows = rename.strategy is Strategy.PROPAGATE
            return [
                *faults(
                    self.baselines, rebuilt, rename.relation, rename.column, rename.to, flows=flows
                )
            ]

        if any("rows" in fault for _, fault in found()):
            self.baselines.append(self._control())  # a clock may have moved on since the others
        return found()

    def _control(self) -> Build:
        return self._base.copy(self._work / "control").build(*_NO_SEEDS)


def sweep(project: Path, renames: int, seed: int) -> Iterator[dict[str, object]]:
    """Goes on until that many renames have needed an edit."""
    with tempfile.TemporaryDirectory(prefix="sweep-") as work:
        run = Sweep(project, Path(work))
        for rename in sample(run.population, seed):
            if renames == 0:
                break
            result, details = run.score(rename)
            renames -= result != "no edit"
            yield {"result": result, **vars(rename), "details": details}


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("project", type=Path)
    parser.add_argument("--renames", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    options, totals = parser.parse_args(), Counter[object]()
    for row in sweep(options.project.resolve(), options.renames, options.seed):
        totals[row["result"]] += 1
        print(json.dumps(row), flush=True)
    print(json.dumps({name: totals[name] for name in ("repaired", "held", "false", "no edit")}))
    return int(totals["false"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
