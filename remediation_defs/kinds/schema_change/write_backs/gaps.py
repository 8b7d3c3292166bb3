"""Owners and descriptions for assets that have none, each with the evidence it came from.

What we proposed earlier counts as missing, so that planning again gives the same effects.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

from remediation_defs.delivery.catalog.code_owners import code_owners, read_rules
from remediation_defs.delivery.catalog.marks import is_asset
from remediation_defs.impact.dbt_aspects import declared_owners
from remediation_defs.impact.facts import read_facts
from remediation_defs.model.consumer import Consumer, Finding
from remediation_defs.model.stages import Impact
from resources.catalog.urns import entity_type, short_name
from resources.dbt.project import Node
from resources.dbt.reader import open_projects
from resources.services import Services

_ASPECTS = (
    "datasetProperties",
    "editableDatasetProperties",
    "ownership",
    "schemaMetadata",
    "status",
    "upstreamLineage",
)


class Assets:
    """The evidence about a plan's assets: one read of the catalog, and code only when asked."""

    def __init__(self, services: Services, impact: Impact, findings: Sequence[Finding]) -> None:
        self._services, self._impact = services, impact
        self.consumers = {finding.consumer.id: finding.consumer for finding in findings}
        urns = {*impact.roots, *(urn for c in self.consumers.values() for urn in c.urns)}
        self.facts = read_facts(services.catalog, urns, services.settings.namespace, _ASPECTS)
        self._rules: dict[str, str] = {}

    def owners(self, urns: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted({owner for urn in urns for owner in self.facts[urn].owners}))

    def description(self, urns: Iterable[str]) -> str:
        return next(filter(None, (self.facts[urn].description for urn in urns)), "")

    def upstreams(self, consumer: Consumer) -> list[tuple[str, ...]]:
        """The URNs of each affected asset that it reads."""
        if not consumer.upstreams:
            # With several changed tables, nothing says which of them it reads.
            names = {short_name(u).lower() for u in self._impact.roots if _is_dataset(u)}
            return [self._impact.roots] if len(names) == 1 else []
        return [self.consumers[i].urns for i in consumer.upstreams if i in self.consumers]

    def node(self, consumer: Consumer) -> Node | None:
        if not (consumer.unique_id and consumer.repository):
            return None
        return self._nodes.get((consumer.repository, consumer.unique_id))

    def code_owners(self, consumer: Consumer) -> tuple[str, ...]:
        name = consumer.repository
        if not consumer.path or name not in self._impact.commits:
            return ()
        if name not in self._rules:
            self._rules[name] = read_rules(self._services, name, self._impact.commits[name])
        return code_owners(self._rules[name], consumer.path)

    @cached_property
    def _nodes(self) -> dict[tuple[str, str], Node]:
        projects = open_projects(self._services, self._impact.commits)
        return {(p.repository, key): node for p in projects for key, node in p.nodes.items()}


def propose_owners(assets: Assets) -> dict[str, Any]:
    proposals = {}
    for consumer in assets.consumers.values():
        if not assets.owners(consumer.urns):
            owners, source = _owner_evidence(assets, consumer)
            if owners:
                urn = next(filter(is_asset, consumer.urns))
                proposals[urn] = {"owners": list(owners), "from": source}
    return proposals


def propose_descriptions(assets: Assets) -> dict[str, Any]:
    proposals = {}
    for consumer in assets.consumers.values():
        urn = next(filter(_is_dataset, consumer.urns), None)
        if urn and not assets.description(consumer.urns):
            text, source = _description_evidence(assets, consumer)
            if text:
                proposals[urn] = {"text": text, "from": source}
    return proposals


def _owner_evidence(assets: Assets, consumer: Consumer) -> tuple[tuple[str, ...], str]:
    if (node := assets.node(consumer)) and (owners := declared_owners(node)):
        return owners, "dbt meta"
    if owners := assets.code_owners(consumer):
        return owners, "CODEOWNERS"
    # A table's owner is a fair guess for a table built from it, but not for a dashboard or a model.
    upstream = {assets.owners(urns) for urns in assets.upstreams(consumer)}
    if len(upstream) == 1 and any(map(_is_dataset, consumer.urns)):
        return upstream.pop(), "upstream"
    return (), ""


def _description_evidence(assets: Assets, consumer: Consumer) -> tuple[str, str]:
    if (node := assets.node(consumer)) and (text := node.details.get("description", "").strip()):
        return text, "dbt docs"
    for urns in assets.upstreams(consumer):
        table = next(filter(_is_dataset, urns), None)
        if table and (text := assets.description(urns)):
            quoted = text.split("\n\n")[0]
            return f'Reads {short_name(table)}, which is described as: "{quoted}"', "upstream"
    return "", ""


def _is_dataset(urn: str) -> bool:
    return entity_type(urn) == "dataset"
