"""The changed tables, as catalog.json shows them."""

from collections.abc import Sequence

from remediation_defs.model.change import Change
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Column, Relation
from remediation_defs.operations.status import ChangeStatus, listed_status


def status_in_catalog(
    relation: Relation, columns: Sequence[Column], changes: Sequence[Change], *, detected: bool
) -> ChangeStatus:
    if not columns:
        raise BadInput(
            "missing_relation",
            f"catalog.json has no columns for {relation}.",
            "Load or build it, then run `dbt docs generate`.",
        )
    return listed_status(relation, columns, changes, detected=detected)
