"""Rules that need neither dbt nor a server."""

import pytest

from remediation_defs.consumers.dbt.properties.seeds import is_plain_cast
from remediation_defs.model.change import Change
from remediation_defs.model.relation import Column, Relation
from remediation_defs.operations.status import listed_status
from remediation_defs.repair.evidence import acts_alike
from resources.engines.postgres.ddl.views import _pruned

TABLE = Relation("shop", "raw", "t")


@pytest.mark.parametrize(
    ("using", "new_type"),
    [
        ("a::int", "integer"),
        ('("a"::numeric(12, 2))', "numeric(12,2)"),
        ("a::numeric", "numeric(12,2)"),
        ('CAST("a" AS double precision)', "double precision"),
        ("a::time with time zone", "time with time zone"),
    ],
)
def test_a_cast_of_the_column_is_plain(using, new_type):
    assert is_plain_cast(using, "a", new_type, "postgres")


@pytest.mark.parametrize(
    "using", ["other::int", "a::int is null", "cast(a as int) in (1)", "a::float"]
)
def test_anything_more_is_not_a_plain_cast(using):
    assert not is_plain_cast(using, "a", "integer", "postgres")


def test_a_column_may_take_the_type_it_is_named_after():
    change = Change(action="retype", relation="raw.t", column="date", to="date")
    situation = listed_status(TABLE, [Column("date", "text")], [change], detected=False)
    assert situation.diff.retyped == {"date": "date"}


@pytest.mark.parametrize(
    "query",
    [
        "WITH c(x) AS (SELECT t.a, t.b FROM raw.t) SELECT c.x FROM c",
        "WITH c AS (SELECT t.a, t.b FROM raw.t) SELECT d.x FROM c d(x)",
        "SELECT c.x FROM (SELECT t.a, t.b FROM raw.t) c(x)",
        "SELECT c.a, c.b FROM raw.t c(b, a)",
    ],
)
def test_a_view_is_not_pruned_under_a_column_list(query):
    create = f"CREATE VIEW v AS {query}"
    assert _pruned(create, {(TABLE, "a")}) == (create, set())


@pytest.mark.parametrize("end", ["", ";", " WITH NO DATA"])
def test_a_view_is_pruned_where_columns_go_by_name(end):
    create = "CREATE VIEW v AS WITH c AS (SELECT t.a, t.b FROM raw.t) SELECT c.a, c.b FROM c" + end
    pruned = create.replace("t.a, ", "").replace("c.a, ", "")
    assert _pruned(create, {(TABLE, "a")}) == (pruned, {"a"})


@pytest.mark.parametrize(
    ("value", "is_alike"),
    [
        ("to_hex(a)", False),
        ("hash(a) % 100", False),
        ("a::bit(32)", False),
        ("a << 24", False),
        ("to_hex(md5(to_utf8(cast(a as varchar))))", True),
        ("a < 24 or '<<' = b", True),
    ],
)
def test_a_wider_integer_acts_alike_unless_its_bits_are_used(value, is_alike):
    assert acts_alike(f"select {value} from t", "integer", "bigint") == is_alike


@pytest.mark.parametrize(
    ("value", "is_alike"),
    [
        ("a + b = 0.3", False),
        ("a * 3", False),
        ("sum(a)", False),
        ("*, t.*, count(*), max(a), a > 1, 'a - b'", True),
    ],
)
def test_a_decimal_and_a_float_act_alike_unless_they_are_calculated_with(value, is_alike):
    assert acts_alike(f"select {value} from t", "decimal(9,2)", "double") == is_alike
