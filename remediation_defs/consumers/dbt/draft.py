"""What the repair has decided so far, node by node."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from remediation_defs.consumers.dbt.graph import Graph
from remediation_defs.model.consumer import Proof
from remediation_defs.model.edit import Edit
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import Hold, Reason


@dataclass(frozen=True)
class Repair:
    reason: Reason
    hold: Hold | None = None
    edits: tuple[Edit, ...] = ()
    diff: TableDiff | None = None  # how its own output changes
    query: str = ""  # if its values change: the SQL that gives the new ones
    # Outputs that are plain copies of a changed column: the input relation and its column.
    carries: Mapping[str, tuple[Relation, str]] = field(default_factory=dict)
    examined: bool = False  # its inputs change, so it has to be built to be believed
    proofs: tuple[Proof, ...] = ()
    notes: tuple[str, ...] = ()
    name: str = ""  # a test's name after the patch

    @classmethod
    def held(cls, reason: Reason, detail: str, path: str = "", line: int | None = None) -> "Repair":
        return cls(reason, Hold(reason, detail, path, line))

    @property
    def broken(self) -> bool:
        """Whether its readers have nothing to be checked against."""
        return self.hold is not None and not self.query

    def with_evidence(self, *proofs: Proof, notes: tuple[str, ...] = ()) -> "Repair":
        known = {*self.proofs, *proofs}
        ordered = tuple(proof for proof in Proof if proof in known)
        return replace(self, proofs=ordered, notes=tuple(dict.fromkeys((*self.notes, *notes))))


@dataclass
class Rejected:
    """What earlier attempts ruled out. All by member key."""

    contained: set[str] = field(default_factory=set)  # keep their output names
    failed: dict[str, dict[Reason, Hold]] = field(default_factory=dict)  # repairs, and why
    held: dict[str, Hold] = field(default_factory=dict)


@dataclass
class Draft:
    repairs: dict[str, Repair]  # upstreams first
    rejected: Rejected
    views: Mapping[Relation, str] = field(default_factory=dict)  # the warehouse's that break

    def diffs(self, graph: Graph, roots: Mapping[Relation, TableDiff]) -> dict[Relation, TableDiff]:
        """Every relation that looks different afterwards."""
        diffs = dict(roots)
        for key, repair in self.repairs.items():
            if repair.diff and (relation := graph.resources[key].relation):
                diffs.setdefault(relation, repair.diff)
        return diffs

    def queries(self, graph: Graph) -> dict[Relation, str]:
        return {
            relation: repair.query
            for key, repair in self.repairs.items()
            if repair.query and (relation := graph.resources[key].relation)
        }

    def broken(self, graph: Graph, roots: Mapping[Relation, TableDiff]) -> set[Relation]:
        """A changed relation is never among them: it changes whether or not we make the edit."""
        resources = (
            graph.resources[key]
            for key, repair in self.repairs.items()
            if repair.broken and key in graph.resources
        )
        return {m.relation for m in resources if m.built and m.relation and m.relation not in roots}
