"""What PostgreSQL changes, drops or breaks along with a column."""

import pytest

from remediation_defs.model.errors import BadInput
from tests.consumers.dbt.harness import change
from tests.support.postgres_projects import PostgresProject

pytestmark = pytest.mark.slow

WAREHOUSE = """
CREATE SCHEMA raw;
CREATE TABLE raw.orders (id int, user_id int) PARTITION BY RANGE (id);
CREATE TABLE raw.old PARTITION OF raw.orders FOR VALUES FROM (0) TO (9) PARTITION BY RANGE (id);
CREATE TABLE raw.oldest PARTITION OF raw.old FOR VALUES FROM (0) TO (9);
INSERT INTO raw.orders VALUES (1, 10), (2, 11);
CREATE VIEW raw.buyers AS SELECT user_id FROM raw.oldest;
CREATE FUNCTION raw.stamp() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN NEW.user_id := abs(NEW.user_id); RETURN NEW; END';
CREATE TRIGGER stamped BEFORE INSERT ON raw.orders FOR EACH ROW EXECUTE FUNCTION raw.stamp();
CREATE PROCEDURE raw.forget() LANGUAGE sql AS 'DELETE FROM raw.orders WHERE user_id = 0';
CREATE FUNCTION raw.how_many() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM raw.orders';
CREATE FUNCTION raw.distinct_ids(kind text) RETURNS SETOF int LANGUAGE plpgsql
AS $$BEGIN RETURN QUERY EXECUTE format('SELECT DISTINCT %I FROM raw.orders', kind || '_id'); END$$;
CREATE VIEW raw.documents AS SELECT to_jsonb(o) AS body FROM raw.orders o;
CREATE FUNCTION raw.first_buyer() RETURNS int LANGUAGE sql AS 'SELECT min(user_id) FROM raw.oldest';
CREATE FUNCTION raw.is_known(buyer_id int) RETURNS bigint LANGUAGE sql
AS 'SELECT count(*) FROM raw.orders WHERE id = buyer_id';
CREATE VIEW raw.as_xml AS SELECT query_to_xml('SELECT user_id FROM raw.orders', true, true, '');

CREATE TABLE raw.bills (id int, tax int, total int GENERATED ALWAYS AS (id + tax) STORED);
CREATE TABLE raw.paper_bills () INHERITS (raw.bills);
CREATE TABLE raw.own_bills (tax int) INHERITS (raw.bills);
INSERT INTO raw.paper_bills VALUES (1, 2);
INSERT INTO raw.own_bills VALUES (3, 4);

CREATE TABLE raw.shops (id int, code int UNIQUE);
CREATE TABLE raw.tills (shop int CONSTRAINT in_shop REFERENCES raw.shops (code));
CREATE POLICY known ON raw.shops USING (code > 0);
CREATE MATERIALIZED VIEW raw.codes AS SELECT code FROM raw.shops;
CREATE TABLE raw.shop_log (id int, other int);
CREATE FUNCTION raw.keep() RETURNS trigger LANGUAGE plpgsql
AS 'BEGIN INSERT INTO raw.shop_log SELECT NEW.*; RETURN NEW; END';
CREATE TRIGGER logged AFTER INSERT ON raw.shops FOR EACH ROW EXECUTE FUNCTION raw.keep();
CREATE VIEW raw.shop_ids AS SELECT id FROM raw.shops;
"""
FILES = {
    "models/sources.yml": """
sources:
  - name: raw
    tables:
      - name: orders
      - name: bills
      - {name: oldest, columns: [{name: user_id}]}
""",
    "models/first_orders.sql": "select id, user_id from {{ source('raw', 'oldest') }}",
    "models/paper.sql": "select id, total from raw.paper_bills",
    # This table declares the column itself, and so keeps it.
    "models/own.sql": "select id, tax from raw.own_bills",
    "models/revenue.sql": "select sum(total) as total from {{ source('raw', 'bills') }}",
}


@pytest.fixture(scope="module")
def project(postgres_source, tmp_path_factory):
    parent = tmp_path_factory.mktemp("dependents")
    return PostgresProject.create(postgres_source, parent, FILES, WAREHOUSE)


def test_all_that_changes_or_goes_with_a_column_has_a_verdict(project):
    changes = ("rename raw.orders.user_id buyer_id", "drop raw.bills.tax", "drop raw.shops.code")
    plan = project.plan_all(*map(change, changes))

    assert {finding.consumer.name: finding.reason for finding in plan.findings} == {
        "first_orders": "edited",
        "raw.oldest": "yaml_updated",
        "raw.buyers": "follows_change",
        "stamped on raw.orders": "warehouse_view",
        "raw.forget()": "warehouse_view",
        "raw.distinct_ids()": "warehouse_view",
        "raw.documents": "warehouse_view",
        "raw.first_buyer()": "warehouse_view",
        "raw.is_known()": "warehouse_view",
        "raw.as_xml": "warehouse_view",
        "logged on raw.shops": "warehouse_view",
        "paper": "column_removed",
        "revenue": "used_in_logic",
        "in_shop on raw.tills": "warehouse_view",
        "known on raw.shops": "warehouse_view",
        "raw.codes": "warehouse_view",
    }
    script = [sql for step in plan.steps for sql in step.sql]
    assert not [sql for sql in script if "oldest" in sql or "paper_bills" in sql]
    assert [sql for sql in script if '"raw"."bills"' in sql] == [
        'ALTER TABLE "raw"."bills" DROP COLUMN "total";',
        'ALTER TABLE "raw"."bills" DROP COLUMN "tax";',
    ]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("rename raw.oldest.user_id buyer_id", "inherited_column"),
        ("retype raw.orders.id bigint", "partition_key"),
    ],
)
def test_what_postgresql_would_refuse_is_refused(project, text, code):
    with pytest.raises(BadInput) as refusal:
        project.plan_all(change(text))
    assert refusal.value.code == code
