"""The job that ends a migration without finishing it."""

import dagster as dg
from pydantic import Field

from remediation_defs.assets.failures import recorded
from remediation_defs.assets.partitions import migrations
from remediation_defs.delivery.migrations import abort_migration
from resources.runtime import Runtime


class AbortConfig(dg.Config):
    by: str = Field(description="Who aborts it.")
    reason: str = Field(description="Why. It is kept in the migration's history.")


@dg.op
def withdraw(
    context: dg.OpExecutionContext, config: AbortConfig, runtime: dg.ResourceParam[Runtime]
) -> None:
    """Marks the migration aborted, and takes back the effects that can be taken back."""
    key = context.partition_key
    with recorded(runtime, key, context.run_id):
        abort_migration(runtime.services, runtime.kind_of(key), key, config.by, config.reason)


@dg.job(partitions_def=migrations)
def abort() -> None:
    """End a migration and remove its review branches. What was merged is not rolled back."""
    withdraw()
