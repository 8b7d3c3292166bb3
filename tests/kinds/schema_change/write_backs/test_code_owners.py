import pytest

from remediation_defs.delivery.catalog.code_owners import code_owners


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("*", "models/a.sql", True),
        ("*.sql", "models/deep/a.sql", True),
        ("*.sql", "models/a.yml", False),
        ("/models/", "models/deep/a.sql", True),
        ("/models/", "dbt/models/a.sql", False),
        ("models/", "dbt/models/a.sql", True),
        ("models/*", "models/a.sql", True),
        ("models/*", "models/deep/a.sql", False),
        ("**/marts", "dbt/models/marts/a.sql", True),
        ("models/**/a.sql", "models/a.sql", True),
        ("/models", "models_old/a.sql", False),
        (r"my\ models/", "my models/a.sql", True),
        ("# *", "models/a.sql", False),
    ],
)
def test_patterns_match_as_on_github(pattern, path, matches):
    assert bool(code_owners(f"{pattern} @example/data\r\n", path)) is matches


def test_the_last_matching_rule_decides_even_if_it_names_nobody():
    rules = "* @example/data\n/models/ @analyst\n/models/scratch/\n"
    assert code_owners(rules, "seeds/a.csv") == ("urn:li:corpGroup:data",)
    assert code_owners(rules, "models/a.sql") == ("urn:li:corpuser:analyst",)
    assert code_owners(rules, "models/scratch/a.sql") == ()
