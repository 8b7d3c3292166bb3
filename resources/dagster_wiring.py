"""Our plain classes as Dagster resources, and the Dagster instance in the state folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from remediation_defs.model.errors import Refused
from remediation_defs.model.home import Home
from resources.ledger.artifacts import Artifact
from resources.runtime import OpenKind, Runtime
from resources.services import Services, load_services

LOCATION = "remediation"  # as in workspace.yaml; links into the UI depend on it
PARTITIONS = "migrations"
PARTITION_TAG = "dagster/partition"
_RUN_LEASE = "run "
_KILLED = "Its process was killed. Run it again: finished effects are not repeated."


class LedgerIOManager(dg.IOManager):
    """Keeps outputs in the ledger, so that workers need no shared disk."""

    def __init__(self, services: Services) -> None:
        self._services = services

    def handle_output(self, context: dg.OutputContext, obj: Artifact) -> None:
        if not context.dagster_type.is_nothing:
            self._services.ledger.artifacts.put(context.partition_key, _stage(context), obj)

    def load_input(self, context: dg.InputContext) -> Artifact:
        assert context.upstream_output
        stage = _stage(context.upstream_output)
        artifact = self._services.ledger.artifacts.get(context.partition_key, stage)
        if artifact is None:
            raise Refused(
                "missing_input",
                f"{context.partition_key} has no output of {stage}.",
                "Run the whole job.",
            )
        return artifact


def _stage(output: dg.OutputContext) -> str:
    """An asset has one current output. An op's belongs to its run, so no other run can use it."""
    if output.has_asset_key:
        return output.asset_key.to_user_string()
    return "/".join(output.get_identifier())


@dg.io_manager(required_resource_keys={"runtime"}, description="Keeps outputs in the ledger.")
def ledger_io_manager(context: dg.InitResourceContext) -> LedgerIOManager:
    return LedgerIOManager(context.resources.runtime.services)


def runtime_resource(source: OpenKind | Runtime) -> dg.ResourceDefinition:
    """Opens a runtime for each run, or takes over the one that a command has already warmed."""

    @dg.resource(description="The ledger, catalog and kinds of the folder in REMEDIATION_HOME.")
    def runtime(context: dg.InitResourceContext) -> Iterator[Runtime]:
        if isinstance(source, Runtime):
            opened = source
        else:
            opened = Runtime(load_services(dg.get_dagster_logger().info), source)
        assert context.run
        with opened.services.ledger.leases.hold(_RUN_LEASE + context.run.run_id), opened:
            yield opened

    return runtime


def fail_killed_runs(services: Services, instance: dg.DagsterInstance) -> int:
    """Dagster would show them as running for ever, and queue their migrations' runs behind them."""
    ledger, failed = services.ledger, 0
    for name in ledger.leases.abandoned():
        run_id = name.removeprefix(_RUN_LEASE)
        if run_id == name:
            continue
        with ledger.leases.hold(name):
            run = instance.get_run_by_id(run_id)
            if run and not run.is_finished:
                instance.report_run_failed(run, _KILLED)
                failed += 1
    return failed


def approval_config(approver: str, digest: str, decisions: dict[str, str]) -> dict[str, Any]:
    """The run config of the apply job."""
    config = {"plan_digest": digest, "decisions": decisions, "approver": approver}
    return {"ops": {"writeback_receipts": {"ops": {"approve": {"config": config}}}}}


def open_instance(services: Services) -> dg.DagsterInstance:
    """The instance that the command line and the UI share, made on first use."""
    # Dagster does not expect two processes to create its tables at once.
    with services.ledger.leases.hold("the Dagster instance"):
        return dg.DagsterInstance.from_config(str(_instance_folder(services.home)))


def _instance_folder(home: Home) -> Path:
    settings = home.dagster / "dagster.yaml"
    if not settings.exists():
        home.dagster.mkdir(parents=True, exist_ok=True)
        draft = settings.with_suffix(".new")
        draft.write_bytes(Path(__file__).with_name(settings.name).read_bytes())
        draft.replace(settings)
    return home.dagster
