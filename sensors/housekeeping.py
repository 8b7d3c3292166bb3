"""Keeps the Dagster instance in step with the ledger."""

import dagster as dg

from resources.dagster_wiring import PARTITIONS, fail_killed_runs
from resources.ledger.migrations import OPEN_STATES
from resources.services import Services
from sensors.runs import running_sensor, tick_result


@running_sensor(
    minimum_interval_seconds=15,
    description="Fails runs whose process was killed, and gives open migrations their partitions.",
)
def housekeeping(context: dg.SensorEvaluationContext, services: Services) -> dg.SensorResult:
    failed = fail_killed_runs(services, context.instance)
    # A new instance on an old ledger, as `dagster dev` makes, starts with no partitions.
    wanted = {migration.id for migration in services.ledger.migrations.list(states=OPEN_STATES)}
    if missing := wanted.difference(context.instance.get_dynamic_partitions(PARTITIONS)):
        context.instance.add_dynamic_partitions(PARTITIONS, sorted(missing))
    return tick_result(
        [], idle=f"Failed {failed} killed runs, and added {len(missing)} partitions."
    )
