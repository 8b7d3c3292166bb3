"""Runs plain SQL before and after a change, in DuckDB alone."""

import duckdb

from remediation_defs.model.relation import Column, Relation, quote
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.sql.schemas import Schemas
from tests.consumers.dbt.harness import HERE

TRIPS = Relation("memory", "raw", "trips")


class Database:
    def __init__(self):
        self._connection = duckdb.connect()
        self._connection.execute((HERE / "warehouse.sql").read_text())
        self.tables = {}
        listing = "select table_name, column_name, data_type from duckdb_columns where not internal"
        for table, name, type_ in self._connection.execute(listing).fetchall():
            key = Relation("memory", "raw", table)
            self.tables[key] = (*self.tables.get(key, ()), Column(name, type_))

    def diff(self, **change):
        return TableDiff(TRIPS, self.tables[TRIPS], **change)

    def schemas(self, diff):
        return Schemas("duckdb", "memory", ("main",), self.tables, {TRIPS: diff})

    def result(self, sql, diff=None):
        """Names and rows; with a shift, once it has happened. Nothing is kept."""
        run = self._connection.execute
        run("begin")
        try:
            if diff:
                kept = [c for c in diff.columns if c.name not in diff.dropped]
                pairs = zip(kept, diff.columns_after, strict=True)
                items = ", ".join(f"{a.name}::{b.type} as {quote(b.name)}" for a, b in pairs)
                run(f"create table raw.next as select {items} from raw.trips; drop table raw.trips")
                run(f"alter table raw.next rename to {diff.relation_after.name}")
            cursor = run(sql)
            return [column[0] for column in cursor.description], sorted(
                map(repr, cursor.fetchall())
            )
        finally:
            run("rollback")
