"""What only a server can show: how many requests a write takes, and an index that lags."""

from datetime import UTC, datetime

import pytest

from remediation_defs.delivery.catalog import assertions, marks
from remediation_defs.delivery.catalog.writes import write
from remediation_defs.model.errors import Failure
from resources.catalog import lag
from resources.catalog.own_names import tag_urn
from tests.support.datahub.server import Fault
from tests.support.synced_shop import urn

pytestmark = pytest.mark.parametrize("site", ["stand-in"], indirect=True)

TAG = tag_urn("remediation", "schema_change")


def test_tagging_two_hundred_assets_takes_a_few_requests(site, catalog):
    assert write(catalog, [marks.add_tag(urn("dbt", f"main.m{n}"), TAG) for n in range(200)]) == 200
    assert len(site.server.requests) <= 10


def test_a_write_that_is_acknowledged_but_not_stored_is_a_failure(site, catalog):
    site.server.faults.append(Fault("action=ingest"))
    with pytest.raises(Failure, match="does not show"):
        write(catalog, [marks.add_tag(urn("dbt", "main.m"), TAG)])


def test_a_result_that_the_index_does_not_show_is_not_a_success(site, catalog, monkeypatch):
    monkeypatch.setattr(lag, "_PAUSES", (0, 0))
    checks = [assertions.Check(urn("dbt", "main.m"), "It builds.", passed=True)]
    arguments = (catalog, "remediation", "m-1", datetime.now(UTC), checks)
    with site.server.lagging(), pytest.raises(Failure, match="does not show"):
        assertions.record_checks(*arguments)
    assertions.record_checks(*arguments)
