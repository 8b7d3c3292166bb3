from pathlib import Path, PurePath

import pytest
import yaml

from remediation_defs.kinds.schema_change.change_file import read_change_file
from remediation_defs.model.errors import BadInput

CASES = yaml.safe_load(Path(__file__).with_name("migrations.yml").read_text(encoding="utf-8"))


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_a_migration_gives_its_changes_and_what_blocks(name, is_named):
    case = CASES[name]
    text = case["text"] if is_named else "\ufeff" + case["text"].replace("\n", "\r\n")
    found = read_change_file(PurePath(name if is_named else "standard input"), text.encode())
    assert [f"{c} using {c.using}" if c.using else str(c) for c in found.changes] == case["changes"]
    expected = case.get("blocking", {})
    assert {statement.line for statement in found.blocking} == set(expected)
    assert all(expected[statement.line] in statement.reason for statement in found.blocking)
    if "passed_over" in case:
        assert [statement.line for statement in found.passed_over] == case["passed_over"]


@pytest.mark.parametrize(("later", "blocks"), [("analyze t", False), ("drop table t", True)])
def test_a_function_is_read_from_every_file_beside_the_one_that_calls_it(later, blocks):
    define = "create or replace function app.tidy() returns void language sql as '{}';"
    files = {name: define.format(body).encode() for name, body in (("1", "vacuum"), ("2", later))}
    found = read_change_file(PurePath("3.sql"), b"select app.tidy()", lambda pattern: files)
    assert bool(found.blocking) == blocks


def test_python_is_never_run(tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    found = read_change_file(PurePath("a.py"), f"{touch}\ndef upgrade():\n    {touch}\n".encode())
    assert found.changes == ()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.py", "\ndef upgrade(:\n", "line 2: This is not Python"),
        ("a.py", "x = 1", "neither Alembic's"),
        (
            "a.py",
            "def upgrade():\n a = [0] + [0]\n" + " a += a\n" * 9 + " for b in a:\n  for c in a: 0",
            "20,000 calls",
        ),
        ("a.rb", "class A < ActiveRecord::Migration\n def up(\n", "This is not Ruby"),
        ("a.rb", "class A\nend", "one Rails migration"),
        ("a.rb", "[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_source_that_is_no_migration_is_refused(name, text, words):
    with pytest.raises(BadInput, match=words):
        read_change_file(PurePath(name), text.encode())
