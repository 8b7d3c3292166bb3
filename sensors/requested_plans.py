"""Launches the plans that the request job asks for."""

import dagster as dg

from remediation_defs.delivery.plan_queue import queued_plans, remove_tickets
from remediation_defs.model.errors import BadInput
from resources.services import load_services
from sensors.runs import plan_run, tick_result, was_launched


@dg.sensor(
    job_name="plan",
    minimum_interval_seconds=5,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Launches a plan run for each change that the request job has declared.",
)
def requested_plans(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    try:
        services = load_services()
    except BadInput as error:
        return tick_result([], idle=str(error))
    instance, queue = context.instance, queued_plans(services)
    done = {ticket for ticket, key in queue.items() if was_launched(instance, key, ticket)}
    if done:
        remove_tickets(services, done)
    tickets = {key: ticket for ticket, key in queue.items() if ticket not in done}
    return tick_result(plan_run(instance, key, ticket) for key, ticket in tickets.items())
