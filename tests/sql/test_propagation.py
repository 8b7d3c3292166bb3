from remediation_defs.model.edit import apply_edits
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.search import repair_sql
from remediation_defs.sql.schemas import Schemas

TABLE, COLUMNS = Relation("db", "raw", "t"), (Column("a", "int"), Column("c", "int"))


def propagated(sql):
    diff = TableDiff(TABLE, COLUMNS, renamed={"a": "b"})
    schemas = Schemas("duckdb", "db", ("main",), {TABLE: COLUMNS}, {TABLE: diff})
    repair = repair_sql(sql, schemas, propagate=True)
    return apply_edits(sql, repair.rewrites), repair.outputs


def test_a_new_name_reaches_the_output():
    assert propagated("select a from raw.t") == ("select b from raw.t", {"a": "b"})


def test_a_new_name_that_the_output_already_has_is_not_passed_on():
    assert propagated("select a, 1 as b from raw.t") == ("select b as a, 1 as b from raw.t", {})
