import hashlib
import json
import zipfile

import pytest

from remediation_defs.delivery.record import load_status
from remediation_defs.model.errors import BadInput
from remediation_defs.report.bundle import MANIFEST, audit_bundle, bundle_files, zipped
from remediation_defs.report.history import load_history
from remediation_defs.report.page import html_page
from tests.support.cli import remediate
from tests.support.repos import commit
from tests.support.word_kind import World


@pytest.fixture(scope="module")
def replanned(tmp_path_factory):
    """A plan that was approved and delivered, and the plan that replaced it."""
    world = World.create(tmp_path_factory.mktemp("bundle"))
    first = world.plan()
    world.approve(first, export="handled")
    commit(world.checkout, {"models/new.sql": "select user_id from orders\n"})
    return world, first, world.plan(first.migration_id)


def read(world, migration_id):
    standing = load_status(world.services, migration_id)
    return standing, load_history(world.services.ledger, standing.migration)


@pytest.fixture(scope="module")
def files(replanned):
    world, first, _ = replanned
    return bundle_files(world.services.ledger, *read(world, first.migration_id))


def test_an_earlier_plan_keeps_its_decisions_and_receipts(replanned):
    world, first, second = replanned
    standing, history = read(world, first.migration_id)
    (earlier,) = history.earlier
    assert earlier.plan.digest == first.digest != second.digest
    assert [receipt.status for receipt in earlier.receipts] == ["succeeded"] * 3
    section = html_page(standing, history).partition('<h2 id="earlier">')[2]
    assert (
        "export: <code>handled" in section and "succeeded" in section and "new.sql" not in section
    )


def test_the_timeline_says_why_the_digest_changed(replanned):
    world, first, _ = replanned
    story = "\n".join(moment.text for moment in read(world, first.migration_id)[1].timeline)
    assert "approved by lead (not signed)." in story and "Receipts: 3 succeeded." in story
    assert "new: file shop:models/new.sql" in story


def test_a_migration_with_no_plan_has_a_page(replanned):
    world = replanned[0]
    assert "Became DETECTED" in html_page(*read(world, world.open("later").id))


def test_the_manifest_lists_both_plans_and_everything_else(replanned, files):
    listed = dict(line.split("  ")[::-1] for line in files[MANIFEST].decode().splitlines())
    assert listed == {n: hashlib.sha256(c).hexdigest() for n, c in files.items() if n != MANIFEST}
    for plan in replanned[1:]:
        assert json.loads(files[f"plans/{plan.digest}.json"]) == plan.model_dump(mode="json")
    assert b"+select customer_id from raw" in files["diffs/shop.diff"]


@pytest.mark.parametrize(
    ("changes", "problems"),
    [
        ({}, []),
        ({"diffs/shop.diff": b"other"}, ["diffs/shop.diff is altered"]),
        ({"events.json": None}, ["events.json is missing"]),
        ({"plans/extra.json": b"{}"}, ["plans/extra.json is not listed"]),
    ],
)
def test_a_check_names_each_file_that_differs(files, changes, problems, tmp_path):
    kept = {name: content for name, content in (files | changes).items() if content is not None}
    (tmp_path / "b.zip").write_bytes(zipped(kept))
    zipfile.ZipFile(tmp_path / "b.zip").extractall(tmp_path / "b")
    assert [audit_bundle(tmp_path / name).problems for name in ("b.zip", "b")] == [problems] * 2


def test_a_garbled_manifest_is_named(files, tmp_path):
    (tmp_path / "b.zip").write_bytes(zipped(files | {MANIFEST: files[MANIFEST] + b"note\n"}))
    assert audit_bundle(tmp_path / "b.zip").problems == ["SHA256SUMS is altered"]


@pytest.mark.parametrize("name", ["absent", "page.html", "."])
def test_what_is_not_a_bundle_is_refused(name, tmp_path):
    (tmp_path / "page.html").write_text("<p>")
    with pytest.raises(BadInput) as refusal:
        audit_bundle(tmp_path / name)
    assert refusal.value.code == "not_a_bundle"


def test_the_commands_write_a_page_and_a_bundle_and_check_it_with_no_home(replanned, tmp_path):
    world, first, second = replanned
    key, folder, nowhere = first.migration_id, tmp_path / "the büs", tmp_path / "no home"
    remediate(world.home, "report", key, cwd=tmp_path)
    assert second.digest in (tmp_path / f"{key}.html").read_text()
    written = remediate(world.home, "report", key, "--bundle", "--out", folder, "--json").json
    assert written["manifest_sha256"] in remediate(nowhere, "report", "--check", folder).stdout
    (folder / "report.html").write_text("All is well.")
    checked = remediate(nowhere, "report", "--check", folder, "--json", expect=1)
    assert checked.json["altered"] == ["report.html"] and "report.html is altered" in checked.stderr


def test_a_usage_error_is_json_too(tmp_path):
    error = remediate(tmp_path, "show", "--json", expect=2).json["error"]
    assert error["code"] == "usage" and "ID" in error["message"]
