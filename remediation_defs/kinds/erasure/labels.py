"""What the catalog and the dbt projects say about tables: owners, labels and column edges."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from remediation_defs.impact.code_graph import CodeNode
from remediation_defs.impact.dbt_aspects import declared_owners
from remediation_defs.impact.facts import ASPECTS, Facts
from remediation_defs.impact.locate import Locator
from remediation_defs.kinds.erasure.identifier_map import ColumnRef, Table
from remediation_defs.kinds.erasure.inventory import Inventory
from resources.dbt.project import Node


@dataclass(frozen=True)
class Labels:
    urns: tuple[str, ...]
    owners: tuple[str, ...]
    labels: tuple[str, ...]  # URNs
    personal: bool
    personal_columns: tuple[str, ...]
    legal_hold: bool
    edges: tuple[tuple[ColumnRef, str], ...]  # an upstream column, and the own column that it feeds


def read_labels(inventory: Inventory, tables: Mapping[str, Table]) -> dict[str, Labels]:
    catalog, settings = inventory.services.catalog, inventory.services.settings
    urns = _locate(inventory, tables)
    table_of = {urn: key for key, found in urns.items() for urn in found}
    entities = catalog.get(table_of, ASPECTS) if table_of else {}
    nodes: dict[str, list[Node]] = {}
    for resource in inventory.resources.values():
        nodes.setdefault(inventory.key(resource), []).append(resource.node)
    described = {}
    for key, table in tables.items():
        facts = [Facts(urn, entities.get(urn, {}), settings.namespace) for urn in sorted(urns[key])]
        own = nodes.get(key, [])
        marks = list(_marks(table, facts, own))
        personal = [
            name for name, mark in marks if is_one_of(mark, inventory.settings.personal_labels)
        ]
        owners = {owner for each in facts for owner in each.owners}
        described[key] = Labels(
            urns=tuple(sorted(urns[key])),
            owners=tuple(sorted(owners or {o for node in own for o in declared_owners(node)})),
            labels=tuple(sorted({label for each in facts for label in each.labels})),
            personal=bool(personal),
            personal_columns=tuple(sorted(set(filter(None, personal)))),
            legal_hold=any(is_one_of(mark, inventory.settings.hold_labels) for _, mark in marks),
            edges=tuple(
                ((table_of[use.source], use.source_column), table.spelled(use.column))
                for each in facts
                for use in each.uses
                if table_of.get(use.source, key) != key and use.reader in urns[key]
            ),
        )
    return described


def is_one_of(label: str, names: Collection[str]) -> bool:
    """`urn:li:glossaryTerm:Classification.PII` and `dbt:pii` are both `pii`."""
    wanted = set(map(_plain, names))
    return _plain(label) in wanted or any(_plain(p) in wanted for p in re.split("[:.]", label))


def _plain(name: str) -> str:
    return re.sub(r"%20|[\W_]", "", name.lower())


def _locate(inventory: Inventory, tables: Mapping[str, Table]) -> dict[str, set[str]]:
    locator = Locator(inventory.services.catalog, inventory.services.settings)
    found = locator.tables(
        CodeNode(
            unique_id=key,
            name=table.name,
            kind=table.form,
            adapter=inventory.dialect,
            relation=table.relation,
            parents=(),
            hops=0,
        )
        for key, table in tables.items()
    )
    by_node = {table.node: key for key, table in tables.items() if table.node}
    for unique_id, candidates in locator.candidates(by_node).items():
        found[by_node[unique_id]].update(urn for urns in candidates for urn in urns)
    return found


def _marks(table: Table, facts: list[Facts], nodes: list[Node]) -> Iterator[tuple[str, str]]:
    """Each label, with the column that has it. The table's own have no column."""
    for each in facts:
        yield from (("", label) for label in each.labels)
        for field in each.fields:
            yield from ((table.spelled(field.name), label) for label in field.labels)
    for node in nodes:
        yield from (("", mark) for mark in _dbt_marks([node.config, node.details]))
        for name, entry in node.columns.items():
            marks = _dbt_marks([entry, entry.get("config") or {}])
            yield from ((table.spelled(name), mark) for mark in marks)


def _dbt_marks(places: Iterable[Mapping[str, Any]]) -> Iterator[str]:
    for place in places:
        tags = place.get("tags") or ()
        yield from [tags] if isinstance(tags, str) else map(str, tags)
        yield from (str(name) for name, value in (place.get("meta") or {}).items() if value is True)
