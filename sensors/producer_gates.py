"""Settles each approved schema change, so that its gate follows merges and the warehouse."""

import dagster as dg

from remediation_defs.delivery.pull_requests.status import is_followed
from remediation_defs.model.migration import KindName, State
from resources.services import Services
from sensors.runs import running_sensor, settle_run, tick_result


@running_sensor(
    job_name="settle",
    minimum_interval_seconds=15,
    description="Checks the gate of each approved schema change, and keeps its commit status.",
)
def producer_gates(context: dg.SensorEvaluationContext, services: Services) -> dg.SensorResult:
    states = (State.PREPARED, State.COMMITTED)
    every = services.settings.approvals.settle_seconds
    runs = [
        settle_run(context.instance, migration.id, every)
        for migration in services.ledger.migrations.list(KindName.SCHEMA_CHANGE, states)
        if migration.state is State.PREPARED or is_followed(services, migration)
    ]
    return tick_result(runs, idle="No gate is due to be checked.")
