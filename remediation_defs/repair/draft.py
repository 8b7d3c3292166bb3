"""What the repair loop has decided so far about the consumers of one tool."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from remediation_defs.model.consumer import Finding, Proof, Verdict
from remediation_defs.model.edit import Edit
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import Hold, Reason


@dataclass(frozen=True)
class Repair:
    """The decision on one consumer: some edits, none, or a hold."""

    reason: Reason
    hold: Hold | None = None
    edits: tuple[Edit, ...] = ()
    method: str = ""  # how it was made, so that a way that failed is not tried again
    diff: TableDiff | None = None  # how its own output changes
    query: str = ""  # if its values change: the SQL that gives the new ones
    # Outputs that are plain copies of a changed column: the input relation and its column.
    carries: Mapping[str, tuple[Relation, str]] = field(default_factory=dict)
    examined: bool = False  # its inputs change, so it has to be run to be believed
    proofs: tuple[Proof, ...] = ()
    notes: tuple[str, ...] = ()
    name: str = ""  # its name after the patch, if that changes, as a generic test's does
    # These three are set only for a consumer that someone has edited since the first plan.
    code_digest: str = ""  # of its code as it would ship, to which an `accept` is bound
    compared: bool = False  # it has a first version that it could be compared with
    difference: str = ""  # from that version; it is then held, though its readers are still judged

    @classmethod
    def held(cls, reason: Reason, detail: str, path: str = "", line: int | None = None) -> "Repair":
        return cls(reason, Hold(reason, detail, path, line))

    @property
    def verdict(self) -> Verdict:
        if self.hold or self.difference:
            return Verdict.HELD
        return Verdict.REPAIRED if self.edits else Verdict.UNAFFECTED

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
    """What earlier attempts ruled out, by consumer ID. It only grows, so the loop ends."""

    contained: set[str] = field(default_factory=set)  # these must keep their output names
    failed: dict[str, dict[str, Hold]] = field(default_factory=dict)  # each method, and why
    held: dict[str, Hold] = field(default_factory=dict)

    def hold(self, consumer: str, failure: Hold) -> None:
        """Gives up on a consumer. Its first failure says the most, as that repair was the best."""
        self.held[consumer] = next(iter(self.failed.get(consumer, {}).values()), failure)

    def copy(self) -> "Rejected":
        failed = {consumer: dict(methods) for consumer, methods in self.failed.items()}
        return Rejected(set(self.contained), failed, dict(self.held))


@dataclass(frozen=True, order=True)
class DerivedName:
    """The name of something that changes or goes with a table's column."""

    table: Relation
    name: str
    what: str  # it is the name of
    # For a table or a view with the changed one's rows: what the affected readers have in them.
    pattern: str = ""
    judged: tuple[tuple[str, str], ...] = ()  # the files in which such readers have been sought
    preceded_by: str = ""  # a pattern for what makes the name a use, if not a FROM or the like
    is_var: bool = False  # it matters only where it is set to a changed column's name


@dataclass(frozen=True)
class Coverage:
    """What some tools have answered for, so that the search for mentions knows what is left."""

    files: frozenset[tuple[str, str]] = frozenset()  # by repository name and path
    names: frozenset[tuple[Relation, str]] = frozenset()  # what their code calls a changed table
    statements: frozenset[str] = frozenset()  # the SQL that they send, now or when first planned on
    derived: frozenset[DerivedName] = frozenset()

    def __or__(self, other: "Coverage") -> "Coverage":
        return Coverage(
            self.files | other.files,
            self.names | other.names,
            self.statements | other.statements,
            self.derived | other.derived,
        )


@dataclass
class Upstream:
    """The tables as the consumers that were visited so far leave them."""

    diffs: dict[Relation, TableDiff]
    queries: dict[Relation, str] = field(default_factory=dict)  # give the values that change
    builders: dict[Relation, str] = field(default_factory=dict)  # the consumer of each, by ID
    held: set[Relation] = field(default_factory=set)
    broken: set[Relation] = field(default_factory=set)  # held, with no rows to check readers on
    findings: tuple[Finding, ...] = ()  # of the tools that were visited earlier
    coverage: Coverage = field(default_factory=Coverage)  # likewise

    def copy(self) -> "Upstream":
        return Upstream(
            dict(self.diffs),
            dict(self.queries),
            dict(self.builders),
            set(self.held),
            set(self.broken),
            self.findings,
            self.coverage,
        )


@dataclass
class Draft:
    repairs: dict[str, Repair]  # by consumer ID, upstreams first
    upstream: Upstream  # with what these consumers build
    rejected: Rejected


@dataclass
class Checked:
    """The result of running a draft, by consumer ID."""

    repairs: dict[str, Repair]  # with the evidence that they earned
    failures: dict[str, Hold] = field(default_factory=dict)
    withdrawn: bool = False  # its source took a candidate too soon, and will now choose otherwise
