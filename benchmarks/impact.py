"""`remediate impact` on a small and a large catalog that hold the same downstream set.

Run it with `python benchmarks/impact.py`. Each figure is a whole process, the median of three.
"""

import json
import os
import resource
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.catalog.batches import batches
from resources.catalog.choice import open_catalog
from resources.catalog.port import Json, Proposal
from resources.catalog.urns import dataset_urn, field_urn, platform_urn
from resources.settings_file import save_settings

SIZES = (1_000, 100_000)
CONE = 364  # datasets in each tree: a root, and five levels of three readers each
COLUMNS = ("id", "user_id", "amount")
TARGET = 1.5


def _urn(number: int) -> str:
    tree, place = divmod(number, CONE)
    return dataset_urn("postgres", f"shop.team{tree}.table{place}")


def _dataset(number: int) -> Iterator[Proposal]:
    urn, place = _urn(number), number % CONE
    kind: Json = {"type": {"com.linkedin.schema.NumberType": {}}}
    schema = {
        "schemaName": "schema",
        "platform": platform_urn("postgres"),
        "version": 0,
        "hash": "",
        "platformSchema": {"com.linkedin.schema.OtherSchema": {"rawSchema": ""}},
        "fields": [{"fieldPath": name, "nativeDataType": "int", "type": kind} for name in COLUMNS],
    }
    yield Proposal(urn, "schemaMetadata", schema)
    if place:
        parent = _urn(number - place + (place - 1) // 3)
        column = {
            "upstreamType": "FIELD_SET",
            "upstreams": [field_urn(parent, "user_id")],
            "downstreamType": "FIELD",
            "downstreams": [field_urn(urn, "user_id")],
        }
        upstream = {"dataset": parent, "type": "TRANSFORMED"}
        lineage = {"upstreams": [upstream], "fineGrainedLineages": [column]}
        yield Proposal(urn, "upstreamLineage", lineage)


def _fill(home: Home, size: int) -> None:
    settings = Settings(catalog=CatalogSettings(backend="embedded"))
    save_settings(home, settings)
    catalog = open_catalog(home, settings)
    for numbers in batches(range(size), 10_000):
        catalog.emit([proposal for number in numbers for proposal in _dataset(number)])


def _cpu_seconds(home: Home) -> float:
    program = Path(sys.executable).with_name("remediate")
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output(
        [program, "impact", "team0.table0", "--column", "user_id", "--json"],
        env={**os.environ, "REMEDIATION_HOME": str(home.root)},
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    evidence = [consumer["evidence"] for consumer in json.loads(output)["consumers"]]
    if evidence != ["column"] * (CONE - 1):
        sys.exit("impact did not find the expected consumers")
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure() -> dict[int, float]:
    """CPU seconds by the number of datasets."""
    with TemporaryDirectory() as folder:
        homes = {size: Home(Path(folder, str(size))) for size in SIZES}
        for size, home in homes.items():
            _fill(home, size)
        runs = [{size: _cpu_seconds(home) for size, home in homes.items()} for _ in range(3)]
    return {size: median(run[size] for run in runs) for size in SIZES}


if __name__ == "__main__":
    seconds = measure()
    for datasets, taken in seconds.items():
        print(f"{datasets:>7,} datasets: {taken:.2f} s")
    print(f"ratio: {seconds[SIZES[1]] / seconds[SIZES[0]]:.2f} (target: at most {TARGET})")
