"""Verification believes nothing that the repair says: each wrong patch here is caught."""

from unittest.mock import patch

import pytest

from remediation_defs.consumers.dbt.verify import Verifier
from remediation_defs.model.patch import Splice
from tests.consumers.dbt.harness import Estate, bundle
from tests.support.stages import schema_change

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
def verify(tmp_path_factory):
    """Puts a patch among the candidates, as a person's would be, and gives its finding."""
    estate = Estate.create(tmp_path_factory.mktemp("planted"), FILES)
    request = estate.request("rename raw.trips.rider_id passenger_id")
    with (
        schema_change(*request) as (kind, migration, impact),
        patch("remediation_defs.kinds.schema_change.plan_cache._KEPT_SECONDS", 0),
    ):
        candidates = kind.prepare(migration, impact)

        def verify(key, replacements):
            path = f"models/{key.rpartition('.')[2]}.sql"
            splices = tuple(
                Splice(start=at, end=at + len(old), text=new, consumers=(key,))
                for old, new in replacements.items()
                for at in [FILES[path].rindex(old)]
            )
            patches = tuple(
                each.model_copy(update={"splices": splices}) if each.path == path else each
                for each in candidates.patches
            )
            plan = kind.verify(
                migration, impact, candidates.model_copy(update={"patches": patches})
            )
            (finding,) = (each for each in plan.findings if each.consumer.id == key)
            return finding, {each.path: each.after for each in plan.patches}.get(path)

        yield verify


@pytest.fixture
def without_binding(monkeypatch):
    """Binding would reject most wrong patches first, and running them has to as well."""
    monkeypatch.setattr(Verifier, "_no_longer_equivalent", lambda *arguments: ())


def test_a_right_patch_passes_as_it_was_given(verify):
    finding, text = verify(STAGED, {"rider_id": "passenger_id  as  rider_id"})

    assert (finding.verdict, finding.proofs) == ("repaired", ("equivalent", "builds", "same_rows"))
    assert "passenger_id  as  rider_id" in text


@pytest.mark.parametrize("name", WRONG)
def test_running_it_rejects_a_wrong_patch(verify, without_binding, name):
    key, column, others, reason = WRONG[name]

    finding, text = verify(key, {"rider_id": column, **others})

    assert (finding.verdict, finding.reason, text) == ("held", reason, None)


@pytest.mark.parametrize(
    "others", [{"note": "cast(null as varchar) as note"}, {"}}\n": "}} where trip_id < 100\n"}]
)
def test_binding_rejects_a_wrong_patch_that_these_rows_hide(verify, request, others):
    replacements = {"rider_id": RIGHT, **others}

    assert verify(STAGED, replacements)[0].reason == "no_safe_edit"
    request.getfixturevalue("without_binding")
    assert verify(STAGED, replacements)[0].verdict == "repaired"
