"""Opens and plans a migration for each schema change that nobody declared."""

import dagster as dg

from remediation_defs.kinds.schema_change.detection.tick import tick
from resources.services import Services
from sensors.runs import plan_run, running_sensor, tick_result


@running_sensor(
    job_name="plan",
    minimum_interval_seconds=15,
    description="Plans a repair when a column is renamed, retyped or dropped without notice.",
)
def schema_changes(context: dg.SensorEvaluationContext, services: Services) -> dg.SensorResult:
    found = tick(services)
    for note in found.notes:
        context.log.info(note)
    attempts = services.settings.sensor.attempts
    runs = [plan_run(context.instance, each, "detected", attempts) for each in found.unplanned]
    return tick_result(runs, idle=" ".join(found.notes) or "No new schema change.")
