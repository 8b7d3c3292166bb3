"""What a case depends on besides rows. When this has grown, the case no longer covers it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from remediation_defs.impact.code_graph import code_graph
from remediation_defs.impact.lineage import Lineage
from remediation_defs.impact.merged_lineage import Subject, merge_lineage
from remediation_defs.kinds.erasure.identifier_map import Table
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.kinds.erasure.links import Links
from remediation_defs.model.relation import Relation

# The settings that change the script.
_SHAPING = ("identifiers", "links", "mask", "manual", "anonymise", "placeholders")


@dataclass(frozen=True)
class Outline:
    lineage: Lineage
    facts: frozenset[str]  # a sentence each


def read_outline(
    inventory: Inventory,
    tables: Mapping[str, Table],
    labels: Mapping[str, Labels],
    roots: Collection[Relation],
) -> Outline:
    """`roots` are the tables in which the subject, or a column for it, was found."""
    services = inventory.services
    subjects = [Subject(relation=relation) for relation in sorted(roots)]
    code = code_graph(roots, inventory.projects)
    lineage = merge_lineage(services.catalog, services.settings, subjects, code).lineage
    facts = {f"{asset.id} is downstream." for asset in lineage.consumers}
    for link in Links(inventory, tables, {}).all:
        child, parent = tables[link.child], tables[link.parent]
        is_plain = len(link.pairs) == 1 and not (link.child_sql or link.parent_sql)
        # A plan of version 1 has no fact about any other link, and must not go stale for one.
        if parent.relation in roots and link.declared and (is_plain or link.enforced):
            columns = ", ".join(name for name, _ in link.pairs)
            facts.add(f"{child.name} ({columns}) refers to {parent.name}.")
    for key, table in tables.items():
        if labels[key].legal_hold:
            facts.add(f"{table.name} is under a legal hold.")
        if labels[key].personal:
            facts.add(f"{table.name} is labelled as personal data.")
    for setting in _SHAPING:
        for name in getattr(services.settings.erasure, setting):
            facts.add(f"erasure.{setting} lists {name}.")
    for name, cleared in services.settings.erasure.anonymise.items():
        facts.update(f"erasure.anonymise lists {name}.{each}." for each in cleared)
    return Outline(lineage, frozenset(facts))
