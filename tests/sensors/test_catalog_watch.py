"""The change feed and the sweep, when a DataHub server is large, forbidding or down."""

import pytest

from remediation_defs.model.errors import Failure
from tests.support.datahub.server import Fault
from tests.support.synced_shop import urn

pytestmark = pytest.mark.parametrize("site", ["stand-in"], indirect=True)

TABLES = [urn("duckdb", f"raw.t{n:02}") for n in range(20)]  # three of the stand-in's pages
DROPPED = ["drop shop.raw.t19.note"]


@pytest.fixture(autouse=True)
def _tables(watcher):
    watcher.ingest(*TABLES, id="INTEGER", note="TEXT")


def sweeps(site):
    return sum("entity/scroll" in request for request in site.server.requests)


def test_the_baseline_sweep_resumes_across_ticks_and_then_rests(site, watcher):
    watcher.pace = 30
    for pages in (1, 2, 3, 3):
        watcher.tick()
        assert sweeps(site) == pages
    watcher.ingest(TABLES[-1], id="INTEGER")
    watcher.tick()
    assert watcher.detected == DROPPED


def test_an_idle_tick_is_one_request(site, watcher):
    watcher.tick()
    site.server.requests.clear()
    watcher.tick()
    assert len(site.server.requests) == 1


@pytest.mark.parametrize("status", [403, 404])
def test_without_the_feed_a_sweep_every_few_minutes_finds_the_change(site, watcher, status):
    site.server.faults.append(Fault("events/poll", status))
    assert "Sweeping" in " ".join(watcher.tick().notes)
    watcher.ingest(TABLES[-1], id="INTEGER")
    watcher.tick()
    assert watcher.detected == []
    watcher.now += 5 * 60
    watcher.tick()
    assert watcher.detected == DROPPED


@pytest.mark.parametrize(("status", "failed_ticks"), [(400, 0), (422, 2)])
def test_a_cursor_that_no_longer_works_gives_way_to_a_sweep(site, watcher, status, failed_ticks):
    watcher.tick()
    watcher.ingest(TABLES[-1], id="INTEGER")
    site.server.faults.append(Fault("offsetId=", status))
    for _ in range(failed_ticks):
        with pytest.raises(Failure):
            watcher.tick()
    watcher.tick()
    assert watcher.detected == DROPPED


def test_a_failed_read_is_an_error_and_the_change_is_found_afterwards(site, watcher):
    watcher.tick()
    watcher.ingest(TABLES[-1], id="INTEGER")
    site.server.faults.append(Fault("batchGet", 401))
    with pytest.raises(Failure):
        watcher.tick()
    site.server.faults.clear()
    watcher.tick()
    assert watcher.detected == DROPPED
