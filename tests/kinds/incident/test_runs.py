"""An incident's window, and run history as DataHub's own SDK writes it."""

from datetime import UTC, datetime

import pytest
from datahub.api.entities.dataprocess.dataprocess_instance import (
    DataProcessInstance,
    InstanceRunResult,
)
from datahub.emitter.serialization_helper import pre_json_transform
from datahub.metadata.urns import Urn

from remediation_defs.kinds.incident.agenda import to_plan
from remediation_defs.kinds.incident.incidents import read_incident
from remediation_defs.kinds.incident.manual import raise_incident, set_window
from remediation_defs.kinds.incident.window import Window, stored_window, typed_window
from remediation_defs.model.errors import BadInput
from resources.catalog.port import Proposal
from tests.support.cli import remediate
from tests.support.incidents import INCIDENT, JOB, PRICES, REORDERS, job_urn

embedded = pytest.mark.parametrize("site", ["embedded"], indirect=True)
MIDNIGHT, HOUR = 1_740_787_200_000, 3_600_000  # 2025-03-01T00:00:00Z
DIRECT = job_urn("direct")


def at(hour):
    return MIDNIGHT + int(hour * HOUR)


def record_run(shop, owner, start, end, result="SUCCESS"):
    run = DataProcessInstance(
        id=f"{owner} {start}", orchestrator="airflow", template_urn=Urn.from_string(owner)
    )
    written = [*run.generate_mcp(at(start), False), *run.start_event_mcp(at(start), 1)]
    if end is not None:
        written += run.end_event_mcp(at(end), InstanceRunResult[result])
    shop.emit(
        [
            Proposal(w.entityUrn, w.aspectName, pre_json_transform(w.aspect.to_obj()))
            for w in written
        ]
    )


def reports(shop, until="2025-03-01T12:00"):
    set_window(shop.services, INCIDENT, "2025-03-01T10:00", until)
    return {each.consumer: each for each in shop.delivery(shop.plan()).plan.verification.runs}


@pytest.mark.parametrize(
    ("since", "until", "window"),
    [
        ("2025-03-01", "2025-03-01", Window(at(0), at(24) - 1)),
        ("2025-03-01T10:00", None, Window(at(10))),
        (" 2025-03-01 10:00:00z", "2025-03-01T14:30+02:00", Window(at(10), at(12.5))),
        ("2025-03-01 10:00:00 UTC", "2025-03-01 13:00:00.000 +0100", Window(at(10), at(12))),
        ("20250301T10", "2025-03-01 UTC", Window(at(10), at(24) - 1)),
    ],
)
def test_times_are_utc_unless_they_say_otherwise(since, until, window):
    assert typed_window(since, until, Window()) == window


@pytest.mark.parametrize("end", ["{:%Y-%m-%d}", "Now"])
def test_today_ends_now(end):
    now = datetime.now(UTC)
    until = typed_window("2025-03-01", end.format(now), Window()).until
    assert now.timestamp() - 1 <= until / 1000 <= datetime.now(UTC).timestamp()


@embedded
@pytest.mark.parametrize(
    ("since", "until", "cause"),
    [
        ("yesterday", None, "not an ISO"),
        ("03/01/2025", None, "not an ISO"),
        ("2025-02-30", None, "not an ISO"),
        ("", None, "not an ISO"),
        ("2025-03-01+01:00", None, "not an ISO"),
        ("2025-03-01-05:00", None, "not an ISO"),
        ("2025-03-01 10:00 CET", None, "not an ISO"),
        ("2025-03-01", "2025-W10", "not an ISO"),
        ("0001-01-01T00:00+05:00", None, "before 1970"),
        ("2025-03-01", "9999-12-31", "in the future"),
        ("2025-03-02", "2025-03-01", "before it starts"),
        (None, "2025-03-01", "needs a start"),
    ],
)
def test_a_bad_window_raises_no_incident(shop, since, until, cause):
    with pytest.raises(BadInput, match=cause):
        raise_incident(shop.services, [PRICES], [], "Wrong", "high", "", since, until)
    assert list(shop.services.catalog.scan("incident", ["incidentInfo"]).entities) == [INCIDENT]


@pytest.mark.parametrize(
    ("line", "until"),
    [("2025-03-01T12:00Z\r", at(12)), ("noon", None), ("2025-02-01", None)],
)
def test_an_end_written_in_the_catalog_counts_only_if_it_makes_sense(line, until):
    info = {"startedAt": at(10), "description": f"Cents.\nbad data until: {line}\nMore."}
    window = stored_window(info)
    assert (window.since, window.until, bool(window.fault)) == (at(10), until, until is None)


def test_a_window_is_kept_in_the_catalog_and_changed_one_end_at_a_time(shop):
    services = shop.services
    urn = raise_incident(services, [PRICES], [], "Wrong", "high", "Cents.", "2025-03-01")
    for until, stored in (("2025-03-02", at(48) - 1), ("2025-03-01T09:00", at(9)), ("open", None)):
        set_window(services, urn, None, until)
        assert read_incident(services.catalog, urn).window == Window(at(0), stored)
    assert read_incident(services.catalog, urn).info["description"] == "Cents."


def test_the_sensor_plans_again_for_a_new_window_and_the_digest_stays(shop):
    key = shop.plan()
    before = shop.delivery(key).plan
    record_run(shop, JOB, 11, 11.5)
    set_window(shop.services, INCIDENT, "2025-03-01", None)
    assert [each for each, _ in to_plan(shop.services)] == [key]
    after = shop.delivery(shop.plan(key)).plan
    assert before.verification.runs == () and after.digest == before.digest
    assert [(r.status, r.times) for r in after.verification.runs] == [
        ("ran", ("2025-03-01T11:00:00Z",))
    ]
    assert list(to_plan(shop.services)) == []


@embedded
@pytest.mark.parametrize(
    ("runs", "status"),
    [
        ([], "unknown"),
        ([(11, 11.5)], "ran"),
        ([(9, 10.5)], "ran"),
        ([(9, 13)], "ran"),
        ([(1, 11), (2, 3), (4, 5)], "ran"),
        ([(11, None)], "ran"),
        ([(11, 11.5, "FAILURE")], "ran"),
        ([(11, 11.5, "SKIPPED")], "no_run_recorded"),
        ([(8, 9), (13, 14)], "no_run_recorded"),
        ([(9, None)], "unknown"),
        ([(10 + n / 60, 10.001 + n / 60, "SKIPPED") for n in range(22)], "unknown"),
    ],
)
def test_a_job_that_reads_the_source(shop, runs, status):
    shop.add_job(urn=DIRECT, reads=PRICES)
    for run in runs:
        record_run(shop, DIRECT, *run)
    assert reports(shop)[DIRECT].status == status


@embedded
@pytest.mark.parametrize(
    ("materialization", "builds", "status"),
    [
        ("table", [], "ran"),
        ("table", [(13, 13.5)], "no_run_recorded"),
        ("table", [(11.5, 13.5)], "ran"),  # it began on bad data
        ("table", [(13, 13.5, "FAILURE")], "ran"),
        ("table", [(13, 15.2)], "ran"),
        ("incremental", [(13, 13.5)], "ran"),
        ("snapshot", [(13, 13.5)], "ran"),
        ("", [(13, 13.5)], "ran"),
        ("view", [], "no_run_recorded"),
    ],
)
def test_a_table_stays_bad_until_it_is_rebuilt(shop, materialization, builds, status):
    custom = {"dbt_unique_id": "model.shop.reorders", "materialization": materialization}
    shop.emit([Proposal(REORDERS, "datasetProperties", {"customProperties": custom})])
    for build in builds:
        record_run(shop, REORDERS, *build)
    record_run(shop, JOB, 15, 15.5)
    report = reports(shop)[JOB]
    assert report.status == status
    assert ("reorders was not yet known to be good" in report.detail) == (status == "ran")


@embedded
def test_a_job_with_no_recorded_run_still_gets_its_control(shop):
    record_run(shop, JOB, 8, 9)
    assert reports(shop)[JOB].status == "no_run_recorded"
    key = shop.plan()
    shop.approve(key)
    assert shop.outcomes(key) == {JOB: "succeeded"}


@embedded
@pytest.mark.slow
def test_the_command_line_takes_a_window(shop):
    record_run(shop, JOB, 11, 11.5)
    home = shop.services.home.root
    window = ("--since", "2025-03-01", "--until", "2025-03-01T10:00")
    raised = remediate(home, "incident", "raise", PRICES, "--title", "T", *window, "--no-plan")
    plan = remediate(home, "incident", "window", raised.stdout.strip(), "--until", "open", "--json")
    assert [(run["consumer"], run["status"]) for run in plan.json["runs"]] == [(JOB, "ran")]
    assert (
        "The data was bad from 2025-03-01T00:00:00Z and is not yet corrected." in plan.json["notes"]
    )
