"""Random SELECTs under random renames. Names are few, so that they collide and capture."""

import random
from collections import Counter

import duckdb
import pytest

from remediation_defs.model.edit import apply_edits
from remediation_defs.repair.search import repair_sql
from tests.sql.plain_sql import Database

NAMES = ["trip_id", "rider_id", "passenger_id", "stops", "x"]
TABLES = {
    "raw.trips": ["trip_id", "rider_id", "stops"],
    "raw.riders": ["rider_id", "passenger_id"],
    "raw.old_trips": ["trip_id", "rider_id"],
}
RENAMES = [
    {"rider_id": "passenger_id"},
    {"rider_id": "x"},
    {"stops": "passenger_id", "trip_id": "x"},
    {"rider_id": "stops", "stops": "rider_id"},
]


class Writer:
    def __init__(self, seed):
        self.chance, self.count = random.Random(seed), 0

    def pick(self, *choices):
        return self.chance.choice(choices)

    def source(self, depth, ctes):
        self.count += 1
        if depth and self.chance.random() < 0.3:
            sql, names = self.query(depth - 1, ctes, [])
            return f"({sql})", f"s{self.count}", names
        name = self.pick("raw.trips", "raw.trips", *TABLES, *ctes, *ctes)
        return name, f"s{self.count}", (TABLES | ctes)[name]

    def column(self, visible):
        alias, name = self.pick(*visible)
        return self.pick(name, name, f"{alias}.{name}"), name

    def item(self, visible):
        sql, name = self.column(visible)
        alias = self.pick(*NAMES)
        return self.pick(
            (sql, name), (sql, name), (f"{sql} as {alias}", alias), (f"{sql} + 1 as {alias}", alias)
        )

    def condition(self, depth, ctes, visible):
        left = self.pick(self.column(visible)[0], self.column(visible)[0], self.pick(*NAMES))
        if depth and self.chance.random() < 0.4:
            inner = self.select(depth - 1, ctes, visible, width=1)[0]
            return self.pick(f"{left} in ({inner})", f"exists ({inner})")
        return f"{left} {self.pick('>', '<>', '<=')} {self.pick('2', self.column(visible)[0])}"

    def select(self, depth, ctes, outer, width=0):
        table, alias, names = self.source(depth, ctes)
        tables, own = f"{table} as {alias}", [(alias, name) for name in names]
        if self.chance.random() < 0.4:
            table, other, more = self.source(depth, ctes)
            on = f"on {alias}.{self.pick(*names)} = {other}.{self.pick(*more)}"
            join = self.pick("join", "left join", "full join")
            tables += self.pick(
                f" {join} {table} as {other} {on}",
                f" {join} {table} as {other} using ({self.pick(*more)})",
                f" natural {join} {table} as {other}",
            )
            own += [(other, name) for name in more]
        items = [self.item(own) for _ in range(width or self.chance.randint(1, 3))]
        listed, outputs = ", ".join(sql for sql, _ in items), [name for _, name in items]
        tail = self.pick("", "", " group by all", f" order by {self.pick(*outputs)}")
        if not width and self.chance.random() < 0.3:
            name = self.pick(*names)
            star = self.pick(
                "*", f"{alias}.*", f"* exclude ({name})", f"* replace (-{name} as {name})"
            )
            listed, outputs, tail = star, [name for _, name in own], ""
        where = self.pick("", f" where {self.condition(depth, ctes, own + outer)}")
        return (
            f"select {self.pick('', '', 'distinct ')}{listed} from {tables}{where}{tail}",
            outputs,
        )

    def query(self, depth, ctes, outer):
        if depth and self.chance.random() < 0.4:
            first, names = self.query(depth - 1, ctes, [])
            name = f"c{self.count}"
            rest, outputs = self.select(depth - 1, ctes | {name: names}, outer)
            return f"with {name} as ({first}) {rest}", outputs
        if depth and self.chance.random() < 0.2:
            (left, names), (right, _) = (self.select(depth - 1, ctes, outer, 2) for _ in "lr")
            return f"({left}) {self.pick('union', 'union all by name', 'except')} ({right})", names
        return self.select(depth, ctes, outer)


@pytest.mark.slow
def test_no_repair_of_a_generated_query_changes_its_result():
    database, reasons = Database(), Counter()
    for seed in range(1200):
        writer = Writer(seed)
        sql, diff = writer.query(2, {}, [])[0], database.diff(renamed=writer.pick(*RENAMES))
        try:
            expected = database.result(sql)
        except duckdb.Error:
            continue
        repair = repair_sql(sql, database.schemas(diff))
        reasons[repair.reason] += 1
        if repair.rewrites is not None:
            assert database.result(apply_edits(sql, repair.rewrites), diff) == expected, (seed, sql)

    assert min(reasons["edited"], reasons["read_aliased"], reasons["not_used"]) > 30
    assert reasons["no_safe_edit"] + reasons["unreadable_sql"] < reasons.total() / 100, reasons
