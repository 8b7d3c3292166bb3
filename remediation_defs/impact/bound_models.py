"""Which dbt nodes the last sync found column lineage for, kept in the ledger."""

from collections.abc import Collection, Iterable, Sequence

from remediation_defs.model.values import digest_of
from resources.dbt.project import Node, Project
from resources.ledger.store import Ledger

BUILT_FROM_CODE = ("model", "snapshot")
_NAMESPACE = "column_lineage"  # by unique ID: a hash of the code that was bound, or nothing


def record_bound(ledger: Ledger, projects: Sequence[Project], unbound: Iterable[Node]) -> None:
    failed = {node.unique_id for node in unbound}
    records = {
        node.unique_id: "" if node.unique_id in failed else digest_of(node.code)
        for project in projects
        for node in project.nodes.values()
        if node.resource_type in BUILT_FROM_CODE
    }
    ledger.values.put(_NAMESPACE, records)


def without_lineage(ledger: Ledger, nodes: Collection[Node]) -> list[Node]:
    """Those whose code was not bound, or has changed since."""
    written = [node for node in nodes if node.resource_type in BUILT_FROM_CODE]
    records = ledger.values.get(_NAMESPACE, [node.unique_id for node in written])
    return [node for node in written if records.get(node.unique_id) != digest_of(node.code)]
