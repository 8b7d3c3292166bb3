"""Asset checks. They only show the state: what guards a later run is `authorise`."""

import warnings

import dagster as dg

from remediation_defs.assets import metadata
from remediation_defs.assets.partitions import migrations
from remediation_defs.delivery.planning import VERIFICATION_STAGE
from remediation_defs.delivery.record import receipts_of
from remediation_defs.model.effect import Status
from remediation_defs.model.stages import Verification
from resources.runtime import Runtime


def verified(
    context: dg.AssetCheckExecutionContext, runtime: dg.ResourceParam[Runtime]
) -> dg.AssetCheckResult:
    """Verification passed, so the plan can be approved. Held consumers do not fail it."""
    artifact = runtime.services.ledger.artifacts.get(context.partition_key, VERIFICATION_STAGE)
    if artifact is None:
        return dg.AssetCheckResult(passed=False, description="It has not been verified.")
    verification = Verification.model_validate(artifact.body)
    return dg.AssetCheckResult(
        passed=not verification.blockers, metadata=metadata.of_verdicts(verification)
    )


def read_back(
    context: dg.AssetCheckExecutionContext, runtime: dg.ResourceParam[Runtime]
) -> dg.AssetCheckResult:
    """Every write so far was read back from the outside system, or was skipped."""
    receipts = receipts_of(runtime.services.ledger.outbox.entries(context.partition_key).values())
    doubtful = [r for r in receipts if r.status not in (Status.SUCCEEDED, Status.SKIPPED)]
    failed = any(receipt.status is Status.FAILED for receipt in doubtful)
    return dg.AssetCheckResult(
        passed=bool(receipts) and not doubtful,
        severity=dg.AssetCheckSeverity.ERROR if failed else dg.AssetCheckSeverity.WARN,
        metadata=metadata.of_read_back(receipts, doubtful),
    )


def asset_checks() -> list[dg.AssetChecksDefinition]:
    pairs = (
        (VERIFICATION_STAGE, verified),
        ("writeback_receipts", read_back),
        ("producer_gate", read_back),  # which resolves open outcomes, and writes deferred effects
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dg.PreviewWarning)  # of checks that have partitions
        return [
            dg.asset_check(asset=asset, description=check.__doc__, partitions_def=migrations)(check)
            for asset, check in pairs
        ]
