"""Finding the tables that a view's definition names."""

from types import SimpleNamespace

import pytest

from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.model.relation import Relation
from resources.sql_parsing import DEEPEST


@pytest.mark.parametrize(("depth", "expected"), [(1, ["users"]), (DEEPEST + 1, [])])
def test_a_view_is_parsed_only_within_the_nesting_limit(depth, expected):
    view = SimpleNamespace(relation=Relation("shop", "main", "v"))
    sql = f"create view v as select {'(' * depth}id{')' * depth} from users;"
    estate = SimpleNamespace(
        structure=SimpleNamespace(definitions={view.relation: sql}),
        dialect="duckdb",
        named=lambda table, beside: table.name if table.name != "v" else "",
    )
    assert list(Inventory._named_in(estate, view)) == expected
