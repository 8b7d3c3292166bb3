"""Plans for incidents, applies standing grants, and settles open outcomes."""

import dagster as dg

from remediation_defs.kinds.incident.agenda import to_apply, to_plan, to_settle
from remediation_defs.kinds.incident.grants import POLICY
from remediation_defs.kinds.incident.intake import take_in
from resources.services import Services
from sensors.runs import apply_run, plan_run, running_sensor, settle_run, tick_result


@running_sensor(
    job_name="plan",
    minimum_interval_seconds=15,
    description="Plans controls for each urgent incident, and aborts if it is withdrawn in time.",
)
def incidents(context: dg.SensorEvaluationContext, services: Services) -> dg.SensorResult:
    for note in take_in(services):
        context.log.info(note)
    attempts = services.settings.sensor.attempts
    runs = (plan_run(context.instance, key, cause, attempts) for key, cause in to_plan(services))
    return tick_result(runs, idle="No new incident.")


@running_sensor(
    job_name="apply",
    minimum_interval_seconds=5,
    description="Approves the controls that have a standing grant, in the policy's name.",
)
def standing_grants(context: dg.SensorEvaluationContext, services: Services) -> dg.SensorResult:
    attempts = services.settings.sensor.attempts
    runs = (
        apply_run(context.instance, migration, POLICY, cause, attempts)
        for migration, cause in to_apply(services)
    )
    return tick_result(runs, idle="No control waits under a standing grant.")


@running_sensor(
    job_name="settle",
    minimum_interval_seconds=5,
    description="Repeats controls whose outcome is open, and commits finished incidents.",
)
def open_outcomes(context: dg.SensorEvaluationContext, services: Services) -> dg.SensorResult:
    every = min(services.settings.incidents.backoff_seconds, 60)
    runs = (settle_run(context.instance, key, every) for key in to_settle(services))
    return tick_result(runs, idle="No outcome is due to be settled.")
