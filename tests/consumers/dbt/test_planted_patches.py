"""Verification believes nothing that the repair says: each wrong patch here is caught."""

from dataclasses import replace

import pytest

from remediation_defs.consumers.dbt.draft import Draft
from remediation_defs.consumers.dbt.verify import check_draft
from remediation_defs.model.edit import Edit
from tests.consumers.dbt.harness import Estate, bundle

pytestmark = pytest.mark.slow

FILES = bundle("small.txt")
STAGED, STORED = "model.rides.staged", "model.rides.stored"
RIGHT = "passenger_id as rider_id"
# The node, what replaces `rider_id` in it, other replacements, and why it is rejected.
WRONG = {
    "no edit": (STAGED, "rider_id", {}, "build_fails"),
    "another column": (STAGED, "stops as rider_id", {}, "rows_differ"),
    "a null": (STAGED, "cast(null as integer) as rider_id", {}, "rows_differ"),
    "the new name leaks": (STAGED, "passenger_id", {}, "columns_differ"),
    "another type": (STAGED, "passenger_id::bigint as rider_id", {}, "columns_differ"),
    "a lost row": (STAGED, RIGHT, {"}}\n": "}} where trip_id > 1\n"}, "rows_differ"),
    "a doubled row": (STAGED, RIGHT, {"}}\n": "}}, range(2)\n"}, "rows_differ"),
    "broken jinja": (STAGED, RIGHT + " {% if %}", {}, "build_fails"),
    "history is lost": (STORED, RIGHT, {"trip_id >": "trip_id <"}, "history_differs"),
    "the key is stale": (STORED, RIGHT, {"key='trip_id'": "key='gone'"}, "history_differs"),
}


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    estate = Estate.create(tmp_path_factory.mktemp("planted"), FILES)
    with estate.engine("rename raw.trips.rider_id passenger_id") as engine:
        yield engine


def check(engine, key, replacements, **claims):
    path = f"models/{key.rpartition('.')[2]}.sql"
    edits = [
        Edit(path, FILES[path].rindex(old), FILES[path].rindex(old) + len(old), new)
        for old, new in replacements.items()
    ]
    draft = engine.candidates
    entries = {**draft.entries, key: replace(draft.entries[key], edits=tuple(edits), **claims)}
    _, setbacks = check_draft(engine.bench, engine.walk, Draft(entries, draft.limits))
    return {key: hold.reason for key, hold in setbacks.items()}


def test_the_right_patch_passes(engine):
    assert check(engine, STAGED, {"rider_id": RIGHT}) == {}


@pytest.mark.parametrize("name", WRONG)
def test_running_it_rejects_a_wrong_patch(engine, name):
    key, column, others, reason = WRONG[name]

    assert check(engine, key, {"rider_id": column, **others}, proofs=()) == {key: reason}


@pytest.mark.parametrize(
    "others", [{"note": "cast(null as varchar) as note"}, {"}}\n": "}} where trip_id < 100\n"}]
)
def test_binding_rejects_a_wrong_patch_that_these_rows_hide(engine, others):
    replacements = {"rider_id": RIGHT, **others}

    assert check(engine, STAGED, replacements, proofs=()) == {}
    assert check(engine, STAGED, replacements) == {STAGED: "no_safe_edit"}
