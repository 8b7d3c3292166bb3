"""With the embedded catalog, nothing ingests the warehouses, so the sensor reads their columns."""

from remediation_defs.impact.sync import SYNC_LEASE, sync_tables
from remediation_defs.kinds.schema_change.detection.budget import Budget
from remediation_defs.model.errors import RemediationError
from remediation_defs.model.values import digest_of
from resources.dbt.reader import open_targets
from resources.engines.interface import Target
from resources.engines.registry import ADAPTERS, open_warehouse
from resources.git.checkout import pin
from resources.services import Services

_NAMESPACE = "schema_warehouses"


def watch_warehouses(services: Services, budget: Budget) -> list[str]:
    """Copy changed columns into the catalog, whose feed then reports them. Returns notes."""
    try:
        targets = open_targets(services, _commits(services, budget.clock()))
    except RemediationError as error:
        return [f"No warehouse was checked: {error}"]
    notes = []
    for target in targets:
        try:
            visited = target.adapter in ADAPTERS and _visit(services, target, budget.clock())
            if visited and budget.spent:
                break
        except RemediationError as error:
            notes.append(f"Skipped {target.database} until the next tick: {error.message}")
    return notes


def _commits(services: Services, now: float) -> dict[str, str]:
    """Where the profiles are read. Finding out fetches remotes, which is too much for each tick."""
    repositories = [repository for repository in services.settings.repositories if repository.dbt]
    key = digest_of(repositories)
    last = services.ledger.values.find(_NAMESPACE, key)
    if last and now < last["at"] + services.settings.sensor.warehouse_seconds:
        return dict(last["commits"])
    commits = {each.name: pin(services.home, each).commit for each in repositories}
    services.ledger.values.put(_NAMESPACE, {key: {"commits": commits, "at": now}})
    return commits


def _visit(services: Services, target: Target, now: float) -> bool:
    values = services.ledger.values
    key = digest_of([target.adapter, target.database, target.name, str(target.folder)])
    last = values.find(_NAMESPACE, key)
    warehouse = open_warehouse([target], services.settings.sandbox)
    stamp = warehouse.stamp()  # before the visit, so that a write during it is seen next time
    if last and stamp is not None and stamp == last["stamp"]:
        return False
    if last and stamp is None and now < last["at"] + services.settings.sensor.warehouse_seconds:
        return False
    with services.ledger.leases.hold(SYNC_LEASE, wait=0):
        sync_tables(services, target.adapter, warehouse.tables(missing_ok=True))
    values.put(_NAMESPACE, {key: {"stamp": stamp, "at": now}})
    return True
