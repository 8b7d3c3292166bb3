"""SQL files whose result a change alters through a routine, or through their session."""

import psycopg2
import pytest

from tests.consumers.dbt.harness import change
from tests.support.postgres_projects import PostgresProject

pytestmark = pytest.mark.slow

WAREHOUSE = """
CREATE SCHEMA raw;
CREATE TABLE raw.users (user_id int, seen timestamp, code varchar(3));
INSERT INTO raw.users VALUES (1, '2024-01-02 12:00', '1');
CREATE INDEX by_time ON raw.users (seen);
CREATE UNIQUE INDEX by_code ON raw.users (code);
CREATE VIEW raw.layout AS SELECT data_type FROM information_schema.columns
WHERE table_name = 'users';
CREATE FUNCTION raw.described() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN PERFORM FROM pg_attribute WHERE attrelid = TG_RELID; RETURN NEW; END';
CREATE TRIGGER described BEFORE UPDATE ON raw.users FOR EACH ROW EXECUTE FUNCTION raw.described();
CREATE VIEW raw.totals AS SELECT sum(user_id) AS total FROM raw.users;
CREATE TABLE raw.tickets (id int, number serial);
INSERT INTO raw.tickets (id) VALUES (1);
CREATE VIEW raw.people AS SELECT user_id AS n FROM raw.users;
CREATE FUNCTION raw.width(t regclass) RETURNS bigint LANGUAGE sql
AS 'SELECT count(*) FROM pg_attribute WHERE attrelid = t';
CREATE FUNCTION raw.back_up(t text) RETURNS void LANGUAGE plpgsql
AS $$BEGIN EXECUTE format('CREATE TABLE %s_old AS SELECT * FROM %s', t, t); END$$;
CREATE FUNCTION raw.empty(t text) RETURNS void LANGUAGE plpgsql
AS $$BEGIN EXECUTE format('DELETE FROM %s', t); END$$;
"""
FILES = {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: users}, {name: tickets}]}]",
    "models/one.sql": "select 1 as one",
    "reports/as_xml.sql": "select table_to_xml('raw.users', true, false, '')",
    "reports/back_up.sql": "select raw.back_up('raw.users')",
    "reports/empty.sql": "select raw.empty('raw.users')",
    "reports/size.sql": "select pg_relation_size('raw.users')",
    "reports/days.sql": "select seen::date from raw.users",
    "reports/local_days.sql": "set time zone 'Europe/Paris'; select seen::date from raw.users",
    "reports/row_type.sql": "select * from jsonb_populate_record(null::raw.users, '{}')",
    "reports/cast_row.sql": "select cast(null as raw.users)",
    "reports/catalog.sql": "select 1 from pg_attribute where attrelid = 'raw.users'::regclass",
    "reports/width.sql": "select raw.width('raw.users')",
    "reports/as_text.sql": "select user_id::text from raw.users",
    "reports/otherwise.sql": "select case when false then 0 else user_id end from raw.users",
    "reports/by_time.sql": "reindex index raw.by_time",
    "reports/by_code.sql": "reindex index raw.by_code",
    "reports/stars.sql": "select repeat('*', n) from raw.people",
    "reports/total.sql": "select sum(n) from raw.people",
    "reports/staged.sql": "create temp table terms as select user_id as days from raw.users;"
    "select date '2024-01-01' + days from terms",
    "reports/kept.sql": "create table raw.kept as select user_id from raw.users",
    "models/logged.sql": "{{ config(post_hook='select sum(user_id) / 2 from raw.users')"
    " }} select 1 as one",
    "reports/once.sql": "insert into raw.users (user_id) values (2) on conflict do nothing",
    "reports/half.sql": "select 1 / (total / 2 * 2 - 1) from raw.totals",
    "reports/last.sql": "insert into raw.tickets (id) values (2); select lastval()",
    "reports/current.sql": "insert into raw.tickets (id) values (2);"
    "select currval('raw.tickets_number_seq')",
    "reports/codes.sql": "select code from raw.users",
}


@pytest.fixture(scope="module")
def project(postgres_source, tmp_path_factory):
    return PostgresProject.create(postgres_source, tmp_path_factory.mktemp("s"), FILES, WAREHOUSE)


def held(plan):
    return {f.consumer.name: f.reason for f in plan.findings if f.verdict == "held"}


@pytest.fixture(scope="module")
def renamed(project):
    return project.plan_all(change("rename raw.users.user_id buyer_id"), sql=("reports",))


def test_what_reaches_all_columns_by_the_tables_name_is_held(renamed):
    names = ("as_xml", "back_up", "row_type", "cast_row", "catalog", "width")
    stored = dict.fromkeys(("raw.layout", "described on raw.users"), "warehouse_view")
    writer = {"once": "upstream_held"}  # It sets the held trigger off.
    assert held(renamed) == dict.fromkeys(names, "dynamic_code") | stored | writer


def test_an_expression_that_is_named_after_its_column_keeps_that_name(project, renamed):
    changed = project.patched("renamed", renamed)
    patches = {patch.path: patch for patch in renamed.patches}
    for patch in (patches["reports/as_text.sql"], patches["reports/otherwise.sql"]):
        rows = "SELECT to_jsonb(q) FROM ({}) q"
        assert changed.run(rows.format(patch.after)) == project.run(rows.format(patch.before))


@pytest.mark.parametrize(
    ("text", "paths"),
    [
        ("drop raw.users.seen", ["reports/by_time.sql"]),
        ("retype raw.users.user_id bigint", ["reports/half.sql", "reports/stars.sql"]),
    ],
)
def test_a_file_that_names_neither_table_nor_column_is_held_if_it_would_fail(project, text, paths):
    plan = project.plan_all(change(text), sql=("reports",))
    assert [name for name, reason in held(plan).items() if reason == "unread_mention"] == paths
    changed = project.patched(text.split()[0], plan)
    for path in paths:
        project.run(FILES[path])
        with pytest.raises(psycopg2.Error):
            changed.run(FILES[path])


def test_a_cast_back_is_not_trusted_in_another_time_zone_or_for_later_values(project):
    retypes = ("retype raw.users.seen timestamptz", "retype raw.users.code int")
    plan = project.plan_all(*map(change, retypes), sql=("reports",))
    assert held(plan)["local_days"] == "values_change" and "days" not in held(plan)
    assert sum("Where code is cast back" in spot for spot in plan.blind_spots) == 1


def test_a_wider_integer_is_cast_back_before_it_reaches_code_that_is_not_run(project):
    plan = project.plan_all(change("retype raw.users.user_id bigint"), sql=("reports",))
    found = {finding.consumer.name: finding for finding in plan.findings}
    assert [found[name].reason for name in ("staged", "logged", "kept")] == [
        "cast_added",
        "cast_added",
        "values_unchanged",
    ]
    assert "equivalent" not in found["logged"].proofs
    changed = project.patched("widened", plan)
    script = (changed.folder / "reports/staged.sql").read_text()
    assert changed.run(script) == project.run(FILES["reports/staged.sql"])


@pytest.mark.parametrize(("column", "is_held"), [("code", True), ("seen", False)])
def test_skipping_duplicates_is_held_if_a_unique_key_goes(project, column, is_held):
    plan = project.plan_all(change(f"drop raw.users.{column}"), sql=("reports",))
    # Otherwise it only waits for the table's held trigger.
    assert (held(plan)["once"] != "upstream_held") == is_held


def test_a_dropped_serials_users_are_held_once_and_its_rollback_runs(project):
    plan = project.plan_all(change("drop raw.tickets.number"), sql=("reports",))
    listed = [(f.consumer.name, f.reason) for f in plan.findings if f.consumer.path]
    assert listed == [("current", "unread_mention"), ("last", "dynamic_code")]

    changed = project.patched("serial", plan)
    changed.run(*(sql for step in plan.steps for sql in step.rollback))
    assert changed.run("INSERT INTO raw.tickets (id) VALUES (2) RETURNING number") == [(1,)]
