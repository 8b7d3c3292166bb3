"""Cases for the repair of YAML: a change to the sample project, and what must come of it."""

import difflib
from pathlib import Path

import yaml

from remediation_defs.consumers.dbt.properties.update import edit_properties
from remediation_defs.model.home import Home
from remediation_defs.model.relation import Column
from remediation_defs.model.settings import Settings
from remediation_defs.model.table_diff import TableDiff
from resources.dbt.reader import describe_checkout, open_projects
from resources.services import Services
from tests.support.repos import make_repo

FOLDER = Path(__file__).parents[1] / "consumers/dbt/properties"
FILES = {
    path.relative_to(FOLDER / "project").as_posix(): path.read_text(encoding="utf-8")
    for path in (FOLDER / "project").rglob("*")
    if path.is_file()
}
COLUMNS = [
    *("order_id", "user_id", "coupon", "total", "loaded_at", "seen_at", "referrer", "visits"),
    *("Full Name", "Page Name", "code", "rate", "note", "label", "date_day"),
]


def read_cases():
    return yaml.safe_load((FOLDER / "cases.yml").read_text(encoding="utf-8"))


def parsed(folder, files):
    checkout = make_repo(folder / "shop", files)
    settings = Settings(repositories=(describe_checkout(checkout),))
    return open_projects(Services(Home(folder / "home"), settings))[0]


def node_named(project, name):
    (node,) = [n for key, n in project.nodes.items() if key.split(".", 2)[2] == name]
    return node


def run_case(project, files, case):
    """A case shifts its `producers` by request, and the models that are `following` them."""
    producers = [node_named(project, name) for name in case.get("producers", [])]
    following = [node_named(project, name) for name in case.get("following", [])]
    diffs = {
        node.unique_id: TableDiff(
            node.relation,
            tuple(Column(name, "VARCHAR") for name in COLUMNS),
            renamed=case.get("rename", {}),
            retyped=case.get("retype", {}),
            dropped=frozenset(case.get("drop", [])),
            moved_to=case.get("move", ""),
        )
        for node in producers + following
    }
    return edit_properties(project, files.get, diffs, producers=[n.unique_id for n in producers])


def patched(files, edits):
    result, reached = dict(files), {}
    for edit in sorted(set(edits), reverse=True):
        assert edit.end <= reached.get(edit.path, edit.end), f"{edit} overlaps another edit"
        reached[edit.path] = edit.start
        text = result.get(edit.path, "")
        result[edit.path] = text[: edit.start] + edit.text + text[edit.end :]
    return result


def edits_of(result):
    return [edit for edits in result.edits.values() for edit in edits]


def changed_lines(before, after):
    lines = []
    for path in sorted(after):
        old, new = before.get(path, "").splitlines(), after[path].splitlines()
        for line in list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]:
            lines.append(f"{path}:{line.split()[1][1:].split(',')[0]}" if line[0] == "@" else line)
    return "".join(f"{line}\n" for line in lines)


def outcome(project, files, case):
    result = run_case(project, files, case)
    found = {
        "holds": {
            project.nodes[key].name: f"{hold.reason} at {hold.path}:{hold.line}"
            for key, hold in result.holds.items()
        },
        "contain": sorted(key.split(".", 2)[2] for key in result.contain),
        "removed_tests": sorted(project.nodes[key].name for key in result.removed_tests),
        "diff": changed_lines(files, patched(files, edits_of(result))),
    }
    return {key: value for key, value in found.items() if value}
