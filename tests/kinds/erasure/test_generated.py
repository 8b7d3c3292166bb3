"""A share of the generated warehouses. `python -m tests.kinds.erasure.generated` runs them all."""

import pytest

from tests.kinds.erasure.generated.trial import shortfalls, try_seeds

pytestmark = pytest.mark.slow

# In 100, another region numbers its customers in the same way, with keys that look unique.
# In 143, only one of a referral's two links can be followed.
SEEDS = {"duckdb": (*range(21, 520, 42), 100, 143), "postgres": (3, 403)}


@pytest.mark.parametrize("engine", SEEDS)
def test_no_other_persons_row_goes_and_none_of_the_subjects_stays_without_a_hold(engine, tmp_path):
    outcomes = list(try_seeds(SEEDS[engine], engine, tmp_path))
    assert [line for outcome in outcomes if outcome.faults for line in outcome.lines()] == []
    assert shortfalls(outcomes) == []
