"""Files as people write them, paths that lead astray, and the limits in docs/security.md."""

import json
import os
import threading

import pytest
from sqlglot.errors import SqlglotError

from remediation_defs.impact import downstream
from remediation_defs.impact.walk import walk
from remediation_defs.kinds.schema_change.change_file import open_change_file
from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import Home
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.text import read_text
from remediation_defs.sql.bind import bind
from remediation_defs.sql.schemas import Schemas
from resources.catalog.embedded.store import EmbeddedCatalog
from resources.catalog.metadata_file import load_metadata_file
from resources.git.checkout import read_files
from resources.git.tree import list_tree, write_tree
from resources.settings_file import load_settings, save_settings
from resources.sql_parsing import DEEPEST, DEEPEST_IN_TYPES, parse_sql
from tests.support.datahub import records
from tests.support.repos import commit, git
from tests.support.word_kind import FILES, World

SHOUTED = """\
Namespace: Acme
REPOSITORIES:
  - Name: Shop
    Location: /srv/Café Shop
    DBT:
      - Vars: {Path: A, path: null}
Catalog:
  Backend: Embedded  # for now
"""
TABLE = Relation("shop", "main", "t")
SCHEMAS = Schemas("duckdb", "shop", ("main",), {TABLE: (Column("a", "int"),)}, {})
NESTINGS = {
    "subqueries": ("", "select a from (", "select a from t", ") x", "", DEEPEST),
    "calls": ("select ", "coalesce(", "a", ", 1)", " from t", DEEPEST),
    "cases": ("select ", "case when a then ", "a", " end", " from t", DEEPEST),
    "dates": ("select ", "date(", "a", ")", " from t", DEEPEST_IN_TYPES),
    "arrays": ("select ", "array[", "a", "]", " from t", DEEPEST_IN_TYPES),
}


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


def test_our_keys_and_choices_take_any_letter_case_and_the_users_names_keep_theirs(home):
    home.settings_file.write_text(SHOUTED, encoding="utf-8")
    settings = load_settings(home)
    (shop,) = settings.repositories
    assert (settings.namespace, settings.catalog.backend) == ("Acme", "embedded")
    assert (shop.name, shop.location) == ("Shop", "/srv/Café Shop")
    assert shop.dbt[0].vars == {"Path": "A", "path": None}
    save_settings(home, settings.model_copy(update={"namespace": "other"}))
    assert home.settings_file.read_text("utf-8").startswith("Namespace: other\nREPOSITORIES:\n")
    assert load_settings(home).repositories == settings.repositories


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "Location",
            "Locaton",
            r"line 4: unknown key repositories\.Locaton\. Did you mean location",
        ),
        ("Name: Shop", "Name: Café", r"line 3: repositories\.name: .* only ASCII letters"),
        ("Embedded", "Inbuilt", r"line 8: catalog\.backend: .* 'embedded'"),
        ("Catalog:", "namespace: b\nCatalog:", "line 1: unknown key Namespace"),
    ],
)
def test_a_mistake_in_another_letter_case_names_its_line(home, old, new, message):
    home.settings_file.write_text(SHOUTED.replace(old, new), encoding="utf-8")
    with pytest.raises(BadInput, match=message):
        load_settings(home)


def test_spaces_and_accents_in_every_path_reach_the_branch(tmp_path):
    model = "models/données d'été/-commandes é.sql"
    world = World.create(tmp_path / "Zoë's état 100%", FILES | {model: "select user_id\r\n"})
    plan = world.plan()
    world.approve(plan)
    world.merge(plan)
    assert (world.checkout / model).read_bytes() == b"select customer_id\r\n"


def test_no_path_or_link_leads_out_of_a_repository(world):
    (secret := world.folder / "private.sql").write_text("Not the repository's.")
    (world.checkout / "models/link.sql").symlink_to(secret)
    (world.checkout / "models/up").symlink_to("../..")
    head = commit(world.checkout, {})
    pinned = (world.services.home, world.services.settings.repositories[0], head)
    paths = ["../private.sql", str(secret), "models/../../private.sql", "models/up/private.sql"]
    assert read_files(*pinned, [*paths, ".git/config"]) == {}
    assert secret.read_bytes() not in read_files(*pinned, ["models/link.sql"]).values()
    write_tree(list_tree(world.checkout, head), copy := world.folder / "copy")
    assert sorted(path.name for path in (copy / "models").iterdir()) == [
        "dates.sql",
        "export.sql",
        "orders.sql",
    ]
    assert git(world.checkout, "status", "--porcelain") == ""


def test_a_path_in_the_catalog_is_never_taken_for_a_consumers_file(tmp_path):
    source, reader = records.table_urn("shop.raw.a"), records.table_urn("shop.marts.b")
    stated = {"dbt_file_path": "../private.sql", "dbt_unique_id": "model.shop.b"}
    aspect = {"aspectName": "datasetProperties", "aspect": {"json": {"customProperties": stated}}}
    (file := tmp_path / "métadonnées 1.json").write_text(json.dumps({"entityUrn": reader} | aspect))
    catalog = EmbeddedCatalog(tmp_path / "catalog.db")
    catalog.emit(records.table(source, "id") + records.reads(reader, source))
    assert load_metadata_file(catalog, file).aspects == 1
    (consumer,) = walk(catalog, {source: ()}, "remediation").as_consumers()
    assert "private.sql" not in consumer.model_dump_json()


@pytest.mark.parametrize(
    ("name", "size", "read", "message"),
    [
        ("remediation.yml", 5_000_001, lambda path: load_settings(Home(path.parent)), "5 MB"),
        ("changes.sql", 2_000_001, open_change_file, "2,000,000 bytes"),
        ("catalog.json", 10**9 + 1, lambda path: load_metadata_file(None, path), "1,000 MB"),
    ],
)
def test_a_file_over_its_limit_is_refused_unread(tmp_path, name, size, read, message):
    with (tmp_path / name).open("wb") as sparse:
        sparse.truncate(size)
    with pytest.raises(BadInput, match=message):
        read(tmp_path / name)


def test_a_pipe_is_held_to_the_limit_too(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=("x" * 101,), daemon=True).start()
    with pytest.raises(BadInput, match="over the limit"):
        read_text(pipe, 100)


def multiplied(levels):
    lines = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]" for n in range(levels)]
    return "\n".join(["a0: &a0 [1]", *lines])


@pytest.mark.parametrize(
    ("text", "message"),
    [(multiplied(12), "500,000 values"), ("a: " + "{a: " * 600 + "}" * 600, "nests too deeply")],
    ids=["aliases", "depth"],
)
def test_settings_that_multiply_or_nest_without_end_are_refused(home, text, message):
    home.settings_file.write_text(text)
    with pytest.raises(BadInput, match=message):
        load_settings(home)


@pytest.mark.parametrize("shape", NESTINGS)
def test_sql_is_read_up_to_its_limit_and_no_deeper(shape):
    start, opening, core, closing, end, limit = NESTINGS[shape]

    def nested(depth):
        return start + opening * depth + core + closing * depth + end

    assert not bind(nested(limit), SCHEMAS).problem
    with pytest.raises(SqlglotError, match=f"more than {limit} "):
        parse_sql(nested(limit + 1), "duckdb")
    unread = bind(nested(2_000), SCHEMAS)
    assert f"more than {limit} " in unread.problem
    assert len(unread.reads) == 1


def test_sql_that_is_only_long_is_not_too_deep():
    items = ", ".join(f"case when t.case then date(a) end as c{n}" for n in range(300))
    assert len(parse_sql(f"select {items} from t; select 1", "duckdb")) == 2


def test_a_graph_over_the_limit_is_refused_not_cut_short(tmp_path, monkeypatch):
    catalog = EmbeddedCatalog(tmp_path / "catalog.db")
    root, *readers = (records.table_urn(f"shop.raw.t{n}") for n in range(5))
    catalog.emit([proposal for urn in readers for proposal in records.reads(urn, root)])
    monkeypatch.setattr(downstream, "MOST_ENTITIES", 5)
    assert len(walk(catalog, {root: ()}, "remediation").consumers) == 4
    monkeypatch.setattr(downstream, "MOST_ENTITIES", 4)
    with pytest.raises(BadInput, match="More than 4 catalog entities"):
        walk(catalog, {root: ()}, "remediation")
