"""On workers: launches what the command line submits, and resumes runs that were cut off.

Celery does not hand a dead worker's run to another. A new run with the same config does the rest:
it is authorised afresh, and the outbox skips what is done.
"""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from remediation_defs.delivery import tickets
from resources.dagster_wiring import (
    KILLED_TAG,
    PARTITION_TAG,
    TICKET_TAG,
    fail_killed_runs,
    has_let_go,
)
from resources.services import Services
from sensors.runs import running_sensor, tick_result

_RESUMED_TAG = "remediation/resumed"  # how many runs were cut off before this one
_JOBS = ("plan", "apply", "settle", "abort")
_LOOK_BACK = timedelta(days=1)
_PAUSE_SECONDS = 30  # before the second resumption; then it doubles
_UNSUCCESSFUL = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def dispatch_sensor(jobs: Sequence[Any]) -> dg.SensorDefinition:
    """A sensor for several jobs needs their definitions, and not only their names."""

    @running_sensor(
        jobs=[job for job in jobs if job.name in _JOBS],
        minimum_interval_seconds=5,
        description="On workers: launches submitted jobs, and resumes runs that were cut off.",
    )
    def dispatch(context: dg.SensorEvaluationContext, services: Services) -> dg.SensorResult:
        if not services.settings.deployment.on_workers:
            return tick_result([], idle="Runs happen on this machine.")
        return tick_result(due_runs(services, context.instance))

    return dispatch


def due_runs(services: Services, instance: dg.DagsterInstance) -> list[dg.RunRequest]:
    fail_killed_runs(services, instance)
    submitted = list(_submitted(services, instance))
    recent = dg.RunsFilter(statuses=_UNSUCCESSFUL, updated_after=datetime.now(UTC) - _LOOK_BACK)
    # What a person asks for now takes the place of a run of the same job that was cut off.
    replaced = {(request.job_name, request.partition_key) for request in submitted}
    return submitted + [
        _resumption(record.dagster_run)
        for record in instance.get_run_records(recent)
        if _will_resume(services, instance, record)
        and _has_paused(record)
        and (_job_of(record.dagster_run), record.dagster_run.tags[PARTITION_TAG]) not in replaced
    ]


def _submitted(services: Services, instance: dg.DagsterInstance) -> Iterator[dg.RunRequest]:
    """A run for each new ticket. Closes those whose job has ended."""
    for number, ticket in tickets.open_tickets(services).items():
        found = instance.get_run_records(dg.RunsFilter(tags={TICKET_TAG: number}), limit=1)
        if not found and not ticket.cancelled:
            yield dg.RunRequest(
                number,
                ticket.config,
                tags={TICKET_TAG: number},
                job_name=ticket.job,
                partition_key=ticket.migration_id,
            )
        elif found and not (run := found[0].dagster_run).is_finished:
            if ticket.cancelled and run.status is not dg.DagsterRunStatus.CANCELING:
                instance.run_coordinator.cancel_run(run.run_id)
        elif ticket.cancelled or _is_final(services, instance, found[0].dagster_run.run_id):
            tickets.close(services, number)


def _is_final(services: Services, instance: dg.DagsterInstance, run_id: str) -> bool:
    if not has_let_go(services, run_id):
        return False
    record = instance.get_run_record_by_id(run_id)  # it may have been found killed just now
    return not (record and _will_resume(services, instance, record))


def _will_resume(services: Services, instance: dg.DagsterInstance, record: dg.RunRecord) -> bool:
    run, deployment = record.dagster_run, services.settings.deployment
    key, ticket = run.tags.get(PARTITION_TAG, ""), run.tags.get(TICKET_TAG)
    if not (
        _was_cut_off(record, deployment.run_timeout_seconds)
        and _job_of(run) in _JOBS
        and _resumed(run) < deployment.resumes
        and (ticket is None or tickets.is_open(services, ticket))
        and services.ledger.migrations.find(key)
    ):
        return False
    # After a later approval, this one's decisions must not come back.
    since = record.create_timestamp - timedelta(seconds=1)
    others = instance.get_run_records(dg.RunsFilter(tags={PARTITION_TAG: key}, created_after=since))
    later = (other.dagster_run for other in others if other.storage_id > record.storage_id)
    return _job_of(run) not in map(_job_of, later)


def _was_cut_off(record: dg.RunRecord, timeout: float) -> bool:
    """Killed, never started, or out of time. Not one that failed, nor one that a person stopped."""
    run = record.dagster_run
    if run.is_failure and (KILLED_TAG in run.tags or record.start_time is None):
        return True
    lasted = record.end_time - record.start_time if record.end_time and record.start_time else 0
    return run.status in _UNSUCCESSFUL and lasted >= timeout


def _has_paused(record: dg.RunRecord) -> bool:
    """The first resumption is at once. If the run itself kills workers, later ones slow down."""
    before = _resumed(record.dagster_run)
    return not before or time.time() - (record.end_time or 0) >= _PAUSE_SECONDS * 2 ** (before - 1)


def _resumption(run: dg.DagsterRun) -> dg.RunRequest:
    ours = {k: v for k, v in run.tags.items() if k.startswith("remediation/") and k != KILLED_TAG}
    return dg.RunRequest(
        f"resume:{run.run_id}",
        run.run_config,
        tags=ours | {_RESUMED_TAG: str(_resumed(run) + 1)},
        job_name=_job_of(run),
        partition_key=run.tags[PARTITION_TAG],
    )


def _job_of(run: dg.DagsterRun) -> str:
    """Materializing writeback_receipts in the UI is an approval too."""
    ops = run.run_config.get("ops")
    return "apply" if isinstance(ops, dict) and "writeback_receipts" in ops else run.job_name


def _resumed(run: dg.DagsterRun) -> int:
    count = run.tags.get(_RESUMED_TAG, "")
    return int(count) if count.isdecimal() else 0
