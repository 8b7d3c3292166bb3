"""Policies, triggers, rules and other tables' keys that depend on a changed column."""

from collections.abc import Iterator

from remediation_defs.consumers.dbt.changed_tables import ChangedTables
from remediation_defs.consumers.dbt.graph import Graph
from remediation_defs.consumers.dbt.warehouse_views import warehouse_finding
from remediation_defs.model.consumer import Consumer, Finding
from remediation_defs.model.relation import Relation
from remediation_defs.sql.names import STAR, word_pattern
from resources.engines.dependents import GENERATED, PARTITION_KEY, Dependent, Dependents


def dependent_findings(
    dependents: Dependents, graph: Graph, changed: ChangedTables
) -> Iterator[Finding]:
    """What stands on a table that dbt builds is left out, since a hook makes it on each run."""
    for key, diff in changed.roots.items():
        names = [*diff.outputs, *diff.retyped]
        for each in () if graph.builder(key) else dependents.by_table.get(key, ()):
            concerned = set(each.columns).intersection(names) or word_pattern(names).search(
                each.text
            )
            takes_all = diff.dropped and STAR.search(each.text)
            if (concerned or takes_all) and each.kind not in (GENERATED, PARTITION_KEY):
                consumer = Consumer(
                    id=f"{each.kind.replace(' ', '_')}:{key}:{each.name}",
                    name=each.name,
                    kind=each.kind.replace(" ", "_"),
                )
                yield warehouse_finding(consumer, _problem(each, key, changed))


def _problem(dependent: Dependent, key: Relation, changed: ChangedTables) -> str:
    diff, altered = changed.roots[key], set(changed.not_widened(key))
    if gone := sorted(diff.dropped.intersection(dependent.columns)):
        return f"It depends on {key.name}.{gone[0]}: it stops the drop, or CASCADE takes it."
    if other := sorted(altered.intersection(dependent.columns)):
        return f"It depends on {key.name}.{other[0]}, whose new type may alter what it does."
    if named := word_pattern([*diff.outputs, *altered]).search(dependent.text):
        return f"Its code names {named[0]} of {key.name}, and the warehouse does not update that."
    if diff.dropped and STAR.search(dependent.text):
        return f"Its code takes every column, and {key.name} loses {min(diff.dropped)}."
    return ""
