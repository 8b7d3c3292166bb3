#!/usr/bin/env python3
"""Acceptance oracle for column-change repairs of dbt-duckdb projects. See README.md.

Nothing a repairer says is trusted: the oracle applies the column change and the repairer's
diff to its own copy, rebuilds it, and compares every model with the baseline.
"""

from __future__ import annotations

import argparse
import csv
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import yaml

Json = dict[str, Any]
TIMEOUT_S = 1800
RETRIES = 2
ROWS_DIFFER = "rows differ"
NOT_COPIED = {".git", ".venv", "venv", "target", "logs"}
SNAPSHOT_CLOCK = {"dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to"}
NO_TESTS = ("--exclude-resource-type", "test", "--exclude-resource-type", "unit_test")
# One thread, because a seed may back a source and dbt does not order it before its readers.
BUILD = ("build", "--threads=1", *NO_TESTS)
STATEFUL = ("incremental", "snapshot")
GIT_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "gauntlet"), ("EMAIL", "gauntlet@example.com"))
}


class GauntletError(Exception):
    """A step could not be carried out."""


class ParseError(GauntletError):
    """dbt refused the whole project before running any node."""


@dataclass
class Scenario:
    """One column change and what is expected of each node."""

    name: str
    kind: str  # rename | retype | drop
    column: str  # schema.table.column
    to: str = ""
    strategy: str = ""
    expect: dict[str, str] | None = None  # node -> repair | either | hold; None: unknown
    columns: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    cases: dict[str, Json] = field(default_factory=dict)

    @property
    def relation(self) -> str:
        return self.column.rpartition(".")[0].lower()

    @property
    def old(self) -> str:
        return self.column.rpartition(".")[2]

    def names_for(self, node: Node, column: str) -> list[str]:
        """The names an output column may have afterwards; none if it must disappear."""
        if self.expect is None and column == self.old.lower():
            if node.relation == self.relation:
                return [self.to.lower()]
            if self.strategy == "propagate" and node.materialized not in STATEFUL:
                return [column, self.to.lower()]
        names = self.columns.get(node.name, {}).get(column, [column])
        return names and sorted({column, *names})

    def unpropagated(self, node: Node) -> bool:
        """Whether the node kept a name that should have changed: safe, but not what was asked."""
        wanted = self.columns.get(node.name, {})
        names = {name for table in node.tables.values() for name in table.names}
        return any(name not in wanted.get(name, [name]) for name in names)

    def ddl(self) -> str:
        schema, table, column = map(quote, self.column.split("."))
        action = {
            "rename": f"rename column {column} to {quote(self.to)}",
            "retype": f"alter column {column} type {self.to}",
            "drop": f"drop column {column}",
        }[self.kind]
        return f"alter table {schema}.{table} {action}"


@dataclass
class Table:
    names: list[str]
    types: list[str]
    rows: list[tuple[object, ...]]

    def bag(self, positions: Sequence[int]) -> Counter[tuple[object, ...]]:
        return Counter(tuple(row[i] for i in positions) for row in self.rows)


@dataclass
class Node:
    """A scored unit: model, snapshot, singular test, or a source or seed that has tests."""

    name: str
    spec: Json
    files: set[str] = field(default_factory=set)
    tests: list[Json] = field(default_factory=list)  # name, column, ok, status, message
    tables: dict[str, Table] = field(default_factory=dict)  # by run
    error: str = ""

    @property
    def relation(self) -> str:
        return relation_of(self.spec)

    @property
    def materialized(self) -> str:
        return str(self.spec["config"].get("materialized", ""))

    @property
    def shape(self) -> tuple[str, bool]:
        return self.materialized, bool(self.spec["config"].get("contract", {}).get("enforced"))


@dataclass
class Repair:
    diff: bytes = b""
    held: set[str] = field(default_factory=set)


@dataclass
class Result:
    scenario: str
    node: str
    score: str  # right | missed | false
    why: str = ""


# --- processes and files ---------------------------------------------------------------------


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def brief(text: object) -> str:
    return " ".join(str(text).split())[:240]


def relation_of(spec: Json) -> str:
    return f"{spec['schema']}.{spec.get('alias') or spec.get('identifier')}".lower()


def load_yaml(path: Path) -> Json:
    return yaml.safe_load(path.read_bytes()) or {}


def run(command: Sequence[str], cwd: Path, stdin: bytes = b"", **env: str) -> bytes:
    """Return a command's stdout; raise with its output if it fails."""
    full_env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_")}
    full_env.update(GIT_IDENTITY, DO_NOT_TRACK="1", **env)
    # Files, not pipes: a worker that outlives the command would keep a pipe open.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        try:
            code = subprocess.run(
                command,
                cwd=cwd,
                input=stdin,
                env=full_env,
                stdout=out,
                stderr=err,
                timeout=TIMEOUT_S,
                check=False,
            ).returncode
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GauntletError(str(error)) from error
        out.seek(0)
        err.seek(0)
        if code:
            output = (err.read() + out.read()).decode(errors="replace")
            raise GauntletError(f"{Path(command[0]).name} exited {code}: {output}")
        return out.read()


def git(root: Path, *args: str, stdin: bytes = b"") -> bytes:
    return run(["git", *args], root, stdin, GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")


def git_paths(root: Path, *args: str, stdin: bytes = b"") -> list[str]:
    return [os.fsdecode(path) for path in git(root, *args, "-z", stdin=stdin).split(b"\0") if path]


def content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


def fingerprint(root: Path) -> dict[str, str]:
    """Hashes of every file, ignored ones and the warehouse included, and of git's HEAD."""
    hashes = {"HEAD": git(root, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD").decode()}
    for path in root.rglob("*"):
        name = path.relative_to(root)
        if path.is_file() and name.parts[0] != ".git":
            hashes[str(name)] = hashlib.sha256(path.read_bytes()).hexdigest()
    return hashes


def comparable(value: object) -> object:
    """A hashable form: numbers of any type compare by value, floats to 12 digits."""
    if isinstance(value, bool):
        return ("bool", value)
    if isinstance(value, float):
        return Decimal(f"{value:.12g}") if value - value == 0 else ("float", str(value))
    if isinstance(value, dict):
        return tuple((key, comparable(item)) for key, item in value.items())
    if isinstance(value, (list, tuple)):
        return tuple(map(comparable, value))
    return value


# --- building and observing a project ---------------------------------------------------------


@dataclass
class Workspace:
    """A private git checkout with the warehouse file inside and dbt's artifacts outside."""

    root: Path
    warehouse: str

    @classmethod
    def create(cls, project: Path, root: Path) -> Workspace:
        def skipped(folder: str, names: list[str]) -> set[str]:
            loops = {name for name in names if Path(folder, name).resolve() == project}
            return loops | (NOT_COPIED if Path(folder) == project else {".git"})

        shutil.copytree(project, root, ignore=skipped)
        space = cls(root, localize_profile(project, root))
        git(root, "init", "-q", "-b", "main", "--template=")
        (root / ".git/info").mkdir()
        (root / ".git/info/exclude").write_text("*.duckdb\n*.wal\n" + space.warehouse + "\n")
        git(root, "add", "-A")
        git(root, "commit", "-q", "-m", "Baseline")
        return space

    def copy(self, root: Path, *, keep_parse: bool = False) -> Workspace:
        """Copy the checkout. Keep dbt's parse cache only if no file will be edited."""
        space = Workspace(root, self.warehouse)
        shutil.copytree(self.root, root)
        if keep_parse:
            shutil.copytree(self.target, space.target)
        return space

    @property
    def target(self) -> Path:
        return self.root.with_name(self.root.name + "-target")

    def execute(self, sql: str) -> None:
        with duckdb.connect(self.root / self.warehouse) as connection:
            connection.execute(sql)

    def dbt(self, *args: str) -> dict[str, Json]:
        """Run dbt and return its results by node id. Failing nodes are results, not errors."""
        results = self.target / "run_results.json"
        results.unlink(missing_ok=True)
        places = ["--project-dir", ".", "--profiles-dir", "."]
        places += ["--target-path", str(self.target), "--log-path", str(self.target)]
        quiet = ["--quiet", "--no-use-colors", "--log-level-file", "none", "--no-fail-fast"]
        try:
            run(["dbt", *args, *places, *quiet], self.root)
        except GauntletError as error:
            if not results.exists():
                raise ParseError(str(error)) from error
        if not results.exists():
            return {}
        return {r["unique_id"]: r for r in json.loads(results.read_bytes())["results"]}

    def manifest(self) -> Json:
        manifest: Json = json.loads((self.target / "manifest.json").read_bytes())
        return manifest

    def first_run(self) -> dict[str, Node]:
        """Full refresh, then tests. They run apart so that a failing test skips no model."""
        built = self.dbt(*BUILD, "--full-refresh")
        manifest = self.manifest()
        has_tests = manifest["unit_tests"] or any(i.startswith("test.") for i in manifest["nodes"])
        nodes = collect_nodes(manifest, self.dbt("test") if has_tests else {})
        self.observe(nodes, built, "full refresh")
        return nodes

    def second_run(self, nodes: dict[str, Node], increment: str) -> None:
        """Let new data arrive, then run the incremental models and snapshots again."""
        stateful = {i: node for i, node in nodes.items() if node.materialized in STATEFUL}
        if stateful:
            if increment:
                self.execute(increment)
            selectors = [f"config.materialized:{kind}" for kind in STATEFUL]
            self.observe(stateful, self.dbt(*BUILD, "-s", *selectors), "second run")

    def observe(self, nodes: dict[str, Node], built: dict[str, Json], label: str) -> None:
        with duckdb.connect(self.root / self.warehouse, read_only=True) as connection:
            connection.execute("set file_search_path = ?", [str(self.root)])
            for node_id, node in nodes.items():
                if node.error or node.spec["resource_type"] not in ("model", "snapshot"):
                    continue
                outcome = built.get(node_id, {"status": "not run", "message": None})
                if node.materialized == "ephemeral":
                    query = node.spec.get("compiled_code")
                elif outcome["status"] == "success":
                    query = f"select * from {node.spec['relation_name']}"
                else:
                    node.error = f"{label}: {brief(outcome['message'] or outcome['status'])}"
                    continue
                if not query:
                    continue  # an ephemeral model that nothing compiled
                try:
                    relation = connection.sql(query)
                    node.tables[label] = Table(
                        [name.lower() for name in relation.columns],
                        [str(kind) for kind in relation.types],
                        [tuple(map(comparable, row)) for row in relation.fetchall()],
                    )
                except duckdb.Error as error:
                    node.error = f"{label}: {brief(error)}"


def localize_profile(project: Path, root: Path) -> str:
    """Point the copy's profile at a copy of the warehouse, and return that file's name."""

    def render(text: object) -> str:
        call = r"""\{\{\s*env_var\(\s*['"](\w+)['"]\s*(?:,\s*['"](.*?)['"]\s*)?\)\s*\}\}"""
        return re.sub(call, lambda m: os.environ.get(m[1], m[2] or ""), str(text))

    try:
        name = load_yaml(root / "dbt_project.yml")["profile"]
        profile = load_yaml(root / "profiles.yml")[name]
        target = render(profile.get("target", "default"))
        output = profile["outputs"][target]
    except KeyError as error:
        raise GauntletError(f"cannot resolve the project's profile: no {error}") from error
    path = render(output.get("path", ":memory:"))
    if output["type"] != "duckdb" or output.get("attach") or re.search(r"\{\{|^\w*:", path):
        raise GauntletError("the profile must name one local DuckDB file, with no attachments")
    local = Path(path).name
    for suffix in ("", ".wal"):
        if (project / (path + suffix)).is_file():
            shutil.copyfile(project / (path + suffix), root / (local + suffix))
    private = {"target": target, "outputs": {target: {**output, "path": local}}}
    if private != profile:
        (root / "profiles.yml").write_text(yaml.safe_dump({name: private}))
    return local


def collect_nodes(manifest: Json, tested: dict[str, Json]) -> dict[str, Node]:
    """Group the manifest into scored units, each with its tests and the files defining it."""
    specs = {**manifest["nodes"], **manifest["sources"], **manifest["unit_tests"]}

    def files(spec: Json) -> set[str]:
        if spec["package_name"] != manifest["metadata"]["project_name"]:
            return set()
        found: set[str] = set()
        seen: set[str] = set()
        todo = [spec]
        while todo:
            item = todo.pop()
            if item["package_name"] == spec["package_name"]:
                found.add(item["original_file_path"])
                found.add((item.get("patch_path") or "").split("://")[-1])
                macros = set(item.get("depends_on", {}).get("macros", [])) - seen
                seen |= macros
                todo += [manifest["macros"][macro] for macro in macros]
        return found - {""}

    def owner(spec: Json) -> str:
        parents = spec["depends_on"]["nodes"]
        if spec["resource_type"] == "unit_test":
            return str(parents[0])
        subject = spec.get("test_metadata", {}).get("kwargs", {}).get("model", "")
        for parent in (specs[p] for p in parents if p.startswith("source.")):
            if f"source('{parent['source_name']}', '{parent['name']}')" in subject:
                return str(parent["unique_id"])
        return str(spec.get("attached_node") or spec["unique_id"])

    nodes: dict[str, Node] = {}

    def unit(node_id: str) -> Node:
        if node_id not in nodes:
            spec = specs[node_id]
            name = ".".join(filter(None, [spec.get("source_name"), spec["name"]]))
            nodes[node_id] = Node(name, spec, files(spec))
        return nodes[node_id]

    for node_id, spec in specs.items():
        if spec["resource_type"] in ("model", "snapshot"):
            unit(node_id)
        elif node_id in tested and spec["resource_type"] in ("test", "unit_test"):
            node, result = unit(owner(spec)), tested[node_id]
            node.files |= files(spec)
            node.tests.append(
                {
                    "name": spec["name"],
                    "column": (spec.get("column_name") or "").lower(),
                    "ok": result["status"] == "pass",
                    "status": result["status"],
                    "message": brief(result["message"] or result["status"]),
                }
            )
    return nodes


# --- repairers --------------------------------------------------------------------------------


def product_repair(command: list[str], scenario: Scenario, root: Path, home: Path) -> Repair:
    def call(*args: str) -> bytes:
        return run([*command, *args], root, REMEDIATION_HOME=str(home))

    call("init", "--dbt", str(root))
    change = [scenario.kind, scenario.column, *filter(None, [scenario.to])]
    strategy = ["--strategy", scenario.strategy] if scenario.strategy else []
    output = call("plan", *change, *strategy, "--json")
    try:
        plan = json.loads(output)
        migration, _, _ = (plan[key] for key in ("migration_id", "state", "plan_digest"))
        verdicts = [(c["name"], c["verdict"]) for c in plan["consumers"]]
    except (ValueError, KeyError, TypeError) as error:
        raise GauntletError(f"plan --json breaks the contract: {error!r}") from error
    if unknown := {verdict for _, verdict in verdicts} - {"repaired", "unaffected", "held"}:
        raise GauntletError(f"plan --json has unknown verdicts: {unknown}")
    return Repair(call("diff", str(migration)), {n for n, v in verdicts if v == "held"})


def reference_repair(patch: Path) -> Repair:
    """A patch whose preamble has one `held: NAME` line for each node it holds."""
    diff = patch.read_bytes()
    held = {name.decode() for name in re.findall(rb"^held: (\S+)", diff, re.MULTILINE)}
    return Repair(diff if b"diff --git" in diff else b"", held)


def replace_repair(scenario: Scenario, scratch: Workspace) -> Repair:
    """Whole-word text replacement. Only a rename has a word to put in."""
    if scenario.kind == "rename":
        word = re.compile(rb"\b" + re.escape(scenario.old.encode()) + rb"\b")
        for name in git_paths(scratch.root, "ls-files"):
            path = scratch.root / name
            path.write_bytes(word.sub(scenario.to.encode(), path.read_bytes()))
    return Repair(git(scratch.root, "diff"))


# --- the trial --------------------------------------------------------------------------------


def rename_csv_header(path: Path, old: str, new: str, delimiter: str) -> None:
    text = path.read_bytes().decode("utf-8-sig")
    header = text.splitlines()[0]
    cells = next(csv.reader([header], delimiter=delimiter))
    with path.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, delimiter=delimiter, lineterminator="")
        writer.writerow([new if cell.lower() == old.lower() else cell for cell in cells])
        out.write(text[len(header) :])


def change_producer(root: Path, producer: Json, scenario: Scenario) -> None:
    """Rename the column in the seed or model that produces it."""
    path = root / producer["original_file_path"]
    if producer["resource_type"] == "seed":
        delimiter = producer["config"].get("delimiter", ",")
        rename_csv_header(path, scenario.old, scenario.to, delimiter)
    else:
        head = f"select * rename ({quote(scenario.old)} as {quote(scenario.to)}) from (\n"
        path.write_bytes(head.encode() + path.read_bytes() + b"\n)\n")


def apply_diff(root: Path, diff: bytes, producer: Json | None) -> None:
    """Apply all but the producer's own file, which the oracle changes itself."""
    if not diff.strip():
        return
    touched = {
        line.split("\t", 2)[-1] for line in git_paths(root, "apply", "--numstat", stdin=diff)
    }
    ignored = git_paths(root, "ls-files", "--others", "--ignored", "--exclude-standard")
    if barred := touched & {"profiles.yml", *ignored}:
        raise GauntletError(f"the diff edits the profile or an uncommitted file: {sorted(barred)}")
    skip = [f"--exclude={producer['original_file_path']}"] if producer else []
    git(root, "apply", "--whitespace=nowarn", *skip, stdin=diff)


def revert_unparsable(trial: Workspace, base: Path, changed: list[str], error: str) -> set[str]:
    """Revert the patched files that stop dbt parsing, so the others can still be judged."""
    patched = {name: content(trial.root / name) for name in changed}

    def parse_with(names: list[str]) -> str:
        for name in changed:
            data = patched[name] if name in names else content(base / name)
            (trial.root / name).unlink(missing_ok=True)
            if data is not None:
                (trial.root / name).parent.mkdir(parents=True, exist_ok=True)
                (trial.root / name).write_bytes(data)
        try:
            trial.dbt("ls", "--no-partial-parse")  # unlike `parse`, this also finds cycles
        except ParseError as failure:
            return str(failure)
        return ""

    kept, culprits = list(changed), set()
    while error:
        if not kept:
            raise GauntletError(f"dbt fails even without the patch: {error}")
        suspects = [name for name in kept if name in error]
        if len(suspects) != 1:  # dbt does not say: bisect for the first file that breaks it
            good, bad = 0, len(kept)
            while bad - good > 1:
                middle = (good + bad) // 2
                good, bad = (good, middle) if parse_with(kept[:middle]) else (middle, bad)
            suspects = [kept[bad - 1]]
        culprits.add(suspects[0])
        kept.remove(suspects[0])
        error = parse_with(kept)
    return culprits


def stable_positions(node: Node, label: str, twins: list[Node]) -> list[int] | None:
    """The columns that agree between all baseline builds; None if not even row counts do."""
    table = node.tables[label]
    positions = [i for i, name in enumerate(table.names) if name not in SNAPSHOT_CLOCK]
    others = [twin.tables[label] for twin in twins if label in twin.tables]
    if any(other.names != table.names or len(other.rows) != len(table.rows) for other in others):
        return None
    if all(other.bag(positions) == table.bag(positions) for other in others):
        return positions
    stable: list[int] = []
    for i in positions:
        if all(other.bag([*stable, i]) == table.bag([*stable, i]) for other in others):
            stable.append(i)
    return stable


def unstable_columns(node: Node, twins: list[Node]) -> list[str]:
    names: set[str] = set()
    for label, table in node.tables.items():
        stable = stable_positions(node, label, twins) or []
        names |= {name for i, name in enumerate(table.names) if i not in stable}
    return sorted(names - SNAPSHOT_CLOCK)


def differences(
    scenario: Scenario, old: Node, new: Node, twins: list[Node], held: set[str]
) -> Iterator[str]:
    """Every way in which the rebuilt node does not behave like the baseline, held tests aside."""
    if new.error:
        yield new.error
    if new.shape != old.shape:
        yield f"materialization or contract changed from {old.shape} to {new.shape}"
    for label, before in old.tables.items():
        after = new.tables.get(label)
        if after is None:
            yield f"{label}: not built"
            continue
        allowed = [scenario.names_for(old, name) for name in before.names]
        kept = [i for i, names in enumerate(allowed) if names]
        if len(kept) != len(after.names) or any(
            name not in allowed[i] for i, name in zip(kept, after.names, strict=True)
        ):
            yield f"columns {after.names}, expected {['|'.join(allowed[i]) for i in kept]}"
            continue
        if scenario.kind != "retype" and after.types != [before.types[i] for i in kept]:
            yield f"types {after.types}, expected {[before.types[i] for i in kept]}"
        stable = stable_positions(old, label, twins)
        if stable is not None:
            want = before.bag([i for i in kept if i in stable])
            got = after.bag([j for j, i in enumerate(kept) if i in stable])
            if want != got:
                lost, gained = (want - got).total(), (got - want).total()
                yield f"{label}: {ROWS_DIFFER}: {lost} lost, {gained} gained"
        documented = {name.lower() for name in new.spec["columns"]}
        documented -= {test["column"] for test in new.tests if test["name"] in held}
        if stale := documented & (set(before.names) - set(after.names)):
            yield f"its YAML still describes {sorted(stale)}"
    # A test may fail as it did before, even under the name that the rename gives it.
    before_tests = [test for node in (old, *twins) for test in node.tests]
    failed = {(test["name"], test["status"]) for test in before_tests if not test["ok"]}
    failed |= {(name.replace(scenario.old, scenario.to), status) for name, status in failed}
    flaky = {name for name, _ in failed}
    due = [t for t in old.tests if t["name"] not in flaky and scenario.names_for(old, t["column"])]
    failing = [t for t in new.tests if not t["ok"] and t["name"] not in held]
    if failing := [test for test in failing if (test["name"], test["status"]) not in failed]:
        yield f"test {failing[0]['name']}: {failing[0]['message']}"
    elif sum(test["ok"] or test["name"] in held for test in new.tests) < len(due):
        yield "a test was removed or disabled"


def vandalism(scenario: Scenario, node: Node, base: Path, trial: Path) -> Iterator[str]:
    """Protected text or line endings that the patch did not preserve."""
    case = scenario.cases.get(node.name, {})
    for name in sorted({*node.files, *case.get("files", [])}):
        before, after = content(base / name) or b"", content(trial / name) or b""
        for text in case.get("keep", []):
            if after.count(text.encode()) < before.count(text.encode()):
                yield f"protected text changed in {name}: {text!r}"
        if 0 < before.count(b"\r\n") == before.count(b"\n") and re.search(rb"(?<!\r)\n", after):
            yield f"CRLF line endings lost in {name}"


class Gauntlet:
    """A built baseline, against which any number of scenarios can be scored."""

    def __init__(self, project: Path, work: Path, suite: Path | None) -> None:
        self.work, self.increment = work, ""
        self.base = Workspace.create(project, work / "baseline")
        if suite:
            self.base.execute((suite / "setup.sql").read_text(encoding="utf-8"))
            self.increment = (content(suite / "increment.sql") or b"").decode()
        else:
            self.base.dbt("seed", "--full-refresh")  # sources may be backed by seeds
        self.nodes = self.base.first_run()
        self.controls: list[dict[str, Node]] = []  # repeat builds, which expose unstable rows
        if not suite:
            self.add_control()
        self.base.copy(work / "later", keep_parse=True).second_run(self.nodes, self.increment)
        for node_id, node in list(self.nodes.items()):
            failures = [test["message"] for test in node.tests if not test["ok"]]
            if suite and (node.error or failures):
                raise GauntletError(f"baseline: {node.name}: {node.error or failures[0]}")
            if node.error:
                print(f"not scored, baseline fails: {node.name}: {node.error}", file=sys.stderr)
                del self.nodes[node_id]
        if not self.nodes:
            raise GauntletError("the baseline has no model that builds")

    def add_control(self) -> None:
        twin = self.base.copy(self.work / f"control-{len(self.controls)}", keep_parse=True)
        self.controls.append(twin.first_run())
        twin.second_run(self.controls[-1], self.increment)

    def twins(self, node_id: str) -> list[Node]:
        return [control[node_id] for control in self.controls if node_id in control]

    def ask(self, scenario: Scenario, args: argparse.Namespace, folder: Path) -> Repair:
        checkout = self.base.copy(folder / "checkout")
        if args.repairer == "replace":
            return replace_repair(scenario, checkout)
        if args.repairer == "reference":
            return reference_repair(args.reference / f"{scenario.name}.patch")
        if args.repairer == "none":
            return Repair()
        before = fingerprint(checkout.root)
        repair = product_repair(args.remediate, scenario, checkout.root, folder / "home")
        if touched := {name for name, _ in before.items() ^ fingerprint(checkout.root).items()}:
            raise GauntletError(f"planning modified the checkout or warehouse: {sorted(touched)}")
        return repair

    def producer(self, scenario: Scenario) -> Json | None:
        """The seed or model behind the changed relation; None if dbt does not build it."""
        manifest = self.base.manifest()
        for spec in manifest["nodes"].values():
            if relation_of(spec) != scenario.relation:
                continue
            if (
                scenario.kind != "rename"
                or spec["package_name"] != manifest["metadata"]["project_name"]
                or spec["config"].get("materialized") in STATEFUL
                or spec.get("language") == "python"
            ):
                raise GauntletError(
                    f"cannot change {scenario.relation}: of what dbt builds, only a column of the "
                    "project's own seeds and non-incremental SQL models can be renamed"
                )
            return dict(spec)
        return None

    def score(self, scenario: Scenario, args: argparse.Namespace) -> list[Result]:
        named = {*(scenario.expect or {}), *scenario.columns, *scenario.cases}
        if unknown := named - {node.name for node in self.nodes.values()}:
            raise GauntletError(f"{scenario.name} names unknown nodes: {sorted(unknown)}")
        folder = self.work / f"scenario-{scenario.name}"
        producer, trial = self.producer(scenario), self.base.copy(folder / "trial")
        if not producer or producer["resource_type"] == "seed":
            trial.execute(scenario.ddl())
        elif not any(
            node.relation == scenario.relation and scenario.old.lower() in table.names
            for node in self.nodes.values()
            for table in node.tables.values()
        ):
            raise GauntletError(f"the baseline has no column {scenario.column}")
        try:
            repair = self.ask(scenario, args, folder)
            apply_diff(trial.root, repair.diff, producer)
        except GauntletError as error:
            print(error, file=sys.stderr)
            return [Result(scenario.name, "(repairer)", "false", brief(error))]
        edited = git_paths(trial.root, "diff", "--name-only")
        added = git_paths(trial.root, "ls-files", "--others", "--exclude-standard")
        if producer:
            change_producer(trial.root, producer, scenario)

        faults = self.text_faults(scenario, trial, edited)
        try:
            rebuilt = trial.first_run()
        except ParseError as error:
            for name in revert_unparsable(trial, self.base.root, edited + added, str(error)):
                for culprit in self.owners(scenario, name) or [name]:
                    faults.setdefault(culprit, []).append(f"{name} stops dbt from parsing")
            rebuilt = trial.first_run()
        trial.second_run(rebuilt, self.increment)

        def judge(node_id: str, nodes: dict[str, Node]) -> tuple[str, str]:
            return self.judge(scenario, node_id, nodes.get(node_id), repair, faults, edited)

        verdicts = {node_id: judge(node_id, rebuilt) for node_id in self.nodes}
        # Two builds can agree by chance, so in an unknown project other rows must be reproduced.
        for _ in range(RETRIES if self.controls else 0):
            if doubtful := [i for i, (_, why) in verdicts.items() if ROWS_DIFFER in why]:
                self.add_control()
                rebuilt = trial.first_run()
                trial.second_run(rebuilt, self.increment)
                verdicts.update({node_id: judge(node_id, rebuilt) for node_id in doubtful})

        results = []
        for node_id, node in sorted(self.nodes.items(), key=lambda item: item[1].name):
            results.append(Result(scenario.name, node.name, *verdicts[node_id]))
            if blind := unstable_columns(node, self.twins(node_id)):
                print(f"not compared, differs between builds: {node.name} {blind}", file=sys.stderr)
        for name in sorted(faults.keys() - self.nodes.keys()):
            results.append(Result(scenario.name, name, "false", faults[name][0]))
        return results

    def owners(self, scenario: Scenario, file: str) -> list[str]:
        return [
            node_id
            for node_id, node in self.nodes.items()
            if file in node.files or file in scenario.cases.get(node.name, {}).get("files", [])
        ]

    def text_faults(
        self, scenario: Scenario, trial: Workspace, edited: list[str]
    ) -> dict[str, list[str]]:
        """Faults of the patch as text, by node id (or by file name if no node owns it)."""
        faults = {
            node_id: list(vandalism(scenario, node, self.base.root, trial.root))
            for node_id, node in self.nodes.items()
        }
        if scenario.expect is not None:
            for name in edited:
                owners = self.owners(scenario, name)
                if not any(self.nodes[owner].name in scenario.expect for owner in owners):
                    for culprit in owners or [name]:
                        faults.setdefault(culprit, []).append(f"{name} needed no change")
        return faults

    def judge(
        self,
        scenario: Scenario,
        node_id: str,
        new: Node | None,
        repair: Repair,
        faults: dict[str, list[str]],
        edited: list[str],
    ) -> tuple[str, str]:
        old = self.nodes[node_id]
        expected = (scenario.expect or {}).get(old.name)
        if faults[node_id]:
            return "false", faults[node_id][0]
        names = {old.name, node_id}
        if all(node.name != old.spec["name"] for node in self.nodes.values()):
            names.add(old.spec["name"])  # a source, by its bare table name
        held = ("right" if expected in ("hold", "either") else "missed"), "held"
        tests = old.tests + (new.tests if new else [])
        held_tests = repair.held & {test["name"] for test in tests}
        held_tests -= {test["name"] for test in old.tests if not test["ok"]}
        if repair.held & names:
            own_file = old.spec["original_file_path"]
            if own_file in edited and own_file.endswith((".sql", ".py")):
                return "false", "held, yet its file is patched"
            if old.spec["resource_type"] != "test" or old.tests[0]["ok"]:
                return held
        if new is None:
            return "false", "it, or all of its tests, left the project"
        problem = next(differences(scenario, old, new, self.twins(node_id), repair.held), "")
        if expected == "hold":
            return "false", f"must be held ({problem or 'no difference on this data'})"
        if problem:
            return "false", problem
        if scenario.unpropagated(new):
            return "missed", "works, but keeps the old name"
        return held if held_tests else ("right", "")


# --- command line -----------------------------------------------------------------------------


def load_scenarios(suite: Path, only: str | None) -> list[Scenario]:
    cases, scenarios = load_yaml(suite / "cases.yml"), []
    for path in sorted((suite / "scenarios").glob("*.yml")):
        if only in (None, path.stem):
            spec = load_yaml(path)
            expect = {n: kind for kind in ("repair", "either", "hold") for n in spec.get(kind, [])}
            columns = spec.get("columns", {})
            scenarios.append(
                Scenario(path.stem, **spec["change"], expect=expect, columns=columns, cases=cases)
            )
    if not scenarios:
        raise GauntletError(f"no scenario {only or ''} in {suite}")
    return scenarios


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", nargs="?", type=path, metavar="SUITE_DIR")
    parser.add_argument("--scenario", metavar="NAME", help="default: all of the suite's")
    parser.add_argument("--project", type=path, metavar="DIR", help="any dbt-duckdb project")
    parser.add_argument("--rename", metavar="SCHEMA.TABLE.COLUMN=NEW", help="with --project")
    parser.add_argument("--strategy", choices=["contain", "propagate"], default="contain")
    repairers = ["product", "reference", "replace", "none"]
    parser.add_argument("--repairer", choices=repairers, default="product")
    parser.add_argument("--remediate", type=shlex.split, default="remediate", metavar="CMD")
    parser.add_argument("--reference", type=path, metavar="DIR", help="holds SCENARIO.patch")
    parser.add_argument("--max-missed", type=int, default=0, metavar="N")
    parser.add_argument("--json", action="store_true", help="print one JSON object instead")
    args = parser.parse_args()
    if bool(args.suite) == bool(args.project) or bool(args.project) != bool(args.rename):
        parser.error("give either SUITE_DIR, or --project with --rename")
    if args.rename and not re.fullmatch(r"[^.=]+\.[^.=]+\.[^.=]+=[^=]+", args.rename):
        parser.error("--rename takes SCHEMA.TABLE.COLUMN=NEW")
    if args.repairer == "reference" and not args.reference:
        if not args.suite:
            parser.error("--repairer reference needs --reference here")
        args.reference = args.suite.parent / "reference" / args.suite.name
    if args.repairer == "product":
        program = shutil.which(args.remediate[0]) if args.remediate else None
        if not program:
            parser.error(f"command not found: {shlex.join(args.remediate)}")
        args.remediate[0] = str(Path(program).absolute())
    return args


def tally(results: list[Result]) -> str:
    count = Counter(result.score for result in results)
    scores = ", ".join(f"{count[score]} {score}" for score in ("right", "missed", "false"))
    return f"{scores} of {len(results)}"


def main() -> int:
    args = parse_arguments()
    results: list[Result] = []
    try:
        if args.suite:
            scenarios = load_scenarios(args.suite, args.scenario)
        else:
            column, new = args.rename.split("=")
            scenarios = [Scenario(f"rename-{args.strategy}", "rename", column, new, args.strategy)]
        with tempfile.TemporaryDirectory(prefix="gauntlet-") as work:
            project = args.project or args.suite / "project"
            gauntlet = Gauntlet(project, Path(work).resolve(), args.suite)
            for scenario in scenarios:
                scored = gauntlet.score(scenario, args)
                results += scored
                if not args.json:
                    for result in scored:
                        if result.score != "right":
                            mark = "FALSE " if result.score == "false" else "missed"
                            print(f"  {mark} {result.node}: {result.why}")
                    print(f"{scenario.name}: {tally(scored)}", flush=True)
    except (GauntletError, OSError, duckdb.Error, yaml.YAMLError) as error:
        print(f"gauntlet: {error}", file=sys.stderr)
        return 2
    count = Counter(result.score for result in results)
    if args.json:
        totals = {score: count[score] for score in ("right", "missed", "false")}
        print(json.dumps({**totals, "total": len(results), "results": [*map(asdict, results)]}))
    print(tally(results), file=sys.stderr if args.json else sys.stdout)
    return int(count["false"] > 0 or count["missed"] > args.max_missed)


if __name__ == "__main__":
    sys.exit(main())
