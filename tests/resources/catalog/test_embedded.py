"""What only the embedded catalog does."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import Engine, create_engine, event

from remediation_defs.impact.code_graph import CodeGraph
from remediation_defs.impact.merged_lineage import Subject, merge_lineage
from remediation_defs.model.errors import RemediationError
from remediation_defs.model.relation import Relation
from remediation_defs.model.settings import Settings
from resources.catalog.embedded.patching import patched
from resources.catalog.embedded.store import EmbeddedCatalog
from resources.catalog.embedded.tables import metadata
from resources.catalog.port import FeedUnavailable, Rejected
from tests.support.datahub.records import owned, reads, table, table_urn, tagged

ORDERS = table_urn("shop.raw.orders")
WRITER = """
import sys
from pathlib import Path
from resources.catalog.embedded.store import EmbeddedCatalog
from resources.catalog.port import Proposal

catalog = EmbeddedCatalog(Path(sys.argv[1]))
for number in range(15):
    tag = f"urn:li:tag:{sys.argv[3]}{number}"
    add = {"op": "add", "path": f"/tags/{tag}", "value": {"tag": tag}}
    catalog.emit([Proposal(sys.argv[2], "globalTags", [add], "PATCH")])
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "100% new?" / "catalog.db"


def test_processes_that_create_and_patch_at_once_lose_nothing(path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, ORDERS, n]) for n in "abc"]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    stored = EmbeddedCatalog(path).get([ORDERS], ["globalTags"])[ORDERS]["globalTags"]
    assert (len(stored.value["tags"]), stored.version) == (45, 45)


def test_the_migrations_build_the_tables_that_the_code_uses(tmp_path):
    EmbeddedCatalog(tmp_path / "catalog.db")
    with create_engine(f"sqlite:///{tmp_path}/catalog.db").connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_opening_and_reading_import_neither_alembic_nor_the_sdk_and_change_no_byte(path):
    EmbeddedCatalog(path).emit(table(ORDERS, "id"))
    before = path.read_bytes()
    script = WRITER.partition("for number")[0] + (
        "assert catalog.get([sys.argv[2]], ['schemaMetadata'])\n"
        "assert not {'alembic', 'datahub'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, path, ORDERS], check=True)
    assert path.read_bytes() == before


def test_a_rejected_proposal_undoes_its_whole_batch(path):
    catalog = EmbeddedCatalog(path)
    many = [tagged(table_urn(f"t{number}"), "a")[0] for number in range(2100)]
    with pytest.raises(Rejected):
        catalog.emit([*many, *owned(ORDERS, "nobody")])
    assert catalog.changes("0").changed == ()


def test_a_scan_resumes_from_its_cursor(path):
    catalog = EmbeddedCatalog(path, page_size=2)
    catalog.emit([proposal for name in "abcd" for proposal in table(table_urn(name))])
    first = catalog.scan("dataset", ["datasetProperties"])
    second = catalog.scan("dataset", ["datasetProperties"], cursor=first.cursor)
    assert [*first.entities, *second.entities] == [table_urn(name) for name in "abcd"]
    assert second.cursor is None


@pytest.mark.parametrize("cursor", ["7", "eyJvZmZzZXQiOjF9"])
def test_a_cursor_from_another_catalog_asks_for_a_sweep(path, cursor):
    with pytest.raises(FeedUnavailable):
        EmbeddedCatalog(path).changes(cursor)


def test_a_damaged_or_newer_file_is_reported_and_left_alone(path):
    EmbeddedCatalog(path)
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    for code, content in (("catalog_too_new", path.read_bytes()), ("catalog_damaged", b"x" * 999)):
        path.write_bytes(content)
        with pytest.raises(RemediationError) as raised:
            EmbeddedCatalog(path)
        assert (raised.value.code, path.read_bytes()) == (code, content)


def test_the_work_of_a_lookup_does_not_grow_with_the_catalog(path):
    """Counted in instructions of SQLite's virtual machine, which a table scan would multiply."""
    catalog, steps, work = EmbeddedCatalog(path), [], []

    def count(connection, _):
        connection.set_progress_handler(lambda: steps.append(1), 1)

    catalog.emit([*table(ORDERS, "id"), *reads(table_urn("shop.mart.sales"), ORDERS)])
    for size in (20, 1000):
        for_each = ((table_urn(f"tenant{n}.raw.orders"), f"model.other.t{n}") for n in range(size))
        catalog.emit(
            [
                proposal
                for urn, id_ in for_each
                for proposal in (*table(urn, dbt_unique_id=id_), *reads(urn, table_urn("hub")))
            ]
        )
        cursor = catalog.changes(None).cursor
        subject = Subject(relation=Relation("shop", "raw", "orders"), columns=("id",))
        event.listen(Engine, "connect", count)
        try:
            assert merge_lineage(catalog, Settings(), [subject], CodeGraph()).lineage.consumers
            assert catalog.find("dbt_unique_id", ["model.other.t1"])
            assert not catalog.scan("incident", ["incidentInfo"], {"state": "ACTIVE"}).entities
            assert not catalog.changes(cursor).changed
        finally:
            event.remove(Engine, "connect", count)
        work.append(len(steps))
        steps.clear()
    assert work[1] < work[0] * 1.1


def test_a_patch_reaches_into_nested_arrays_and_creates_their_parents():
    tag = {"tag": "urn:li:tag:pii"}
    path = "/editableSchemaFieldInfo/email/globalTags/tags/urn:li:tag:pii"
    assert patched("editableSchemaMetadata", None, [{"op": "add", "path": path, "value": tag}]) == {
        "editableSchemaFieldInfo": [{"fieldPath": "email", "globalTags": {"tags": [tag]}}]
    }


def test_removing_by_a_partial_key_removes_every_match():
    owners = [{"owner": name, "type": kind} for name, kind in ("a1", "b1", "a2")]
    after = patched("ownership", {"owners": owners}, [{"op": "remove", "path": "/owners/a"}])
    assert after == {"owners": [{"owner": "b", "type": "1"}]}


def test_removing_one_column_edge_keeps_the_others_of_its_entry():
    entry = {"upstreams": ["u1", "u2"], "downstreams": ["d1", "d2"]}
    remove = {"op": "remove", "path": "/fineGrainedLineages/NONE/d1/NONE/u1"}
    after = patched("upstreamLineage", {"fineGrainedLineages": [entry]}, [remove])
    assert after["fineGrainedLineages"] == [
        {"upstreams": ["u2"], "downstreams": ["d1"]},
        {"upstreams": ["u1", "u2"], "downstreams": ["d2"]},
    ]
