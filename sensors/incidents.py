"""Plans for incidents, applies standing grants, and settles open outcomes."""

from collections.abc import Callable, Iterable
from functools import partial

import dagster as dg

from remediation_defs.kinds.incident.agenda import to_apply, to_plan, to_settle
from remediation_defs.kinds.incident.grants import POLICY
from remediation_defs.kinds.incident.intake import take_in
from remediation_defs.model.errors import BadInput
from resources.services import Services, load_services
from sensors.runs import apply_run, plan_run, settle_run, tick_result

_Runs = Iterable[dg.RunRequest | None]
_running_sensor = partial(dg.sensor, default_status=dg.DefaultSensorStatus.RUNNING)


@_running_sensor(
    job_name="plan",
    minimum_interval_seconds=15,
    description="Plans controls for each urgent incident, and aborts if it is withdrawn in time.",
)
def incidents(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    def runs(services: Services) -> _Runs:
        for note in take_in(services):
            context.log.info(note)
        attempts = services.settings.sensor.attempts
        for key, cause in to_plan(services):
            yield plan_run(context.instance, key, cause, attempts)

    return _tick(runs, "No new incident.")


@_running_sensor(
    job_name="apply",
    minimum_interval_seconds=5,
    description="Approves the controls that have a standing grant, in the policy's name.",
)
def standing_grants(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    def runs(services: Services) -> _Runs:
        attempts = services.settings.sensor.attempts
        for migration, cause in to_apply(services):
            yield apply_run(context.instance, migration, POLICY, cause, attempts)

    return _tick(runs, "No control waits under a standing grant.")


@_running_sensor(
    job_name="settle",
    minimum_interval_seconds=5,
    description="Repeats controls whose outcome is open, and commits finished incidents.",
)
def open_outcomes(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    def runs(services: Services) -> _Runs:
        every = min(services.settings.incidents.backoff_seconds, 60)
        return [settle_run(context.instance, key, every) for key in to_settle(services)]

    return _tick(runs, "No outcome is due to be settled.")


def _tick(runs: Callable[[Services], _Runs], idle: str) -> dg.SensorResult:
    try:
        services = load_services()
    except BadInput as error:
        return tick_result([], idle=str(error))
    return tick_result(runs(services), idle=idle)
