"""Code that people edit after the first plan is compared with the code first planned on."""

import pytest

from remediation_defs.model.change import Change as ColumnChange
from remediation_defs.model.errors import BadInput
from resources.dbt.reader import describe_checkout
from resources.settings_file import save_settings
from tests.consumers.dbt.harness import Estate, bundle
from tests.support.cli import remediate
from tests.support.migrations import Change, reasons
from tests.support.operations import changes_in, with_reports
from tests.support.repos import commit, git, snapshot

pytestmark = pytest.mark.slow

SMALL = bundle("small.txt")
BARE = {path: SMALL[path] for path in ("profiles.yml", ".gitignore", "dbt_project.yml")}
ORDERS = "{{ source('raw', 'orders') }}"
SHOP = BARE | {
    "models/sources.yml": "sources: [{name: raw, tables: [{name: orders}]}]\n",
    "models/stg_orders.sql": f"select id, total_cents / 100.0 as total from {ORDERS}\n",
    "models/revenue.sql": "select sum(total) as revenue from {{ ref('stg_orders') }}\n",
}
TABLE = """create table raw.orders (id int, total_cents int, coupon varchar);
    insert into raw.orders values (1, 1250, 'a'), (2, 700, null);"""
SUBJECT = {"relation": "raw.orders", "column": "total_cents"}
TO_DOLLARS = (
    ColumnChange(action="retype", to="decimal(12,2)", using="total_cents / 100.0", **SUBJECT),
    ColumnChange(action="rename", to="total", **SUBJECT),
)
TOO_SMALL = {"models/stg_orders.sql": f"select id, total / 100.0 as total from {ORDERS}\n"}
RIGHT = {"models/stg_orders.sql": f"select id, total::double as total from {ORDERS}\n"}


def opened(folder, files, *changes, sql=TABLE, **options):
    estate = Estate.create(folder, files, sql)
    return estate, Change.open(*estate.request(*changes, **options))


def test_a_wrong_hand_fix_is_held_until_it_is_accepted_and_only_for_that_code(tmp_path):
    # No way back can be derived from `abs`, so the reader is held for a person to mend.
    retype = TO_DOLLARS[0].model_copy(update={"using": "abs(total_cents) / 100.0"})
    estate, change = opened(tmp_path, SHOP, retype, TO_DOLLARS[1])
    assert change.plan()["stg_orders"].reason == "values_change"
    change.approve(stg_orders="handled", revenue="handled")
    commit(estate.folder, TOO_SMALL)
    assert "2 of 2 rows change in total, by up to 12.375" in " ".join(change.gate().waiting)

    found = change.plan()

    assert reasons(found) == {"stg_orders": "differs_from_reference", "revenue": "upstream_held"}
    assert "2 of 2 rows change in total, by up to 12.375" in found["stg_orders"].detail
    with pytest.raises(BadInput, match="shows no difference"):
        change.approve(revenue="accept")
    assert len(change.approve(stg_orders="accept").decisions) == 2
    assert change.gate().open
    commit(estate.folder, {"models/stg_orders.sql": f"select id, total / 10 total from {ORDERS}"})
    assert "not shown to give what it gave" in " ".join(change.gate().waiting)


def test_each_kind_of_edit_gets_its_own_verdict(tmp_path):
    trips, prod = "{{ source('raw', 'trips') }}", "{% if target.name == 'prod' %}"
    plain = f"select trip_id, rider_id from {trips}"
    branching = f"select {prod}rider_id + 1{{% else %}}rider_id{{% endif %}} as who from {trips}"
    aliased = f"select trip_id, passenger_id as rider_id from {trips}"
    joined = f"select rider_id, n from {trips} left join {{{{ ref('numbers') }}}} on n = trip_id"
    hook = (
        "{{ config(materialized='table', post_hook='delete from {{ this }} where rider_id < 0') }}"
    )
    keyed = "{{ config(materialized='incremental', unique_key='trip_id') }}"
    merged = "{{ config(materialized='incremental', merge_exclude_columns=['rider_id']) }}"
    recent = (
        "{% if is_incremental() %} where trip_id > (select max(trip_id) - 3 from {{ this }})"
        "{% endif %}"
    )
    by_var = "{% if var('who', none) %} where rider_id = {{ var('who') }} {% endif %}"
    looped = (
        " where true {% for who in var('skipped', []) %} and rider_id <> {{ who }} {% endfor %}"
    )
    differs = "differs_from_reference"
    edits = {
        # Each has its first version, its later one, and the reason that it then gets.
        "aliased": (plain, aliased, "already_migrated"),
        "passed_on": (plain, plain.replace("rider_id", "passenger_id"), "already_migrated"),
        "neighbour": (plain, aliased.replace("passenger_id", "stops"), "differs_from_reference"),
        "var_written_out": (
            f"{plain} where trip_id > {{{{ var('least', 1) }}}}",
            f"{aliased} where trip_id > 1",
            differs,
        ),
        "other_target": (
            branching,
            branching.replace("rider", "passenger").replace("prod", "production"),
            differs,
        ),
        "constant": (plain, "select 1 as trip_id, 1 as rider_id", "differs_from_reference"),
        "as_text": (plain, aliased.replace("_id as", "_id::text as"), "differs_from_reference"),
        "misspelt": (plain, aliased.replace("passenger", "pasenger"), "build_fails"),
        "commented": (plain, f"-- Trips.\n{plain}", "edited"),
        "widened": (plain, plain.replace("trip_id,", "trip_id, fare,"), "edited"),
        "filtered": (plain, f"{plain} where trip_id > 1", "differs_from_reference"),
        "both_branches": (branching, branching.replace("rider", "passenger"), "already_migrated"),
        "one_branch": (
            branching,
            branching.replace("%}rider_id{", "%}passenger_id{"),
            "differs_from_reference",
        ),
        "inner_join": (
            joined,
            joined.replace("rider_id", "passenger_id").replace("left ", ""),
            differs,
        ),
        "counts_nulls": (
            f"select count(rider_id) as n from {trips} where trip_id = 1",
            f"select count(*) as n from {trips} where trip_id = 1",
            differs,
        ),
        "as_a_set": (
            f"{plain} union all {plain} where false",
            f"{aliased} union {aliased} where false",
            differs,
        ),
        "lost_hook": (hook + plain, aliased, differs),
        "other_hook": (hook + plain, hook.replace("rider_id", "trip_id") + aliased, differs),
        "other_key": (keyed + plain, keyed.replace("trip_id", "rider_id") + aliased, differs),
        "same_merge": (merged + plain, merged + aliased, "already_migrated"),
        "other_merge": (merged + plain, merged.replace("rider", "passenger") + aliased, differs),
        "lost_lookback": (
            keyed + plain + recent,
            keyed + aliased + recent.replace(" - 3", ""),
            differs,
        ),
        "right_for_var": (
            plain + by_var,
            aliased + by_var.replace("rider", "passenger"),
            "already_migrated",
        ),
        "wrong_for_var": (plain + by_var, aliased + by_var.replace("rider", "trip"), differs),
        "right_in_loop": (
            plain + looped,
            aliased + looped.replace("rider", "passenger"),
            "already_migrated",
        ),
        "wrong_in_loop": (plain + looped, aliased + looped.replace("rider", "trip"), differs),
        "captured": (
            "{% for who in [1] %} " + plain + " {% endfor %}",
            "{% filter lower %}{% for who in [1] %} " + aliased + " {% endfor %}{% endfilter %}",
            "already_migrated",
        ),
        "boundary": (f"{plain} where trip_id >= 0", f"{aliased} where trip_id > 0", differs),
        "never_true": (
            f"{plain} where rider_id < 0",
            f"{aliased} where stops < 0",
            "differs_from_reference",
        ),
    }
    reader = {"models/reader.sql": "select max(rider_id) as top from {{ ref('passed_on') }}"}
    reader["models/numbers.sql"] = "select range::int as n from range(100)"
    first = {f"models/{name}.sql": versions[0] for name, versions in edits.items()}
    estate, change = opened(
        tmp_path, SMALL | first | reader, "rename raw.trips.rider_id passenger_id"
    )
    change.plan()
    later = {f"models/{name}.sql": versions[1] for name, versions in edits.items()}
    later["models/stored.sql"] = change.patched_files()["models/stored.sql"].replace("d >", "d <")
    later["models/brand_new.sql"] = aliased
    commit(estate.folder, later | {"models/everything.sql": None})

    found = change.plan()

    assert {name: found[name].reason for name in edits} == {n: e[2] for n, e in edits.items()}
    assert found["aliased"].proofs == ("equivalent", "builds", "same_rows")
    assert "passenger_id" in change.patched_files()["models/reader.sql"]
    assert found["stored"].reason == "history_differs"
    assert (found["brand_new"].reason, found["brand_new"].proofs) == (
        "already_migrated",
        ("builds",),
    )
    assert "not compared" in found["brand_new"].notes[0]
    assert any(
        "Removed" in n and "everything" in n for n in change.delivery.plan.verification.notes
    )
    # An edit that has nothing to do with the change still needs its patch.
    assert "models/filtered.sql" not in change.patched_files()
    change.approve(filtered="accept")
    assert "passenger_id as rider_id" in change.patched_files()["models/filtered.sql"]


def test_a_fix_may_not_weaken_a_test_or_alter_an_on_run_hook(tmp_path):
    schema = """
models:
  - name: stg_orders
    columns:
      - name: id
        data_tests:
          - not_null: {config: {where: "coupon = 'a'"}}
          - unique: {config: {where: "coupon = 'a'"}}
          - accepted_values: {arguments: {values: [1, 2]}}
      - {name: coupon, data_tests: [unique]}
"""
    hooks = f"""
on-run-end:
  - "delete from {ORDERS} where coupon = 'right'"
  - "delete from {ORDERS} where coupon = 'wrong'"
"""
    files = BARE | {
        "dbt_project.yml": BARE["dbt_project.yml"] + hooks,
        "models/sources.yml": SHOP["models/sources.yml"],
        "models/stg_orders.sql": f"select id, coupon from {ORDERS}",
        "models/schema.yml": schema,
        "tests/warns.sql": f"{{{{ config(warn_if='>5') }}}} select coupon from {ORDERS} limit 0",
        "tests/sums.sql": f"select id from {ORDERS} where length(coupon) + total_cents < 0",
    }
    estate, change = opened(tmp_path, files, "rename raw.orders.coupon voucher")
    change.plan()
    fixes = {path: text.replace("coupon", "voucher") for path, text in files.items()}
    fixes["models/schema.yml"] = (
        fixes["models/schema.yml"].replace("=", "<>", 1).replace("2]", "2, 3]")
    )
    fixes["dbt_project.yml"] = fixes["dbt_project.yml"].replace("'wrong'", "'other'")
    fixes["tests/warns.sql"] = fixes["tests/warns.sql"].replace(">5", ">50")
    fixes["tests/sums.sql"] = fixes["tests/sums.sql"].replace("total_cents", "id")
    commit(estate.folder, fixes)

    found = change.plan()

    differing = [name for name, finding in found.items() if finding.shows_difference]
    assert sorted(name.partition("_stg_")[0] for name in differing) == [
        "accepted_values",
        "not_null",
        "rides-on-run-end-1",
        "sums",
        "warns",
    ]
    assert len(change.approve(**dict.fromkeys(differing, "accept")).decisions) == 5


@pytest.mark.parametrize("is_right", [True, False])
def test_code_that_no_proof_runs_may_change_only_in_the_name(tmp_path, is_right):
    source = """
sources:
  - name: raw
    tables:
      - name: orders
        config:
          loaded_at_field: now()
          freshness: {error_after: {count: 1, period: day}, filter: "coupon = 'a'"}
"""
    query = f"select id from {ORDERS} where coupon = 'a'"
    files = SHOP | {
        "models/sources.yml": source,
        "models/off.sql": "{{ config(enabled=target.name == 'prod') }}" + query,
        "macros/tidy.sql": f"{{% macro tidy() %}} {query} {{% endmacro %}}",
    }
    estate, change = opened(tmp_path, files, "rename raw.orders.coupon voucher")
    change.plan()
    fix = "voucher = 'a'" if is_right else "voucher <> 'a'"
    commit(estate.folder, {path: text.replace("coupon = 'a'", fix) for path, text in files.items()})

    held = {name: f.reason for name, f in change.plan().items() if f.verdict == "held"}

    wrong = {
        "raw.orders": "differs_from_reference",
        "off": "disabled_node",
        "tidy": "uncalled_macro",
    }
    assert held.items() >= wrong.items() if not is_right else held == {}


def test_no_decision_opens_the_gate_over_a_model_that_does_not_build(tmp_path):
    files = SHOP | {
        "models/stg_orders.sql": f"select id, coupon from {ORDERS}\n",
        "models/revenue.sql": "select count(id) as orders from {{ ref('stg_orders') }}\n",
        "models/uses.sql": "select count(coupon) as uses from {{ ref('stg_orders') }}\n",
    }
    estate, change = opened(tmp_path, files, "drop raw.orders.coupon")

    found = change.plan()

    # Merged now, the patch would break `uses` before the column is gone.
    assert reasons(found) == {
        "stg_orders": "reader_held",
        "revenue": "upstream_held",
        "uses": "used_in_logic",
    }
    assert change.patched_files() == {}
    change.approve(uses="handled")
    commit(estate.folder, change.patched_files())
    (problem,) = change.gate().waiting
    assert "uses: It fails on the final schema" in problem and "coupon" in problem
    commit(estate.folder, {"models/uses.sql": "select 0 as uses from {{ ref('stg_orders') }}\n"})
    assert change.gate().open


@pytest.mark.parametrize(
    "changes",
    [
        ("rename raw.trips.rider_id stops", "rename raw.trips.stops rider_id"),
        ("rename_table raw.trips journeys", "retype raw.trips.rider_id varchar"),
        ("rename staged.stops legs", "drop everything.note"),
    ],
)
def test_the_plans_own_patches_need_nothing_more_once_they_are_merged(tmp_path, changes):
    estate, change = opened(tmp_path, SMALL, *changes)
    repaired = [name for name, f in change.plan().items() if f.verdict == "repaired"]
    commit(estate.folder, change.patched_files())

    found = change.plan()

    assert {name: f.reason for name, f in found.items() if f.verdict != "unaffected"} == {}
    models = [
        found[name] for name in repaired if name in found and found[name].consumer.kind == "model"
    ]
    assert models and all("same_rows" in finding.proofs for finding in models)


def test_a_changed_model_that_was_edited_for_other_reasons_still_gets_its_change(tmp_path):
    estate, change = opened(tmp_path, SMALL, "rename staged.stops legs", "drop stored.rider_id")
    change.plan()
    staged, stored = SMALL["models/staged.sql"], SMALL["models/stored.sql"]
    edits = {
        "models/staged.sql": staged.replace("fare,", "fare, city,"),
        "models/stored.sql": stored.replace("select trip_id,", "select -trip_id as trip_id,"),
    }
    commit(estate.folder, edits)

    found = change.plan()

    assert [name for name, f in found.items() if f.shows_difference] == ["stored"]
    change.approve(stored="accept")
    assert "stops as legs, fare, city" in change.patched_files()["models/staged.sql"]
    assert "rider_id" not in change.patched_files()["models/stored.sql"]


def test_verify_judges_a_work_tree_a_branch_and_a_patch_and_records_nothing(tmp_path):
    estate, change = opened(tmp_path, SHOP, *TO_DOLLARS)
    home, folder = estate.home.root, estate.folder
    save_settings(estate.home, change.services.settings)
    change.plan()
    git(folder, "switch", "--quiet", "--create", "fix")
    commit(folder, RIGHT)
    git(folder, "switch", "--quiet", "main")
    (folder / "models/stg_orders.sql").write_text(TOO_SMALL["models/stg_orders.sql"])
    shown, files = remediate(home, "show", change.id, "--json").stdout, snapshot(folder)
    patch = tmp_path / "fix.patch"  # as PowerShell would save it
    patch.write_text(git(folder, "diff", "main", "fix") + "\n", encoding="utf-16", newline="\r\n")

    wrong = remediate(home, "verify", change.id, expect=3)
    right = remediate(home, "verify", change.id, "--ref", "fix", "--json").json

    assert "differs_from_reference" in wrong.stdout and "by up to 12.375" in wrong.stdout
    assert right["consumers"][0]["proofs"] == ["builds", "same_rows"]
    assert change.verify(patch=patch)["stg_orders"].reason == "already_migrated"
    assert remediate(home, "show", change.id, "--json").stdout == shown
    assert snapshot(folder) == files
    patch.write_text("--- a/absent\n+++ b/absent\n@@ -1 +1 @@\n-a\n+b\n")
    for fix, code in [
        ({"ref": "fixx"}, "unknown_ref"),
        ({"patch": patch}, "patch_does_not_apply"),
        ({"patch": tmp_path / "absent"}, "unreadable_patch"),
        ({"repository": "other"}, "unknown_repository"),
    ]:
        with pytest.raises(BadInput) as raised:
            change.verify(**fix)
        assert raised.value.code == code


def test_verify_holds_a_fix_that_misses_a_place(tmp_path):
    query = "select id from raw.orders where coupon = 'a';\n"
    script = query + query.replace("'a'", "'b'")
    files = SHOP | {f"reports/{name}.sql": script for name in ("half", "whole", "untouched")}
    estate = Estate.create(tmp_path, files, TABLE)
    repository = describe_checkout(estate.folder).model_copy(update={"sql": ("reports",)})
    settings = {"repositories": (repository,)}
    change = Change.open(*estate.request("rename raw.orders.coupon voucher", settings=settings))
    change.plan()
    for name, places in (("half", 1), ("whole", 2)):
        path = estate.folder / f"reports/{name}.sql"
        path.write_text(path.read_text().replace("coupon", "voucher", places))

    found = change.verify()

    assert [found[name].verdict for name in ("half", "whole", "untouched")] == [
        "held",
        "unaffected",
        "repaired",
    ]
    assert found["half"].line == 2


def test_an_answered_consumers_failure_does_not_hide_a_bad_merge(tmp_path):
    settings = {"approvals": {"reserved": [{"path": "models/everything.sql"}], "unowned": ["lead"]}}
    estate, change = opened(
        tmp_path, SMALL, "rename raw.trips.rider_id passenger_id", settings=settings
    )
    change.plan()
    change.approve(everything="not_affected")
    merged = change.patched_files()
    estate.execute(
        "alter table raw.trips add passenger_id int; update raw.trips set passenger_id = rider_id"
    )
    commit(
        estate.folder,
        merged | {"models/stored.sql": merged["models/stored.sql"].replace("d >", "d <")},
    )
    assert "stored (models/stored.sql): On its stored rows" in change.gate().waiting[0]
    commit(estate.folder, merged)
    assert change.gate().open


def test_a_fix_may_not_delete_a_test_of_the_column(tmp_path):
    def sources(column, tests, others="[unique]"):
        columns = f"[{{name: {column}, data_tests: {tests}}}, {{name: id, data_tests: {others}}}]"
        return f"sources: [{{name: raw, tables: [{{name: orders, columns: {columns}}}]}}]\n"

    query = f"select id from {ORDERS} where coupon = 'z'"
    files = SHOP | {
        "models/sources.yml": sources("coupon", "[unique, not_null: {config: {where: id = 1}}]"),
        "tests/switched_off.sql": query,
        "tests/moved.sql": query,
    }
    estate, change = opened(tmp_path, files, "rename raw.orders.coupon voucher")
    change.plan()
    git(estate.folder, "mv", "tests/moved.sql", "tests/has_moved.sql")
    fixed = query.replace("coupon", "voucher")
    fixes = {
        "models/sources.yml": sources("voucher", "[unique]", others="[]"),
        "tests/has_moved.sql": fixed,
    }
    commit(estate.folder, fixes | {"tests/switched_off.sql": fixed})
    held = [name for name, finding in change.plan().items() if finding.verdict == "held"]
    assert held == ["source_not_null_raw_orders_coupon"]
    change.approve(source_not_null_raw_orders_coupon="accept")
    assert change.gate().waiting_on == ("the producer",)

    commit(estate.folder, {"tests/switched_off.sql": "{{ config(enabled=false) }}" + fixed})

    assert "has been deleted or disabled" in change.verify()["switched_off"].detail


def test_an_unread_file_is_cleared_only_by_a_fix_that_follows_the_name(tmp_path):
    script = "# Orders.\npsql -c \"select id from raw.orders where coupon = 'a'\"\n"
    fixes = {
        "right.sh": script.replace("coupon", "voucher") + "echo done\n",
        "neighbour.sh": script.replace("coupon", "id::text"),
        "negated.sh": script.replace("coupon =", "voucher <>"),
    }
    files = SHOP | dict.fromkeys(fixes, script)
    estate, change = opened(tmp_path, files, "rename raw.orders.coupon voucher")
    change.plan()
    commit(estate.folder, fixes)

    found = change.plan()

    held = {name: each for name, each in found.items() if each.verdict == "held"}
    assert reasons(held) == dict.fromkeys(["neighbour.sh", "negated.sh"], "unread_mention")
    assert held["negated.sh"].line == 2
    change.approve(**dict.fromkeys(held, "handled"))
    assert change.gate().waiting_on == ("the producer",)


def test_verify_holds_an_edit_that_still_needs_its_cast(tmp_path):
    query = f"select id, total_cents as a, total_cents + 1 as b from {ORDERS}\n"
    files = SHOP | {f"models/{name}.sql": query for name in ("half", "commented")}
    estate, change = opened(tmp_path, files, "retype raw.orders.total_cents text")
    change.plan()
    half = query.replace("total_cents as", "total_cents::int as")
    (estate.folder / "models/half.sql").write_text(half)
    (estate.folder / "models/commented.sql").write_text(f"-- Totals.\n{query}")

    found = change.verify()

    assert (found["half"].verdict, found["commented"].verdict) == ("held", "repaired")


def test_a_semantic_model_may_only_follow_the_name(tmp_path):
    def semantics(**exprs):
        return "semantic_models:\n" + "".join(
            f"""
  - name: {name}
    model: ref('everything')
    entities: [{{name: {name}, type: primary, expr: id}}]
    dimensions: [{{name: coupon, type: categorical, expr: {expr}}}]"""
            for name, expr in exprs.items()
        )

    spine = """
models:
  - name: days
    time_spine: {standard_granularity_column: day}
    columns: [{name: day, granularity: day}]
"""
    files = SHOP | {
        "models/days.sql": "select date '2024-01-01' as day",
        "models/spine.yml": spine,
        "models/everything.sql": f"select id, coupon from {ORDERS}",
        "models/semantics.yml": semantics(good="null", bad="null"),
    }
    estate, change = opened(tmp_path, files, "rename raw.orders.coupon voucher")
    change.plan()
    fixes = {
        "models/everything.sql": f"select id, voucher from {ORDERS}",
        "models/semantics.yml": semantics(good="voucher", bad="id"),
    }
    commit(estate.folder, fixes)

    found = change.plan()

    assert (found["good"].verdict, found["bad"].reason) == ("unaffected", "differs_from_reference")
    assert len(change.approve(bad="accept").decisions) == 1


@pytest.mark.parametrize(
    "text",
    [
        "{retype: raw.orders.total, to: bigint, using: round(total * 100)}",
        "{drop: raw.orders.total, replace_with: cents / 100, "
        "add: [cents bigint = round(total * 100)]}",
    ],
)
def test_a_fix_that_is_right_only_for_round_amounts_is_held(tmp_path, text):
    table = "create table raw.orders as select 1 as id, 5::decimal(10,2) as total;"
    query = f"select id, {{}} as total from {ORDERS}".replace("{{ ", "{{{{ ").replace(
        " }}", " }}}}"
    )
    files = {path: text for path, text in SHOP.items() if not path.endswith(".sql")}
    files |= {f"models/{name}.sql": query.format("total") for name in ("exact", "cut")}
    estate, change = opened(tmp_path, files, *changes_in(text), sql=table)
    change.plan()
    column = "cents" if "cents" in text else "total"
    for name, operator in (("exact", "/"), ("cut", "//")):
        fix = query.format(f"({column} {operator} 100)::decimal(10,2)")
        (estate.folder / f"models/{name}.sql").write_text(fix)

    found = change.verify()

    assert found["exact"].reason == "already_migrated"
    assert "Where total is 7.89" in found["cut"].detail


def test_a_fix_for_another_unit_is_judged_in_files_and_with_vars(tmp_path):
    query = "select id, {} as total_cents from raw.orders where {} >= {}"
    back, least = "(total_cents * 100)::int", "{{ var('least', 0) }}"
    files = {path: text for path, text in SHOP.items() if not path.endswith(".sql")}
    fixes = {
        "reports/right.sql": query.format(back, back, 1000),
        "reports/half.sql": query.format(back, "total_cents", 1000),
        "reports/by_value.sql": query.format(back, "total_cents * 100", ":least"),
        "reports/value_in_cents.sql": query.format(back, "total_cents", ":least"),
        "models/by_var.sql": query.format(back, back, least),
        "models/var_in_cents.sql": query.format(back, "total_cents", least),
    }
    for path, text in fixes.items():
        files[path] = text.replace(back, "total_cents").replace(" * 100", "")
    files["reports/patched.sql"] = files["reports/right.sql"]
    estate = Estate.create(tmp_path, files, TABLE)
    change = Change.open(*estate.request(TO_DOLLARS[0], settings=with_reports(estate)))
    change.plan()
    change.approve()
    commit(estate.folder, change.patched_files() | fixes)

    assert reasons(change.plan()) == {
        **dict.fromkeys(("right", "patched", "by_var", "by_value"), "already_migrated"),
        **dict.fromkeys(("half", "var_in_cents", "value_in_cents"), "differs_from_reference"),
    }


def test_a_fix_may_not_take_a_models_table_from_its_readers(tmp_path):
    query = f"select id, coupon from {ORDERS}"
    settings = {"moved": "alias='other'", "inlined": "materialized='ephemeral'", "deleted": ""}
    settings["revoked"] = "grants={'select': []}"
    files = SHOP | {f"models/{name}.sql": query for name in settings}
    files["export.sh"] = "psql -c 'select id from main.deleted'"
    estate, change = opened(tmp_path, files, "rename raw.orders.coupon voucher")
    change.plan()
    git(estate.folder, "rm", "-q", "models/deleted.sql")
    fixed = query.replace("coupon", "voucher as coupon")
    fixes = {
        f"models/{name}.sql": f"{{{{ config({setting}) }}}} {fixed}"
        for name, setting in settings.items()
        if setting
    }
    commit(estate.folder, fixes)

    held = {name for name, finding in change.plan().items() if finding.verdict == "held"}

    assert held == {"moved", "inlined", "revoked", "export.sh"}


def test_a_fixed_test_that_finds_no_rows_is_not_converted_again(tmp_path):
    query = f"select id from {ORDERS} where total_cents - "
    bounds = {"right": "5 > 900", "wrong": "500 > 900"}
    files = SHOP | {f"tests/{name}.sql": f"{query}500 > 90000" for name in bounds}
    estate, change = opened(tmp_path, files, TO_DOLLARS[0])
    change.plan()
    commit(estate.folder, {f"tests/{name}.sql": f"{query}{n}" for name, n in bounds.items()})

    found = reasons(change.plan())

    assert (found["right"], found["wrong"]) == ("already_migrated", "differs_from_reference")
