"""The supplier's mistake, and the job that turns it into an order."""

from contextlib import closing
from pathlib import Path

import duckdb
import httpx

_QUOTE_IN_CENTS = """
    insert into raw.price_feed by name
    select sku, supplier, unit_cost * 100 as unit_cost, quoted_on + 1 as quoted_on
    from analytics.stg_prices
"""
_LARGEST_NEED = """
    select sku, prices.supplier, needs.units_to_order, needs.units_to_order * prices.unit_cost
    from analytics.reorder_suggestions as needs
    inner join analytics.stg_prices as prices using (sku)
    order by needs.units_to_order desc, sku
    limit 1
"""


def load_bad_prices(warehouse: Path) -> None:
    """A day's feed arrives in cents instead of euros."""
    with closing(duckdb.connect(warehouse)) as connection:
        connection.execute(_QUOTE_IN_CENTS)


def issue_order(warehouse: Path, service: str) -> httpx.Response:
    """Order what is needed most, at the latest price."""
    with closing(duckdb.connect(warehouse, read_only=True)) as connection:
        ((sku, supplier, units, total),) = connection.execute(_LARGEST_NEED).fetchall()
    order = {"sku": sku, "supplier": supplier, "units": int(units), "total": f"{total:,.2f}"}
    return httpx.post(f"{service}/orders", json=order, timeout=60, trust_env=False)
