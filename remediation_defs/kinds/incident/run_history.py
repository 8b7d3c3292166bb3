"""Reading the runs that the catalog records. Times are milliseconds since 1970."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from resources.catalog.port import Catalog, Json, read_aspect
from resources.catalog.urns import entity_type

RUN = "dataProcessInstance"
_PROPERTIES, _EVENT = "dataProcessInstanceProperties", "dataProcessInstanceRunEvent"
_MOST_EVENTS = 100  # of one run; Airflow writes two for each try


@dataclass(frozen=True)
class Run:
    urn: str
    created: int | None  # Airflow and dbt give the start of its latest try


@dataclass(frozen=True)
class Attempt:
    start: int | None = None
    end: int | None = None
    result: str = ""  # SUCCESS, FAILURE, SKIPPED or UP_FOR_RETRY


def runs_of(catalog: Catalog, urns: Collection[str]) -> dict[str, list[Run]]:
    """By the URN of a job or a dbt node. The URN of a run gives that run."""
    edges = catalog.edges(urns, ["InstanceOf"], "in") if urns else ()
    pairs = [(edge.destination, edge.source) for edge in edges if entity_type(edge.source) == RUN]
    pairs += [(urn, urn) for urn in urns if entity_type(urn) == RUN]
    stored = read_aspect(catalog, {run for _, run in pairs}, _PROPERTIES)
    found: dict[str, list[Run]] = {}
    for owner, run in pairs:
        # Some sources write 0 where they do not know.
        created = (stored.get(run, {}).get("created") or {}).get("time") or None
        found.setdefault(owner, []).append(Run(run, created))
    return found


def attempts_of(catalog: Catalog, run: Run) -> list[Attempt]:
    """Oldest first. A run with no events gives one attempt of which nothing is known."""
    events = catalog.timeseries(run.urn, _EVENT, _MOST_EVENTS)
    ordered = sorted(events, key=lambda e: (e["timestampMillis"], e["status"] != "STARTED"))
    return list(_attempts(ordered)) or [Attempt()]


def _attempts(events: Sequence[Json]) -> Iterator[Attempt]:
    start = None
    for event in events:
        at = event["timestampMillis"]
        if event["status"] == "STARTED":
            if start is not None:
                yield Attempt(start)
            start = at
            continue
        if start is None and event.get("durationMillis") is not None:
            start = at - event["durationMillis"]
        yield Attempt(start, at, (event.get("result") or {}).get("type", ""))
        start = None
    if start is not None:
        yield Attempt(start)
