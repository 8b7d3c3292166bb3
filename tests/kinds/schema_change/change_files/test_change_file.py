import re
from pathlib import Path

import duckdb
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from remediation_defs.kinds.schema_change.change_file import (
    MAX_BYTES,
    ensure_nothing_blocks,
    open_change_file,
)
from remediation_defs.model.change import Action, Strategy
from remediation_defs.model.errors import BadInput

HERE = Path(__file__).parent
CASES = yaml.safe_load((HERE / "cases.yml").read_text(encoding="utf-8"))


def read_changes(path):
    found = open_change_file(path)
    ensure_nothing_blocks(path, found)
    return found.request


def written(folder, name, text, encoding="utf-8", newline="\n"):
    (folder / name).write_text(text, encoding=encoding, newline=newline)
    return folder / name


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
@pytest.mark.parametrize("name", [name for name in CASES if "changes" in CASES[name]])
def test_a_file_gives_its_changes_in_todays_names(tmp_path, name, encoding, newline):
    request = read_changes(written(tmp_path, name, CASES[name]["text"], encoding, newline))
    found = [f"{c} using {c.using}" if c.using else str(c) for c in request.changes]
    assert found == CASES[name]["changes"]


@pytest.mark.parametrize("name", [name for name in CASES if "refused" in CASES[name]])
def test_a_faulty_file_is_refused_with_its_line(tmp_path, name):
    code, words = CASES[name]["refused"]
    with pytest.raises(BadInput, match=re.escape(words)) as refusal:
        read_changes(written(tmp_path, name, CASES[name]["text"]))
    assert refusal.value.code == code


def test_yaml_may_choose_the_strategy_and_a_tolerance(tmp_path):
    text = "strategy: Propagate\ntolerance: 0.01\nchanges: [{drop: t.a}]"
    request = read_changes(written(tmp_path, "changes.yml", text))
    assert (request.strategy, request.tolerance) == (Strategy.PROPAGATE, 0.01)


def test_an_oversized_file_is_refused(tmp_path):
    with pytest.raises(BadInput, match="larger than"):
        read_changes(written(tmp_path, "dump.sql", " " * (MAX_BYTES + 1)))


def test_the_manuals_two_examples_mean_the_same(tmp_path):
    page = (HERE.parents[3] / "docs/change-files.md").read_text(encoding="utf-8")
    examples = re.findall(r"```(sql|yaml)\n((?:begin|strategy).*?)```", page, re.DOTALL)
    as_sql, as_yaml = (read_changes(written(tmp_path, f"a.{k}", text)) for k, text in examples)
    assert as_sql.changes == as_yaml.changes


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from("abcxy"), st.sampled_from("abcxy-")), max_size=12))
def test_folded_changes_leave_the_table_as_duckdb_does(tmp_path_factory, steps):
    script = ["alter table t drop unused"]
    with duckdb.connect() as engine:
        engine.execute("create table t as select 'a' a, 'b' b, 'c' c, 'kept' kept")
        for old, new in steps:
            action = f"drop {old}" if new == "-" else f"rename {old} to {new}"
            try:
                engine.execute(f"alter table t {action}")
            except duckdb.Error:
                continue
            script.append(f"alter table t {action}")
        result = engine.sql("from t")
        expected = dict(zip(result.fetchall()[0], result.columns, strict=True))
    names = {name: name for name in ("a", "b", "c", "kept", "unused")}
    path = written(tmp_path_factory.mktemp("fold"), "a.sql", ";".join(script))
    for change in read_changes(path).changes:
        names[change.column] = None if change.action == Action.DROP else change.to
    assert {old: new for old, new in names.items() if new} == expected
