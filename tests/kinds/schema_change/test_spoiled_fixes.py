"""Right repairs and right hand fixes are spoiled, and `verify` must hold each that changes rows.

The judge is DuckDB alone: it runs the first version on the old table, and the fix on the new one.
"""

import re
from itertools import product

import duckdb
import pytest

from tests.consumers.dbt.harness import Estate, bag, bundle
from tests.support.migrations import Change

pytestmark = pytest.mark.slow

TABLES = """
    create table raw.sales (id int, buyer int, seller int, cents int, code int);
    insert into raw.sales select n, n % 4, n % 3, 150 * n + 7, 8 + n from range(1, 13) t(n);
    create table raw.people as select n::int as id, (n * 7 % 5)::int as team from range(4) t(n);
"""
CHANGE = "alter table raw.sales rename buyer to payer; alter table raw.sales alter code type text"
SALES, PEOPLE = "{{ source('raw', 'sales') }}", "{{ source('raw', 'people') }}"
# Each model, and how a person would fix it.
MODELS = {
    "plain": (
        f"select id, buyer, cents / 100.0 as total from {SALES}",
        f"with s as (select *, payer as who from {SALES}) "
        "select id, who as buyer, cents / 100.0 as total from s",
    ),
    "joined": (
        f"select s.id, p.team from {SALES} s left join {PEOPLE} p on p.id = s.buyer and p.team > 0",
        f"select s.id, p.team from {SALES} s left join {PEOPLE} p on s.payer = p.id and p.team > 0",
    ),
    "summed": (
        f"select buyer, sum(cents) / 100.0 as total, max(code) as top from {SALES} group by 1",
        f"select payer as buyer, sum(cents) / 100.0 as total, "
        f"max(cast(code as integer)) as top from {SALES} group by payer",
    ),
    "ranked": (
        f"select id, rank() over (partition by buyer order by code) as n "
        f"from {SALES} where buyer > 0",
        f"select id, rank() over (partition by payer order by cast(code as integer)) as n "
        f"from {SALES} where 0 < payer",
    ),
}
SPOILERS = {
    "intact": ("$^", ""),
    "neighbour": (r"\bpayer\b", "seller"),
    "lost_cast": (r"cast\(code as integer\)", "code"),
    "lost_scale": (r" / 100\.0", " / 1.0"),
    "join_key": (r"\bp\.id\b", "p.team"),
    "inner_join": (r"left join", "join"),
    "boundary": (r"([<>]) ", r"\1= "),
}


def rows(connection, sql):
    sql = re.sub(r"\{\{ source\('raw', '(\w+)'\) \}\}", r"raw.\1", sql)
    return bag(connection.sql(sql).fetchall())


def test_every_spoiled_fix_that_changes_rows_is_held_and_no_intact_one_is(tmp_path):
    cases = {
        f"{model}_{author}_{spoiler}": (model, author, spoiler)
        for model, author, spoiler in product(MODELS, ("ours", "theirs"), SPOILERS)
        if spoiler == "intact" or re.search(SPOILERS[spoiler][0], MODELS[model][1])
    }
    small = bundle("small.txt")
    files = {path: small[path] for path in ("profiles.yml", ".gitignore", "dbt_project.yml")}
    files["models/sources.yml"] = "sources: [{name: raw, tables: [{name: sales}, {name: people}]}]"
    files |= {f"models/{name}.sql": MODELS[case[0]][0] for name, case in cases.items()}
    estate = Estate.create(tmp_path, files, TABLES)
    changes = ("rename raw.sales.buyer payer", "retype raw.sales.code varchar")
    change = Change.open(*estate.request(*changes))
    change.plan()
    old, new = (duckdb.connect().execute(f"create schema raw; {TABLES}{c}") for c in ("", CHANGE))
    repairs, wrong = change.patched_files(), set()
    for name, (model, author, spoiler) in cases.items():
        right = repairs[f"models/{name}.sql"] if author == "ours" else MODELS[model][1]
        spoiled = re.sub(*SPOILERS[spoiler], right)
        (estate.folder / f"models/{name}.sql").write_text(spoiled)
        if rows(old, MODELS[model][0]) != rows(new, spoiled):
            wrong.add(name)

    found = change.verify()

    intact = {name for name, case in cases.items() if case[2] == "intact"}
    assert {name for name in wrong if found[name].verdict != "held"} == set()
    assert {name for name in intact if "same_rows" not in found[name].proofs} == set()
    assert (len(wrong), len(cases) - len(intact)) == (24, 24)
