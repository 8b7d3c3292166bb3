"""The demo estate as a code location of its own, so that remediation runs never import dbt."""

import dagster as dg

from remediation_defs.model.home import Home
from remediation_defs.shadowing import ensure_not_shadowed


def estate_definitions(home: Home) -> dg.Definitions:
    """Empty, unless the demo has built its estate in this state folder."""
    folder = home.root / "estate"
    manifests = sorted(folder.glob("manifests/*.json"))
    if not manifests:
        return dg.Definitions()
    ensure_not_shadowed()
    from dagster_duckdb import DuckDBResource

    from dbt_estate.model_assets import model_assets
    from dbt_estate.raw_assets import raw_assets
    from dbt_estate.setup import WAREHOUSE

    warehouse = DuckDBResource(database=str(folder / WAREHOUSE))
    return dg.Definitions(
        assets=[*raw_assets(), *(model_assets(folder / m.stem, m, home) for m in manifests)],
        resources={"warehouse": warehouse},
        executor=dg.in_process_executor,  # DuckDB takes one writer at a time
    )


@dg.definitions
def defs() -> dg.Definitions:
    return estate_definitions(Home.from_environment())
