"""Finds the datasets that stand for relations and for dbt nodes."""

from collections.abc import Collection, Iterable, Iterator

from remediation_defs.impact.code_graph import CodeNode
from remediation_defs.impact.downstream import downstream_links
from remediation_defs.impact.facts import Facts, read_facts
from remediation_defs.impact.sameness import groups, siblings_of, spellings, twins
from remediation_defs.model.relation import Relation
from remediation_defs.model.settings import Settings
from resources.catalog.port import Catalog
from resources.catalog.urns import (
    DBT,
    dataset_key,
    dataset_urn,
    entity_type,
    platform_instance,
    relation_urn,
)

_IDENTITY = ("datasetProperties", "schemaMetadata", "siblings", "status", "upstreamLineage")


class Locator:
    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self._catalog, self._settings = catalog, settings.catalog
        self._namespace = settings.namespace

    def candidates(self, unique_ids: Collection[str]) -> dict[str, list[list[str]]]:
        """The datasets that carry each dbt unique ID. Siblings and twins are one candidate."""
        urns = self._catalog.find("dbt_unique_id", unique_ids) if unique_ids else set()
        claims: dict[str, list[Facts]] = {}
        for facts in self._facts(urns):
            if facts.unique_id in unique_ids and not facts.removed:
                claims.setdefault(facts.unique_id, []).append(facts)
        return {unique_id: self._distinct(found) for unique_id, found in claims.items()}

    def tables(self, nodes: Iterable[CodeNode]) -> dict[str, set[str]]:
        """By unique ID, the datasets named after each node's relation that are stored or read."""
        guesses = {
            node.unique_id: self._guesses(node.relation, [node.adapter])
            for node in nodes
            if node.relation
        }
        known = self._known({urn for urns in guesses.values() for urn in urns})
        return {id_: {u for urn in urns for u in known[urn]} for id_, urns in guesses.items()}

    def relation(self, relation: Relation, adapters: Collection[str], identified: bool) -> set[str]:
        """The datasets named after a relation. Near names count only if it is not `identified`."""
        if entity_type(relation.name):
            return {relation.name}
        exact = self.spelled(self._guesses(relation, adapters))
        if exact or identified:
            return exact
        name = ".".join(filter(None, (relation.database, relation.schema, relation.name)))
        return self.named(name, adapters)

    def named(self, name: str, platforms: Collection[str] = ()) -> set[str]:
        """The datasets whose names end so, on these platforms and dbt if any is there."""
        found = self._in_scope(self._catalog.find("name", [name]))
        keys = {urn: key for urn in found if (key := dataset_key(urn))}
        own = {urn for urn, key in keys.items() if key.platform in (DBT, *platforms)}
        return own if platforms and own else found

    def spelled(self, urns: set[str]) -> set[str]:
        """Those of these datasets that the catalog knows, in its own letter case."""
        return {found for spelling in self._known(urns).values() for found in spelling}

    def distinct(self, urns: Collection[str]) -> list[list[str]]:
        """These URNs, grouped by the table that they stand for."""
        return self._distinct(self._facts(urns))

    def _distinct(self, found: list[Facts]) -> list[list[str]]:
        scope = self._in_scope({facts.urn for facts in found})
        return groups(scope, _same_tables(found))

    def _guesses(self, relation: Relation, adapters: Iterable[str]) -> set[str]:
        guesses = {relation_urn(DBT, relation, self._settings)}
        env, instance = self._settings.env, self._settings.platform_instance
        for adapter in adapters:
            # A source that does not know the default database leaves it out.
            short = Relation("", relation.schema, relation.name)
            guesses |= {relation_urn(adapter, name, self._settings) for name in (relation, short)}
            guesses.add(dataset_urn(adapter, str(relation), env, instance))
        return guesses

    def _known(self, urns: set[str]) -> dict[str, set[str]]:
        """How the catalog spells each URN, where it is stored and live or something reads it."""
        read = downstream_links(self._catalog, urns.union(*map(spellings, urns)))
        live = self._catalog.find("urn", urns) if urns else set()
        spelled: dict[str, set[str]] = {}
        for urn in (*live, *(up for up, _ in read)):
            spelled.setdefault(urn.lower(), set()).add(urn)
        return {urn: {urn} & live or spelled.get(urn.lower(), set()) for urn in urns}

    def _in_scope(self, urns: set[str]) -> set[str]:
        """Those in the configured environment and instance, if there are any."""
        keys = {urn: key for urn in urns if (key := dataset_key(urn))}
        keys = {u: key for u, key in keys.items() if key.env == self._settings.env} or keys
        inside = {
            urn
            for urn, key in keys.items()
            if not (instance := platform_instance(key.platform, self._settings))
            or key.name.lower().startswith(f"{instance.lower()}.")
        }
        return inside or set(keys)

    def _facts(self, urns: Collection[str]) -> list[Facts]:
        return list(read_facts(self._catalog, sorted(urns), self._namespace, _IDENTITY).values())


def _same_tables(found: list[Facts]) -> Iterator[tuple[str, str]]:
    alike: dict[str, list[Facts]] = {}
    for facts in found:
        urn = facts.urn
        yield from ((urn, other) for other in siblings_of(facts))
        earlier = alike.setdefault(urn.lower(), [])
        yield from ((urn, other.urn) for other in earlier if twins(facts, other))
        earlier.append(facts)
