"""Proving that a reader's patched statements do afterwards what its originals do today."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from remediation_defs.model.consumer import Proof
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation, quote
from remediation_defs.repair.context import AFTER, BEFORE, RepairContext
from remediation_defs.repair.files.proposals import Proposal, equivalent
from remediation_defs.repair.files.scan import Hold, Query
from remediation_defs.repair.files.traced import VALUE, made_up
from remediation_defs.repair.files.trial import Result, run, sets_up, staged
from remediation_defs.repair.reasons import Reason
from remediation_defs.sql.bind import bind
from resources.engines.interface import Capture, Comparison, Sandbox


@dataclass
class Evidence:
    hold: Hold | None = None
    proofs: set[Proof] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Case:
    old: Query
    new: Query
    retyped: bool
    cast: bool
    edited: bool

    @property
    def at_risk(self) -> bool:
        texts = [(query.sql.text, query.inlined) for query in (self.old, self.new)]
        return self.retyped or texts[0] != texts[1]


def prove(
    old: Sequence[Query], new: Sequence[Query], proposal: Proposal, context: RepairContext
) -> Evidence:
    """A proof is given only if every statement that was checked earned it."""
    cases = {
        number: _Case(
            first, second, number in proposal.retyped, proposal.cast, number in proposal.edited
        )
        for number, (first, second) in enumerate(zip(old, new, strict=True))
        if number not in proposal.skipped
    }
    checked = {n: c for n, c in cases.items() if n in proposal.relevant or c.at_risk}
    evidence = Evidence(proofs={Proof.EQUIVALENT} if checked else set())
    for case in checked.values():
        if case.retyped:
            evidence.proofs.clear()
        elif case.at_risk and not _binds_alike(case, context):
            detail = "The edit does not keep its meaning."
            return Evidence(Hold(Reason.NO_SAFE_EDIT, detail, case.old.sql.spot()))
    to_run = {n: case for n, case in checked.items() if case.at_risk or not case.old.fragment}
    if not (to_run or proposal.migrated):
        return evidence
    script = {n: case for n, case in cases.items() if n in to_run or sets_up(case.old)}
    try:
        sandbox = staged(context, [case.old for case in script.values()], proposal.reads)
    except BadInput as error:
        if error.code != Reason.NO_SANDBOX:
            raise
        risky = any(case.at_risk for case in to_run.values())
        return Evidence(Hold(Reason.NO_SANDBOX, error.message)) if risky else evidence
    if not proposal.migrated:
        return _Trial(sandbox, context, script).judge(to_run, evidence)
    if hold := _fails_afterwards({n: new[n] for n in sorted(proposal.migrated)}, context):
        return Evidence(hold)
    evidence = _Trial(sandbox, context, script).judge(to_run, evidence)
    return replace(evidence, proofs=evidence.proofs & {Proof.BUILDS})


def _fails_afterwards(queries: dict[int, Query], context: RepairContext) -> Hold | None:
    """Statements that already use the new names have no original to be compared with."""
    for number, result in run(staged(context, queries.values()), AFTER, queries).items():
        if result.error:
            detail = f"It fails after the change: {result.error}"
            return Hold(Reason.BUILD_FAILS, detail, queries[number].sql.spot())
    return None


def _binds_alike(case: _Case, context: RepairContext) -> bool:
    return equivalent(case.old, case.new.sql.text, context.schemas)


class _Trial:
    def __init__(self, sandbox: Sandbox, context: RepairContext, script: dict[int, _Case]) -> None:
        self._sandbox, self._context = sandbox, context
        self._originals = {number: case.old for number, case in script.items()}
        self._before = run(sandbox, BEFORE, self._originals)
        self._after = run(sandbox, AFTER, {number: case.new for number, case in script.items()})

    def judge(self, cases: dict[int, _Case], evidence: Evidence) -> Evidence:
        earned = {Proof.BUILDS, Proof.SAME_ROWS}
        for number, case in cases.items():
            found = self._one(number, case)
            if found.hold:
                return found
            earned &= found.proofs
            evidence.notes += found.notes
        evidence.proofs |= earned
        return evidence

    def _one(self, number: int, case: _Case) -> Evidence:
        old, new, spot = self._before[number], self._after[number], case.old.sql.spot()
        if old.error:
            detail = f"It fails in the sandbox without the change: {old.error}"
            hold = Hold(Reason.BASELINE_FAILS, detail, spot)
            return Evidence(hold) if case.edited or case.retyped else Evidence(notes=[detail])
        if new.error or bool(old.rows) != bool(new.rows) or _partial(old) != _partial(new):
            detail = f"It fails after the change: {new.error or 'its target refuses the rows.'}"
            return Evidence(Hold(Reason.BUILD_FAILS, detail, spot))
        if old.rows is None or new.rows is None:
            return _unproved(case, "It gives no rows to compare.")
        names = [[column.name for column in rows.columns] for rows in (old.rows, new.rows)]
        if not (old.target or case.old.nameless) and names[0] != names[1]:
            return Evidence(Hold(Reason.COLUMNS_DIFFER, "Its output names would change.", spot))
        difference = self._compare(old.rows, new.rows, old.target, case)
        if not difference.same:
            return self._explain(number, case, difference)
        if case.retyped and VALUE in case.old.sql.text and not self._values_survive(case):
            detail = "The column's values change, and it meets a value known only at run time."
            return Evidence(Hold(Reason.VALUES_CHANGE, detail, spot))
        if old.idle or len(old.rows.all_null) == len(names[0]) or self._hollow(case):
            return _unproved(case, "Its rows are empty or NULL, so they prove nothing.")
        return Evidence(None, {Proof.BUILDS, Proof.SAME_ROWS}, list(_limits(case, old)))

    def _compare(
        self, old: Capture, new: Capture, target: Sequence[str], case: _Case
    ) -> Comparison:
        """In a changed table that was written to, leave out what the change itself alters."""
        schemas = self._context.schemas
        key = schemas.find(target) if any(target) else None
        pairs = None
        if key and (diff := schemas.diffs.get(key)):
            kept = [(n, c.name) for n, c in enumerate(old.columns) if c.name not in diff.dropped]
            skipped = () if case.retyped else diff.retyped
            pairs = [(n, to) for to, (n, name) in enumerate(kept) if name not in skipped]
        return self._sandbox.compare(old, new, pairs, self._context.tolerance * case.retyped)

    def _explain(self, number: int, case: _Case, difference: Comparison) -> Evidence:
        first = self._before[number].rows
        again = run(self._sandbox, BEFORE, self._originals)[number].rows
        unsteady = self._sandbox.compare(first, again) if first and again else Comparison(0, 0)
        if not unsteady.same:
            return _unproved(case, "Its rows differ from one run to the next.")
        columns = f" in {', '.join(difference.columns)}" if difference.columns else ""
        detail = f"{max(difference.lost, difference.gained)} rows differ{columns}."
        reason = Reason.VALUES_CHANGE if case.retyped else Reason.ROWS_DIFFER
        return Evidence(Hold(reason, detail, case.old.sql.spot()))

    def _changed_columns(self, case: _Case) -> list[tuple[Relation, str]]:
        schemas = self._context.schemas
        binding = bind(case.old.sql.text, schemas)
        origins = {f.origin for f in (*binding.outputs, *(use.field for use in binding.uses))}
        return [
            (key, name)
            for key, diff in schemas.diffs.items()
            for name in (*diff.renamed, *diff.retyped)
            if (key, name) in origins
        ]

    def _hollow(self, case: _Case) -> bool:
        """Whether a changed column that it uses has no value at all."""
        columns = enumerate(self._changed_columns(case))
        probes = {n: _probe(quote(name), key, " LIMIT 1") for n, (key, name) in columns}
        results = run(self._sandbox, BEFORE, probes).values() if probes else ()
        return any(not (result.rows and result.rows.rows) for result in results)

    def _values_survive(self, case: _Case) -> bool:
        for key, name in self._changed_columns(case):
            diff = self._context.schemas.diffs[key]
            value = quote(diff.renamed.get(name, name))
            if case.cast:
                value = f"CAST({value} AS {next(c.type for c in diff.columns if c.name == name)})"
            old = run(self._sandbox, BEFORE, {0: _probe(quote(name), key)})[0].rows
            new = run(self._sandbox, AFTER, {0: _probe(value, diff.relation_after)})[0].rows
            tolerance = self._context.tolerance
            if not (old and new and self._sandbox.compare(old, new, None, tolerance).same):
                return False
        return True


def _probe(value: str, relation: Relation, tail: str = "") -> Query:
    return Query(made_up(f"SELECT {value} FROM {relation.sql} WHERE {value} IS NOT NULL{tail}"))


def _partial(result: Result) -> bool:
    return result.target == ("",)


def _unproved(case: _Case, why: str) -> Evidence:
    """Bindings vouch for a rename. Only rows can vouch for a new type."""
    if case.retyped:
        return Evidence(Hold(Reason.NO_EVIDENCE, why, case.old.sql.spot()))
    return Evidence(None, {Proof.BUILDS}, [why])


def _limits(case: _Case, result: Result) -> Iterator[str]:
    if VALUE in case.old.sql.text:
        yield "Rows were compared without the conditions that take a value at run time."
    if _partial(result):
        yield "Its target could not be written in the sandbox; the rows meant for it were compared."
