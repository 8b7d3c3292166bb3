"""Keeps the Dagster instance in step with the ledger."""

import dagster as dg

from remediation_defs.model.errors import BadInput
from resources.dagster_wiring import PARTITIONS, fail_killed_runs
from resources.ledger.migrations import OPEN_STATES
from resources.services import load_services


@dg.sensor(
    minimum_interval_seconds=15,
    default_status=dg.DefaultSensorStatus.RUNNING,
    description="Fails runs whose process was killed, and gives open migrations their partitions.",
)
def housekeeping(context: dg.SensorEvaluationContext) -> dg.SkipReason:
    try:
        services = load_services()
    except BadInput as error:
        return dg.SkipReason(str(error))
    failed = fail_killed_runs(services, context.instance)
    # A new instance on an old ledger, as `dagster dev` makes, starts with no partitions.
    wanted = {migration.id for migration in services.ledger.migrations.list(states=OPEN_STATES)}
    if missing := wanted.difference(context.instance.get_dynamic_partitions(PARTITIONS)):
        context.instance.add_dynamic_partitions(PARTITIONS, sorted(missing))
    return dg.SkipReason(f"Failed {failed} killed runs, and added {len(missing)} partitions.")
