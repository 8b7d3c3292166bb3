"""What the project and its stored models remember of a column that may have changed already."""

import re
from collections.abc import Collection, Mapping

from remediation_defs.consumers.dbt.clones import Clones
from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.model.relation import Relation
from remediation_defs.sql.names import word_pattern
from resources.engines.ddl.casts import base_type


def remembered_type(
    key: Relation, column: str, downstream: Mapping[str, int], graph: Graph, clones: Clones
) -> str | None:
    """A column's type as documented or as stored downstream, or "" if code only names it."""
    resources = [graph.resources[each] for each in downstream]
    current = {c.type.lower() for c in clones.tables.get(key, ()) if c.name == column}
    documented = [
        str(entry.get("data_type") or "")
        for resource in resources
        for name, entry in resource.node.columns.items()
        if name.lower() == column.lower() and resource.relation == key
    ]
    copies = [
        stored.type
        for resource in resources
        if resource.relation
        for stored in clones.warehouse.get(resource.relation, ())
        if stored.name.lower() == column.lower()
        if _may_store_a_copy(resource, key, column, graph, clones)
    ]
    named = word_pattern([column])
    texts = (text for each in resources for text in each.project.code.texts(each.node))
    if documented or copies or any(named.search(text) for text in texts):
        types = [*(kind for kind in documented if not _lacks_only_a_size(kind, current)), *copies]
        return next((kind for kind in types if kind and kind.lower() not in current), "")
    return None


def _may_store_a_copy(
    resource: DbtResource, key: Relation, column: str, graph: Graph, clones: Clones
) -> bool:
    """Its column of that name may also be another table's, or computed, as by `sum(a) as a`."""
    if resource.relation == key:
        return True
    first = clones.reference.first_version(resource) or resource  # It has no cast back yet.
    reads, code = graph.reads[resource.key], "\n".join(first.project.code.texts(first.node))
    others = (each.name.lower() for table in reads - {key} for each in clones.tables.get(table, ()))
    name = re.escape(column)
    is_computed = re.search(rf'(?i)(?:\bas\s|\))\s*"?{name}\b|\b{name}"?\s*::', code)
    return key in reads and not is_computed and column.lower() not in others


def _lacks_only_a_size(kind: str, current: Collection[str]) -> bool:
    """YAML often leaves out a type's size, as with `numeric` for `numeric(10,2)`."""
    return "(" not in kind and any(base_type(kind) == base_type(each) for each in current)
