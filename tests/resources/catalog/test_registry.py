"""Our tables of what a server accepts, against those extracted from DataHub v1.6.0."""

import json

import pytest

from remediation_defs.impact.downstream import downstream_links
from resources.catalog.port import Edge
from resources.catalog.registry import ASPECTS, RELATIONSHIPS, TIMESERIES, key_aspect
from resources.catalog.shapes import Misshapen, conform
from tests.support.needs import needs_shared


@pytest.fixture(scope="module")
def entities():
    return json.loads((needs_shared() / "datahub/entity-aspects.json").read_text())["entities"]


@pytest.fixture(scope="module")
def relationships():
    return json.loads((needs_shared() / "datahub/relationships.json").read_text())["aspects"]


def test_each_entity_type_takes_exactly_the_servers_aspects(entities):
    for kind, aspects in ASPECTS.items():
        assert key_aspect(kind) == entities[kind]["keyAspect"]
        assert aspects == {key_aspect(kind), *entities[kind]["aspects"]}, kind
        assert aspects & TIMESERIES == set(entities[kind]["timeseriesAspects"]), kind


def test_each_relationship_has_the_servers_name_and_targets(relationships):
    for aspect, ours in RELATIONSHIPS.items():
        for each in ours:
            theirs = relationships[aspect][f"/{each.path}"]
            assert each.name == theirs["name"]
            assert set(each.targets.split()) == set(theirs["entityTypes"])


def test_the_walk_follows_every_lineage_relationship_the_right_way(relationships):
    class OneEdge:
        def __init__(self, edge):
            self.edge = edge

        def edges(self, urns, names, direction, sources=()):
            end = self.edge.destination if direction == "in" else self.edge.source
            wanted = not sources or self.edge.source.split(":")[2] in sources
            return [self.edge] if wanted and end in urns and self.edge.name in names else []

    followed = 0
    for kind, aspects in ASPECTS.items():
        for aspect in aspects & relationships.keys():
            for path, theirs in relationships[aspect].items():
                for target in theirs["entityTypes"] if theirs["isLineage"] else ():
                    assert path[1:] in [each.path for each in RELATIONSHIPS[aspect]]
                    ends = (f"urn:li:{kind}:holder", f"urn:li:{target}:target")
                    catalog = OneEdge(Edge(ends[0], theirs["name"], ends[1]))
                    link = ends[::-1] if theirs["isUpstream"] else ends
                    assert list(downstream_links(catalog, ends)) == [link], (aspect, path)
                    followed += 1
    assert followed > 25


def test_the_sdk_ships_a_schema_for_every_aspect():
    for aspect in frozenset().union(*ASPECTS.values()):
        with pytest.raises(Misshapen, match="unknown field"):
            conform(aspect, {"noSuchField": 1})
