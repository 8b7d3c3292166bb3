"""Which jobs ran while what they read was bad. It changes no verdict: history can have gaps."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import cache, partial

from remediation_defs.kinds.incident.downstream import Reached, Storage
from remediation_defs.kinds.incident.run_history import RUN, Attempt, Run, attempts_of, runs_of
from remediation_defs.kinds.incident.window import shown
from remediation_defs.model.stages import Ran, RunReport
from remediation_defs.model.wording import counted
from resources.catalog.port import Catalog
from resources.catalog.urns import entity_type

_MOST_RUNS = 20  # read for one question about one asset, since each costs a request
_NOT_YET = math.inf


def bad_runs(
    catalog: Catalog,
    reached: Sequence[Reached],
    targets: Collection[str],
    since: int,
    until: int | None,
) -> Iterator[RunReport]:
    """A report on every target, and on every table that has runs. `reached` is upstreams first."""
    history = _History(catalog, reached, since)
    by_id = {each.id: each for each in reached}
    corrected = _NOT_YET if until is None else until
    good_from: dict[str, float] = {}
    for each in reached:
        # An upstream that is missing here lies on a cycle.
        inputs = {id_: good_from.get(id_, _NOT_YET) for id_ in each.upstreams}
        end = max([corrected, *inputs.values()])
        runs = history.runs(each, *(by_id[id_] for id_ in each.upstreams if _is_run(by_id[id_])))
        good_from[each.id] = history.good_from(each, end)
        if each.id not in targets and (not runs or each.storage is Storage.NO_TABLE):
            continue
        status, starts, detail = history.during(runs, end)
        if any(start > corrected for start in starts):
            last = by_id[max(inputs, key=inputs.__getitem__)].name
            detail += f" After the source was corrected, {last} was not yet known to be good."
        if each.storage is Storage.TABLE and end < good_from[each.id] < _NOT_YET:
            detail += f" A run rebuilt it from good data at {shown(good_from[each.id])}."
        yield RunReport(
            consumer=each.id,
            name=each.name,
            status=status,
            times=tuple(map(shown, starts)),
            detail=detail,
        )


def _is_run(reached: Reached) -> bool:
    return any(entity_type(urn) == RUN for urn in reached.urns)


class _History:
    def __init__(self, catalog: Catalog, reached: Sequence[Reached], since: int) -> None:
        self._runs = runs_of(catalog, [urn for each in reached for urn in each.urns])
        self._attempts = cache(partial(attempts_of, catalog))
        self._since = since

    def runs(self, *assets: Reached) -> list[Run]:
        """Oldest first."""
        runs = {run for each in assets for urn in each.urns for run in self._runs.get(urn, ())}
        return sorted(runs, key=lambda run: (run.created or 0, run.urn))

    def good_from(self, asset: Reached, inputs_good: float) -> float:
        """A table stays bad until a run that began on good inputs has replaced all of it."""
        if asset.storage in (Storage.VIEW, Storage.EPHEMERAL) or _is_run(asset):
            return inputs_good
        if asset.is_root and not asset.upstreams and asset.storage is not Storage.NO_TABLE:
            return inputs_good
        if asset.storage is not Storage.TABLE:
            return _NOT_YET
        later = [run for run in self.runs(asset) if (run.created or 0) >= inputs_good]
        rebuilds = (
            attempt.end
            for run in later[:_MOST_RUNS]
            for attempt in self._attempts(run)
            if attempt.result == "SUCCESS" and attempt.end and (attempt.start or 0) >= inputs_good
        )
        return next(rebuilds, _NOT_YET)

    def during(self, runs: list[Run], end: float) -> tuple[Ran, list[int], str]:
        """The status, a time for each attempt that overlaps the window, and both in words."""
        if not runs:
            return Ran.UNKNOWN, [], "The catalog has no runs of it, so it stays exposed."
        # A run from before the window may have lasted into it, and one from after may be a retry.
        before = [run for run in runs if run.created and run.created < self._since]
        likely = [run for run in runs if not run.created or run.created >= self._since]
        attempts = self._read([*before[-1:], *likely[:_MOST_RUNS]])
        if not any(self._overlaps(each, end) for each in attempts):
            attempts += self._read(before[-_MOST_RUNS:-1])
        inside = [each for each in attempts if self._overlaps(each, end)]
        unread = any((run.created or 0) <= end for run in likely[_MOST_RUNS:])
        if starts := sorted(each.start or each.end or 0 for each in inside):
            return Ran.RAN, starts, _in_words(inside, starts, unread)
        if unread or any(self._overlaps(each, end) is None for each in attempts):
            return Ran.UNKNOWN, [], "The catalog does not time all its runs, so it stays exposed."
        detail = "No recorded run falls in that time. History can have gaps, so it stays exposed."
        return Ran.NO_RUN_RECORDED, [], detail

    def _read(self, runs: list[Run]) -> list[Attempt]:
        """A failed attempt counts, since it may have acted before it failed."""
        return [each for run in runs for each in self._attempts(run) if each.result != "SKIPPED"]

    def _overlaps(self, attempt: Attempt, end: float) -> bool | None:
        """None if a missing start or end leaves it open."""
        start, finish = attempt.start, attempt.end
        if (start is not None and start > end) or (finish is not None and finish < self._since):
            return False
        known = [time for time in (start, finish) if time is not None]
        return True if known and min(known) <= end and max(known) >= self._since else None


def _in_words(attempts: list[Attempt], starts: list[int], unread: bool) -> str:
    count = f"{'at least ' if unread else ''}{counted(len(starts), 'time')}"
    when = f"at {shown(starts[0])}" if len(starts) == 1 else f"first at {shown(starts[0])}"
    if len(starts) > 1 and not unread:
        when += f" and last at {shown(starts[-1])}"
    failed = sum(1 for each in attempts if each.result in ("FAILURE", "UP_FOR_RETRY"))
    return f"It ran {count}, {when}." + (f" {failed} failed, perhaps part way." if failed else "")
