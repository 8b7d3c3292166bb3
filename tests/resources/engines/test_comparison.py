import pytest

from remediation_defs.model.home import Home
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.captures import comparison
from resources.engines.interface import Comparison, SqlError
from resources.engines.registry import open_sandbox
from tests.support.duckdb_files import duckdb_target

EQUAL = [
    ("null::int", "null::varchar"),
    ("-1::int", "-1::bigint"),
    ("1.0::decimal(4,1)", "1::hugeint"),
    ("1.50::decimal(9,2)", "1.5::decimal(30,10)"),
    ("0.50::decimal(2,2)", "0.5::decimal(5,1)"),
    ("0::decimal(2,2)", "0"),
    ("100::int", "100::double"),
    ("0.1::double + 0.2::double", "0.3::double"),
    ("1.2345678901249999::double", "1.2345678901250002::double"),
    ("19.99::decimal(9,2)", "19.99::double"),
    ("1234567890123.45::decimal(20,2)", "1234567890123.45::double"),
    ("1234567890123.45::decimal(38,18)", "1234567890123.4504::double"),
    ("0.3::decimal(38,18)", "0.1::double + 0.2::double"),
    ("1 / 3", "(1 / 3)::decimal(38,14)"),
    ("[1234567890123.45::decimal(20,2)]", "[1234567890123.4504::double]"),
    ("[0.3::decimal(38,18)]", "[0.1::double + 0.2::double]"),
    ("'nan'::double", "-'nan'::float"),
    ("'inf'::double", "'inf'::double"),
    ("0::double", "-(0::double)"),
    ("[0.1::double + 0.2::double]", "[0.3::double]"),
    ("[1, 2]::int[2]", "[1, 2]::bigint[]"),
    ("{'a b': [{'c': 1}], 'd': null::int}", "{'a b': [{'c': 1.0}], 'd': null::int}"),
    ("map {'a': 1}", "map {'a': 1::bigint}"),
    ("'a'::enum('a', 'b')", "'a'"),
    ("date '2024-01-01'", "timestamp '2024-01-01'"),
]
DIFFERENT = [
    ("'1'", "1"),
    ("true", "1"),
    ("''", "null::varchar"),
    ("0", "null::int"),
    ("[]::int[]", "null::int[]"),
    ("1::hugeint", "1::hugeint << 64"),
    ("1.0::decimal(4,1)", "10::decimal(4,0)"),
    ("10.0::decimal(30,1)", "1::decimal(30,0)"),
    ("-1::int", "4294967295::bigint"),
    ("9007199254740993::bigint", "9007199254740992::double"),
    ("1234567890123456.78::decimal(20,2)", "1234567890123456.78::double"),
    ("12345678901234.56::decimal(20,2)", "12345678901234.57::double"),
    ("9007199254740993::decimal(20,0)", "9007199254740993::double"),
    ("1.000000000000000001::decimal(38,18)", "1::double"),
    ("[1234567890123456.78::decimal(20,2)]", "[1234567890123456.78::double]"),
    ("{'a': -1234567890123456.78::decimal(20,2)}", "{'a': -1234567890123456.78::double}"),
    ("1.00000000001::double", "1.00000000002::double"),
    ("'nan'::double", "null::double"),
    ("'nan'::double", "1::double"),
    ("'inf'::double", "1::double"),
    ("{'a': 1}", "{'b': 1}"),
    ("[{'a': 1}]", "[{'A': 1}]"),
    ("{'a': null::int}", "null::struct(a int)"),
    ("['a, b']", "['a', 'b']"),
    ("['NULL']", "[null::varchar]"),
    ("[1, 2]", "[2, 1]"),
    ("['1']", "[1]"),
    ("[[1], []]", "[[], [1]]"),
    ("map {'a': 1}", "map {'a': 2}"),
    ("'a' collate nocase", "'A' collate nocase"),
    ("interval 1 month", "interval 30 days"),
    ("date '2024-01-01'", "timestamp '2024-01-01 00:00:01'"),
    ("1::union(n int, s varchar)", "'1'::varchar::union(n int, s varchar)"),
]


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    sandbox = open_sandbox([duckdb_target(folder)], Home(folder / "home"), SandboxSettings())
    yield sandbox
    sandbox.close()


@pytest.fixture(params=["subtracted", "hashed"])
def compare(request, sandbox, monkeypatch):
    if request.param == "hashed":
        monkeypatch.setattr(comparison, "HASHED_FROM", 0)
    return lambda a, b, **more: sandbox.compare(sandbox.capture(a), sandbox.capture(b), **more)


def rows(*values):
    return f"select * from (values {', '.join(f'({v})' for v in values)}) t(id, amount)"


@pytest.mark.parametrize(("first", "second"), EQUAL)
def test_equal_values_are_the_same(compare, first, second):
    assert compare(f"select {first}", f"select {second}") == Comparison(0, 0)


@pytest.mark.parametrize(("first", "second"), DIFFERENT)
def test_different_values_are_told_apart(compare, first, second):
    found = compare(f"select 7, {first} as v", f"select 7, {second} as w")
    assert (found.lost, found.gained, found.columns) == (1, 1, ("v",))


def test_strings_with_one_hash_are_told_apart(sandbox, compare):
    twins = sandbox.execute(
        "select min(s), max(s) from (select 'aaaaaaa' || chr(a::int) || 'aaaaaaa' || chr(b::int) s"
        " from range(97, 123) x(a), range(97, 123) y(b))"
        " group by hash(s) having count(*) > 1 limit 1"
    )
    if not twins:
        pytest.skip("this DuckDB hashes these strings apart")
    assert not compare(*(f"select '{text}'" for text in twins[0])).same


def test_duplicates_count_and_order_does_not(compare):
    assert compare(rows("1, 1", "2, 2", "1, 1"), rows("2, 2", "1, 1", "1, 1")).same
    found = compare(rows("1, 1", "1, 1", "1, 1", "2, 2"), rows("1, 1", "2, 2", "2, 2"))
    assert (found.lost, found.gained) == (2, 1)


def test_values_that_move_between_rows_are_a_difference(compare):
    first = "select * from (values (1, 'a', 'x'), (2, 'b', 'y')) t(id, name, tag)"
    second = "select * from (values (2, 'a', 'x'), (1, 'b', 'y')) t(id, name, tag)"
    assert compare(first, second) == Comparison(2, 2, ("id",), 1.0)


def test_the_largest_gap_is_measured_and_a_tolerance_forgives_it(compare):
    first, second = rows("1, 0.005::double", "2, 19.999", "3, 5"), rows("1, 0.01", "2, 20", "3, 5")
    assert compare(first, second) == Comparison(2, 2, ("amount",), pytest.approx(0.005))
    assert compare(first, second, tolerance=0.002).lost == 1
    assert compare(first, second, tolerance=0.005) == Comparison(0, 0, (), pytest.approx(0.005))


def test_cents_lost_to_a_float_are_counted_and_measured(compare):
    exact = rows("1, 1234567890123456.78", "2, 0.10", "3, 0.00", "4, null")
    floats = f"select id, if(id = 3, -(0::double), amount::double) from ({exact})"
    assert compare(exact, floats) == Comparison(1, 1, ("amount",), pytest.approx(0.03))
    assert not compare(exact, floats, tolerance=0.02).same
    assert compare(exact, floats, tolerance=0.05).same


def test_noise_in_a_sum_of_floats_is_no_change_from_the_exact_sum(sandbox, compare):
    amounts = "select i % 50 as g, (i * 1234.57)::decimal(38,9) as a from range(50000) t(i)"
    exact, floats = (f"select g, sum({a}) from ({amounts}) group by g" for a in ("a", "a::double"))
    nearest = {group: float(total) for group, total in sandbox.execute(exact)}
    assert nearest != dict(sandbox.execute(floats))
    assert compare(exact, floats).same


def test_a_tolerance_covers_values_that_all_move_one_step(compare):
    first, second = rows("1, 1.00", "1, 1.01"), rows("1, 1.01", "1, 1.02")
    assert compare(first, second, tolerance=0.01).same
    assert not compare(first, second, tolerance=0.009).same


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("1, 1.0", "1, null::double"),
        ("1, 'a'", "1, 'b'"),
        ("1, 9007199254740993", "1, 9007199254740992"),
    ],
)
def test_a_tolerance_forgives_nothing_else(compare, first, second):
    assert not compare(rows(first), rows(second), tolerance=0.5).same


def test_only_the_given_pairs_of_columns_are_compared(compare):
    first, second = "select 1, 'a', 2", "select 2, 1"
    assert compare(first, second, pairs=[(0, 1), (2, 0)]).same
    assert not compare(first, second).same


def test_a_few_changed_rows_are_found_among_many(sandbox):
    query = "select i, i::varchar s, i / 7 + (i % {} = 1)::int x from range(2, 50000) t(i)"
    first, second = sandbox.capture(query.format(10**9)), sandbox.capture(query.format(10**4))
    assert sandbox.compare(first, second) == Comparison(4, 4, ("x",), pytest.approx(1))


def test_a_capture_keeps_names_and_types_and_reports_empty_columns(sandbox):
    capture = sandbox.capture("select 1::tinyint as a, null::date as a; -- twice")
    assert [(c.name, c.type) for c in capture.columns] == [("a", "TINYINT"), ("a", "DATE")]
    assert (capture.rows, capture.all_null) == (1, {1})


def test_a_pivot_can_be_captured(sandbox):
    capture = sandbox.capture("pivot (select 'a' k, 1 v) on k using sum(v);")
    assert [column.name for column in capture.columns] == ["a"]


def test_describing_runs_no_second_statement(sandbox):
    with pytest.raises(SqlError, match="several statements"):
        sandbox.describe("select 1; create table made as select 1")
    assert not sandbox.tables()


def test_no_collation_hides_a_change_of_case(tmp_path, sandboxes, monkeypatch):
    sandbox = sandboxes(duckdb_target(tmp_path, settings={"default_collation": "nocase"}))
    sandbox.execute("create table t(id int, s text collate nocase)")
    sandbox.execute("insert into t values (1, 'a'), (2, 'A')")
    first, second = (sandbox.capture(f"select s, [s] l from t where id = {n}") for n in (1, 2))
    for threshold in (0, 9):
        monkeypatch.setattr(comparison, "HASHED_FROM", threshold)
        for pair in ((0, 0), (1, 1)):
            found = sandbox.compare(first, second, [pair])
            assert (found.lost, len(found.columns)) == (1, 1)
