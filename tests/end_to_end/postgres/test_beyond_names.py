"""What relies on a column's values, or on its table's schema, though no name that it uses goes."""

import pytest

from tests.support.operations import changes_in, reasons_of
from tests.support.postgres_projects import PostgresProject

pytestmark = pytest.mark.slow

WAREHOUSE = """
CREATE SCHEMA raw;
CREATE TABLE raw.people (id int, email text NOT NULL, seen timestamp NOT NULL);
INSERT INTO raw.people VALUES (1, 'a@x', '2024-01-01');
CREATE TABLE raw.log (email text NOT NULL);
CREATE FUNCTION raw.logged() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN INSERT INTO raw.log VALUES (NEW.email); RETURN NEW; END';
CREATE TRIGGER logged AFTER INSERT ON raw.people FOR EACH ROW EXECUTE FUNCTION raw.logged();
CREATE POLICY known ON raw.people USING (email <> '');
CREATE VIEW raw.emails AS SELECT email FROM raw.people;
ALTER TABLE raw.people ADD slug text GENERATED ALWAYS AS (lower(email)) STORED NOT NULL;
CREATE INDEX as_key ON raw.people (jsonb_object(ARRAY[email], ARRAY['x']));
CREATE INDEX any_case ON raw.people (lower(email));
CREATE FUNCTION raw.first_email() RETURNS text LANGUAGE sql AS 'SELECT min(email) FROM raw.emails';
CREATE VIEW raw.ids AS SELECT id FROM raw.people;

CREATE TABLE raw.fees (id int, fee numeric(10,2) DEFAULT 5 CHECK (fee <= 100), approver text);
INSERT INTO raw.fees VALUES (1, 0.5, NULL);
CREATE FUNCTION raw.day(int) RETURNS int LANGUAGE sql AS 'SELECT $1 / 86400';
CREATE FUNCTION raw.day(bigint) RETURNS int LANGUAGE sql AS 'SELECT ($1 / 86400000)::int';
CREATE TABLE raw.ticks AS SELECT 1700000000 AS at;
CREATE VIEW raw.days AS SELECT raw.day(at) FROM raw.ticks;
CREATE VIEW raw.all_ticks AS SELECT at FROM raw.ticks;
CREATE TABLE raw.names (id int, name varchar(10) COLLATE "C");
GRANT SELECT (id) ON raw.names TO PUBLIC;
CREATE TABLE raw.lines (id int, item text);
CREATE DOMAIN raw.line AS raw.lines;
CREATE TABLE raw.baskets (lines raw.line[]);
CREATE SCHEMA ops;
CREATE TABLE raw.new_rates (rate int);
CREATE TABLE ops.rates (rate int);
CREATE FUNCTION ops.rate() RETURNS int LANGUAGE sql SET search_path = raw, ops
AS 'SELECT rate FROM rates';
CREATE TABLE raw.events (id int, body jsonb);
INSERT INTO raw.events VALUES (1, '{"town": "A", "zip": "1"}');
CREATE UNIQUE INDEX one_a_town ON raw.events ((body ->> 'town'));
CREATE FUNCTION raw.town(jsonb) RETURNS text LANGUAGE sql IMMUTABLE AS $$SELECT $1 ->> 'town'$$;
CREATE UNIQUE INDEX by_function ON raw.events (raw.town(body));
ALTER TABLE raw.events ALTER body SET DEFAULT '{}';
CREATE UNIQUE INDEX one_a_zip ON raw.events ((body ->> 'zip'));

CREATE TABLE raw.visits (id int) PARTITION BY RANGE (id);
CREATE TABLE raw.early PARTITION OF raw.visits FOR VALUES FROM (0) TO (9) PARTITION BY RANGE (id);
CREATE TABLE raw.earliest PARTITION OF raw.early FOR VALUES FROM (0) TO (5);

CREATE TABLE raw.bills (id serial, code text);
CREATE FUNCTION public.label(anyelement) RETURNS text LANGUAGE sql AS 'SELECT $1::text';
CREATE FUNCTION raw.labels() RETURNS SETOF text LANGUAGE sql AS 'SELECT b.label FROM raw.bills b';
CREATE VIEW raw.sizes AS SELECT reltuples FROM pg_class WHERE relname = 'bills';
GRANT USAGE ON SCHEMA raw TO PUBLIC;
GRANT SELECT ON raw.bills TO PUBLIC;
CREATE INDEX by_code ON raw.bills (code);
CREATE FUNCTION raw.next_bill() RETURNS bigint LANGUAGE plpgsql
AS $$BEGIN RETURN nextval('raw.bills_id_seq'); END$$;
"""
FILES = {
    "models/sources.yml": """
sources:
  - name: raw
    tables:
      - {name: people, config: {event_time: seen}}
      - name: bills
      - {name: ticks, data_tests: [no_negatives: {name: none_negative}]}
      - name: log
        config: {loaded_at_query: "select max(log.email)::timestamp from {{ this }}"}
      - name: fees
        columns:
          - name: id
            data_tests:
              - not_null: {name: dear, config: {where: fee > 10}}
              - not_null: {name: lost, config: {fail_calc: "coalesce(sum(fee), 0)::int"}}
          - {name: fee, data_tests: [not_null: {name: has_a_fee}]}
      - name: events
        config:
          loaded_at_field: "(body ->> 'town')::timestamp"
          freshness: {error_after: {count: 1, period: day}}
        columns:
          - name: id
            data_tests:
              - not_null: {name: in_town, config: {where: "body ->> 'town' = 'A'"}}
              - unique: {name: in_zip, config: {where: "body ->> 'zip' = '1'"}}
""",
    "macros/no_negatives.sql": """{% test no_negatives(model) %}
        select 1 from {{ model }} where false
        {% for c in adapter.get_columns_in_relation(model) if c.dtype == 'integer' %}
        or {{ c.name }} < 0 {% endfor %}{% endtest %}""",
    "models/names.sql": "select name from "
    "{{ adapter.get_relation(this.database, 'raw', this.name) }}",
    "models/as_xml.sql": "select xmlforest(id, item)::text as doc from raw.lines",
    "models/plain.sql": "select id, email from raw.people",
    "models/keyed.sql": "{{ config(materialized='table', "
    "post_hook='alter table {{ this }} add primary key (email)') }} select email from raw.people",
    "models/bounded.sql": "select array_fill(0, array[length(email)]) as slots from raw.people",
    "models/batches.sql": "{{ config(materialized='incremental', unique_key='id', "
    "incremental_strategy='microbatch', event_time='day', batch_size='year', begin='2024-01-01') }}"
    "select id, timestamp '2024-01-01' as day from {{ source('raw', 'people') }}",
    "models/recent.sql": "{{ config(materialized='incremental', unique_key='id', "
    "incremental_predicates=['seen > current_date']) }} select id, seen from raw.people",
    "models/reloaded.sql": "{{ config(materialized='incremental', "
    "post_hook='delete from {{ this }} where seen > current_date') }} select seen from raw.people",
    "models/on_view.sql": "select email from raw.emails",
    "models/on_ids.sql": "select id from raw.ids",
    "snapshots/history.sql": "{% snapshot history %}{{ config(target_schema='raw', "
    "unique_key='id', strategy='timestamp', updated_at='seen') }}"
    " select * from raw.people {% endsnapshot %}",
    "tests/has_email.sql": "select id from raw.people where coalesce(email, '') = ''",
    "models/last_bill.sql": "select last_value from raw.bills_id_seq",
    "models/all_visits.sql": "select id from raw.visits",
    "models/places.sql": "select tableoid::regclass::text as place from raw.visits",
    "models/first_visits.sql": "select id from raw.earliest",
    "scripts/labels.sh": "psql -c 'select b.label from raw.bills b'",
    "scripts/rate.sh": "psql -c 'set search_path = raw, ops; select rate from rates'",
    "scripts/own_rate.sh": "psql -c 'with rates as (table ops.rates) select rate from rates'",
    "scripts/due.sh": "psql -c 'select current_date + max(at) from raw.all_ticks'",
    "scripts/total.py": "import db\nprint(db.first('select sum(at) from raw.all_ticks') * 1.2)",
    "scripts/last.py": "import db\nprint(db.first('select max(at) from raw.all_ticks'))",
    "scripts/tidy.sh": "psql -c 'reindex index raw.by_code'",
}


@pytest.fixture(scope="module")
def project(postgres_source, tmp_path_factory):
    return PostgresProject.create(postgres_source, tmp_path_factory.mktemp("b"), FILES, WAREHOUSE)


def held_after(project, text):
    plan = project.plan_all(*changes_in(text))
    return {finding.consumer.name for finding in plan.findings if finding.verdict == "held"}


def test_what_cannot_take_a_null_is_held(project):
    assert held_after(project, "[nullable: raw.people.email, nullable: raw.people.seen]") == {
        *("keyed", "bounded", "batches", "history", "has_email", "recent", "reloaded"),
        *("logged on raw.people", "known on raw.people", "raw.emails", "on_view"),
        *("slug", "as_key", "raw.first_email()"),
    }


def test_what_was_written_for_the_old_values_is_held(project):
    text = """
- {retype: raw.fees.fee, to: bigint, using: round(fee * 100)}
- {rename_key: raw.events.body, key: town, to: city}
"""
    assert held_after(project, text) == {
        *("default of raw.fees.fee", "fees_fee_check on raw.fees", "dear", "lost"),
        *("one_a_town on raw.events", "by_function on raw.events", "in_town", "raw.events"),
    }


def test_what_names_a_moved_tables_sequence_or_index_is_held(project):
    assert held_after(project, "{move_table: raw.bills, to: billing.bills}") == {
        "raw.next_bill()",
        "raw.sizes",
        "public",
        "models/last_bill.sql",
        "scripts/labels.sh",
        "scripts/tidy.sh",
    }


def test_a_dropped_partition_holds_the_tables_that_share_its_rows(project):
    assert held_after(project, "{drop_table: raw.early}") == {
        *("raw.visits", "models/all_visits.sql", "models/places.sql"),
        *("raw.earliest", "models/first_visits.sql"),
    }


def test_a_renamed_partition_holds_what_reads_its_name_from_the_parent(project):
    assert held_after(project, "{rename_table: raw.early, to: old}") == {"models/places.sql"}


def test_a_new_name_that_takes_a_functions_place_holds_its_callers(project):
    held = held_after(project, "{rename: raw.bills.code, to: label}")

    assert held == {"scripts/labels.sh", "raw.labels()"}


def test_what_chooses_an_overload_or_a_column_by_type_is_held(project):
    held = held_after(project, "{retype: raw.ticks.at, to: bigint}")

    assert held == {"raw.days", "none_negative", "scripts/due.sh", "scripts/total.py"}


def test_a_freshness_check_that_qualifies_by_the_old_table_name_is_held(project):
    assert "raw.log" in held_after(project, "{rename_table: raw.log, to: history}")


def test_a_column_takes_its_only_grant_and_its_collation_with_it(project):
    text = "[drop: raw.names.id, {retype: raw.names.name, to: varchar(50)}]"

    assert held_after(project, text) == {"public on raw.names", "collation of raw.names.name"}


def test_a_model_that_finds_its_table_by_its_own_name_is_a_consumer(project):
    plan = project.plan_all(*changes_in("{rename: raw.names.name, to: title}"))

    assert reasons_of(plan)["names"] == "edited"


def test_a_name_inside_a_value_is_kept_or_held(project):
    found = reasons_of(project.plan_all(*changes_in("{rename: raw.lines.item, to: product}")))

    assert found == {"as_xml": "read_aliased", "lines of raw.baskets": "warehouse_view"}


def test_a_new_table_name_that_hides_another_holds_its_bare_readers(project):
    held = held_after(project, "{rename_table: raw.new_rates, to: rates}")

    assert held == {"scripts/rate.sh", "ops.rate()"}
