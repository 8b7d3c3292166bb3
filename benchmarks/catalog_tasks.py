"""Fills a generated catalog, and ticks the sensor on it, each as a process of its own.

Usage: python -m benchmarks.catalog_tasks fill HOME DATASETS | sweep HOME | tick HOME
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from remediation_defs.kinds.schema_change.detection.tick import tick
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.batches import batches
from resources.catalog.choice import open_catalog
from resources.catalog.port import Json, Proposal
from resources.catalog.urns import dataset_urn, field_urn, platform_urn
from resources.services import Services
from resources.settings_file import load_settings, save_settings

CONE = 364  # datasets in each tree: a root, and five levels of three readers each
COLUMNS = ("id", "user_id", "amount")
_TICKS = 5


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


def fill(home: Home, size: int) -> None:
    settings = Settings(catalog=CatalogSettings(backend="embedded"))
    save_settings(home, settings)
    catalog = open_catalog(home, settings)
    for numbers in batches(range(size), 10_000):
        catalog.emit([proposal for number in numbers for proposal in _dataset(number)])


def sweep(home: Home) -> int:
    """Tick until the sensor has seen every dataset. Gives the number of ticks."""
    ticks = 1
    while tick(Services(home, load_settings(home))).notes:
        ticks += 1
    return ticks


def idle_seconds(home: Home) -> float:
    """The median of a few ticks, since the first pays for lazy imports."""
    settings, times = load_settings(home), []
    for _ in range(_TICKS):
        start = time.process_time()
        done = tick(Services(home, settings))
        times.append(time.process_time() - start)
        if done.notes or done.unplanned:
            raise SystemExit(f"The tick was not idle: {done}")
    return median(times)


if __name__ == "__main__":
    task, folder = sys.argv[1], Home(Path(sys.argv[2]))
    if task == "fill":
        fill(folder, int(sys.argv[3]))
    else:
        print({"sweep": sweep, "tick": idle_seconds}[task](folder))
