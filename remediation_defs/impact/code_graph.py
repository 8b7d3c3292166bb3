"""What the dbt projects themselves say is downstream of some relations."""

from collections.abc import Collection, Sequence

from remediation_defs.impact.ordering import distances
from remediation_defs.model.relation import Relation
from remediation_defs.model.values import Value
from resources.dbt.project import Node, Project

# The kinds of node that a catalog holds as assets. It keeps tests as assertions.
CATALOGUED = ("source", "seed", "model", "snapshot", "exposure", "semantic_model")


class CodeNode(Value):
    unique_id: str
    name: str
    kind: str
    adapter: str
    relation: Relation | None
    parents: tuple[str, ...]  # only those that are downstream of the relations, or one of them
    hops: int


class CodeGraph(Value):
    nodes: tuple[CodeNode, ...] = ()  # nearest first
    packages: tuple[str, ...] = ()  # whose nodes the projects hold

    def covers(self, unique_id: str) -> bool:
        """Whether the projects would hold this node, if it existed."""
        return any(package in self.packages for package in unique_id.split(".")[1:2])


def code_graph(relations: Collection[Relation], projects: Sequence[Project]) -> CodeGraph:
    nodes = [
        (project.target.adapter, node)
        for project in projects
        for node in project.nodes.values()
        if node.resource_type in CATALOGUED
    ]
    builders = {_table(node): node.unique_id for _, node in nodes if node.resource_type != "source"}
    reads: dict[str, set[str]] = {}
    for _, node in nodes:
        reads.setdefault(node.unique_id, set()).update(node.parents)
        # A source may be the table of a model, in this project or another.
        if node.resource_type == "source" and node.relation and _table(node) in builders:
            reads[node.unique_id].add(builders[_table(node)])
    wanted = {relation.folded for relation in relations}
    hops = distances({node.unique_id: 0 for _, node in nodes if _table(node) in wanted}, reads)
    found = {
        node.unique_id: CodeNode(
            unique_id=node.unique_id,
            name=node.name,
            kind=node.resource_type,
            adapter=adapter,
            relation=node.relation,
            parents=tuple(sorted(reads[node.unique_id] & hops.keys())),
            hops=hops[node.unique_id],
        )
        for adapter, node in nodes
        if node.unique_id in hops
    }
    return CodeGraph(
        nodes=tuple(sorted(found.values(), key=lambda node: (node.hops, node.unique_id))),
        packages=tuple(sorted({node.package for _, node in nodes})),
    )


def _table(node: Node) -> Relation | None:
    return node.relation.folded if node.relation else None
