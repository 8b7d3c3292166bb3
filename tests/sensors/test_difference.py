"""From two lists of columns to the changes of a request."""

import pytest

from remediation_defs.kinds.schema_change.detection.difference import changes_in, compare
from remediation_defs.model.relation import Column


def columns(text):
    return tuple(Column(*part.strip().partition(" ")[::2]) for part in text.split(";"))


def changes(before, after, **options):
    return changes_in(compare(columns(before), columns(after), **options), "t")


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("a int", "a int; b int", []),
        ("a int; b text", "b text; a int", []),
        ("a int; b numeric(10, 2)", "A INTEGER; b DECIMAL(10,2)", []),
        ("a character varying(20)", "a VARCHAR(20)", []),
        ("a int", "a", []),
        ("a int; b int", "a int", ["drop t.b"]),
        ("a float", "a decimal(10,2)", ["retype t.a to decimal(10,2)"]),
        ("a varchar(20)", "a varchar(5)", ["retype t.a to varchar(5)"]),
        ("a odd<type", "a other<type", ["retype t.a to other<type"]),
        ("a int; b text", "c int; b text", ["rename t.a to c"]),
        ("a int; b text", "b text; c int; d date", ["rename t.a to c"]),
        ("a int; b text", "c int; d text", ["rename t.a to c", "rename t.b to d"]),
        ("a int; b text", "b text; c date", ["drop t.a"]),
        ("a int; b text", "c bigint; b text", ["drop t.a (c)"]),
        ("a int; b text", "b text; c int; d int", ["drop t.a (c d)"]),
        ("a int; b int; k text", "c int; k text", ["drop t.a (c)", "drop t.b (c)"]),
        ("s record; s.x int; k int", "k int", ["drop t.s"]),
        ("s record; s.x int", "s record; y int", ["drop t.s.x"]),
    ],
)
def test_a_difference_becomes_changes(before, after, expected):
    described = [
        f"{change} ({' '.join(change.candidates)})" if change.candidates else str(change)
        for change in changes(before, after)
    ]
    assert described == expected


def test_an_inferred_rename_is_a_guess_and_keeps_the_old_type():
    (change,) = changes("a int", "b integer")
    assert (change.guessed, change.old_type) == (True, "int")


def test_a_new_letter_case_is_a_rename_only_where_readers_can_tell():
    assert [str(change) for change in changes("a int", "A int", case_matters=True)] == [
        "rename t.a to A"
    ]
