"""Running a job on the workers: submit it, relay its progress, and wait for its end."""

import logging
import time
from collections.abc import Iterator

import dagster as dg

from remediation_defs.delivery import tickets
from remediation_defs.model.errors import BadInput, Failure, Refused, RemediationError
from resources.dagster_wiring import TICKET_TAG
from resources.services import Services

_POLL_SECONDS = 0.5
_HINT_SECONDS = 30
_ERRORS = {error.exit_code: error for error in (Failure, BadInput, Refused)}


def run_on_workers(
    services: Services, instance: dg.DagsterInstance, ticket: tickets.Ticket
) -> None:
    """Raises the error that failed the run. A run that is cut off is followed to its successor."""
    number = tickets.submit(services, ticket)
    services.progress(f"Submitted the {ticket.job} job to the workers")
    try:
        for run, last in _watch(services, instance, number):
            if run and run.is_success:
                return
            if run and run.is_finished and (error := _own_error(services, ticket, run)):
                tickets.close(services, number)  # the caller may delete the run
                raise error
            if last:
                raise _unfinished(ticket, run)
    except KeyboardInterrupt:
        tickets.cancel(services, number, ticket)
        services.progress("Asked the workers to stop. What they have written stays.")
        raise


def _watch(
    services: Services, instance: dg.DagsterInstance, number: str
) -> Iterator[tuple[dg.DagsterRun | None, bool]]:
    """The ticket's newest run, again and again, and whether no other will follow it."""
    cursors: dict[str, str | None] = {}
    mine, hint_at = dg.RunsFilter(tags={TICKET_TAG: number}), time.monotonic() + _HINT_SECONDS
    while True:
        last = not tickets.is_open(services, number)
        run = next(iter(instance.get_runs(mine, limit=1)), None)
        if run:
            if cursors and run.run_id not in cursors:
                services.progress("That run was cut off, and another resumes it")
            cursors[run.run_id] = _relay(services, instance, run, cursors.get(run.run_id))
        if time.monotonic() > hint_at:
            hint_at = float("inf")
            if not run:
                services.progress("No run yet. Is `remediate serve daemon` running?")
            elif not run.is_finished and run.status is not dg.DagsterRunStatus.STARTED:
                services.progress("Waiting for a free worker")
        yield run, last
        time.sleep(_POLL_SECONDS)


def _relay(
    services: Services, instance: dg.DagsterInstance, run: dg.DagsterRun, cursor: str | None
) -> str:
    page = instance.get_records_for_run(run.run_id, cursor)
    for entry in (record.event_log_entry for record in page.records):
        if not entry.is_dagster_event and entry.level != logging.DEBUG:
            services.progress(entry.user_message)
    return page.cursor


def _own_error(
    services: Services, ticket: tickets.Ticket, run: dg.DagsterRun
) -> RemediationError | None:
    """What a step recorded before it failed, as the error that it was."""
    for event in services.ledger.events.list(ticket.migration_id, "failure"):
        detail = event.detail
        if detail["run"] == run.run_id and detail["code"] != "interrupted":
            next_step = detail.get("next_step", "")
            message = detail["message"].removesuffix(next_step).strip()
            return _ERRORS[detail.get("exit_code", 1)](detail["code"], message, next_step)
    return None


def _unfinished(ticket: tickets.Ticket, run: dg.DagsterRun | None) -> Failure:
    return Failure(
        "run_unfinished",
        f"The {ticket.job} job for {ticket.migration_id} was stopped, or could not be run.",
        f"The UI has the log of {f'run {run.run_id}' if run else 'the dispatch sensor'}. "
        "Run the command again: finished effects are not repeated.",
    )
