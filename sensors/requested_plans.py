"""Launches the plans that the request job asks for."""

import dagster as dg

from remediation_defs.delivery.plan_queue import queued_plans, remove_tickets
from remediation_defs.model.errors import BadInput
from resources.dagster_wiring import PARTITIONS
from resources.ledger.migrations import OPEN_STATES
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
    instance = context.instance
    wanted = {migration.id for migration in services.ledger.migrations.list(states=OPEN_STATES)}
    # A new instance on an old ledger, as `dagster dev` makes, starts with no partitions.
    if missing := wanted.difference(instance.get_dynamic_partitions(PARTITIONS)):
        instance.add_dynamic_partitions(PARTITIONS, sorted(missing))
    queue = queued_plans(services)
    done = {t for t, key in queue.items() if key not in wanted or was_launched(instance, key, t)}
    if done:
        remove_tickets(services, done)
    tickets = {key: ticket for ticket, key in queue.items() if ticket not in done}
    return tick_result(plan_run(instance, key, ticket) for key, ticket in tickets.items())
