"""DESCRIBE and SUMMARIZE turn a table's column names into values."""

import pytest

from remediation_defs.repair.search import equivalent
from remediation_defs.sql.bind import bind
from tests.sql.test_logic import SCHEMAS


@pytest.mark.parametrize(
    ("sql", "is_kept"),
    [
        ("create table audit as select count(*) from (summarize t)", False),
        ("create table audit as summarize t", False),
        ("select column_name from (describe select * from t)", False),
        ("select column_name from (describe select b from t)", True),
    ],
)
def test_a_new_name_shows_in_the_result(sql, is_kept):
    assert equivalent(bind(sql, SCHEMAS), bind(sql, SCHEMAS, after=True)) == is_kept
