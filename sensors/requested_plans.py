"""Launches the plans that the request job asks for."""

import dagster as dg

from resources.dagster_wiring import PLAN_QUEUE
from resources.services import Services
from sensors.runs import plan_run, running_sensor, tick_result, was_launched


@running_sensor(
    job_name="plan",
    minimum_interval_seconds=5,
    description="Launches a plan run for each change that the request job has declared.",
)
def requested_plans(context: dg.SensorEvaluationContext, services: Services) -> dg.SensorResult:
    instance, queue = context.instance, services.ledger.values.list(PLAN_QUEUE)
    done = {ticket for ticket, key in queue.items() if was_launched(instance, key, ticket)}
    if done:
        services.ledger.values.delete(PLAN_QUEUE, done)
    tickets = {key: ticket for ticket, key in queue.items() if ticket not in done}
    return tick_result(plan_run(instance, key, ticket) for key, ticket in tickets.items())
