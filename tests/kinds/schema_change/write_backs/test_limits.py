"""What every write keeps to: the size of a document, and the entity types of the policy."""

import pytest

from remediation_defs.delivery.catalog import marks
from remediation_defs.delivery.catalog.documents import Document, publish, published
from remediation_defs.delivery.catalog.writes import WRITTEN_TYPES, members, write
from resources.catalog.embedded.store import EmbeddedCatalog
from tests.support.manual import documented_policies

LONGEST_TERM = 32_766  # Lucene's limit, in bytes
URN = "urn:li:document:remediation.m-1"


@pytest.fixture
def store(tmp_path):
    return EmbeddedCatalog(tmp_path / "catalog.db")


def stored_text(store, text):
    document = Document(URN, "A record", text, rest="The rest is in plan.json.")
    write(store, publish("remediation", document, "Record"))
    return published(store, "remediation")[0].text


@pytest.mark.parametrize(
    "text",
    ["| 注文 | held |\n" * 2000, "é" * 20_000, "Plan:\n\n````json\n" + "```\n{}\n" * 9000 + "````"],
    ids=["few characters but many bytes", "one line", "a code block"],
)
def test_a_long_document_is_cut_and_says_so_outside_any_code_block(store, text):
    shown = stored_text(store, text)
    assert len(shown.encode()) < LONGEST_TERM
    assert "cannot index a longer document.* The rest is in plan.json." in shown
    assert shown.count("````") in (0, 2)
    assert stored_text(store, text) == shown


def test_a_document_that_fits_is_whole(store):
    text = "line\n" * 5000
    assert text in stored_text(store, text) and "ends here" not in stored_text(store, text)


def test_peoples_text_is_kept_and_ours_makes_room_for_it(store):
    text, note = "line\n" * 5000, "A note. " * 2000
    edited = {"contents": {"text": f"{note}\n{stored_text(store, text)}"}}
    write(store, [members(URN, "documentInfo", edited)])
    shown = stored_text(store, text)
    assert shown.startswith(note) and len(shown.encode()) < LONGEST_TERM


def test_no_write_can_use_a_type_that_doctor_does_not_ask_about():
    with pytest.raises(ValueError, match="WRITTEN_TYPES"):
        marks.add_tag("urn:li:glossaryTerm:revenue", "urn:li:tag:a")


def test_the_manuals_policy_grants_exactly_the_written_types():
    policies = documented_policies()
    (editing,) = [policy for policy in policies if "EDIT_ENTITY" in policy["privileges"]]
    assert editing["resources"]["filter"]["criteria"][0]["values"] == sorted(WRITTEN_TYPES)
