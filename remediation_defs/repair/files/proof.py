"""Proving that a consumer's patched statements do afterwards what its originals do today."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from remediation_defs.model.consumer import Proof
from remediation_defs.model.errors import BadInput
from remediation_defs.model.relation import Relation, quote
from remediation_defs.repair.files.proposals import Proposal
from remediation_defs.repair.files.scan import Query, RepoFiles
from remediation_defs.repair.files.traced import VALUE, made_up
from remediation_defs.repair.files.trial import Result, clones_for, run, sets_up
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.repair.rows import Pairs, compare_rows, described, paired
from remediation_defs.repair.search import equivalent
from remediation_defs.sql.bind import bind
from remediation_defs.sql.schemas import Schemas
from resources.engines.clone import Clone
from resources.engines.interface import Capture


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
    edited: bool  # it needs an edit, or has been given one

    @property
    def at_risk(self) -> bool:
        return self.retyped or self.edited or self.old.content != self.new.content


def prove(
    old: Sequence[Query], new: Sequence[Query], proposal: Proposal, repo: RepoFiles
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
        elif case.at_risk and not _binds_alike(case, repo.schemas):
            detail = "The edit does not keep its meaning."
            return Evidence(repo.hold(Reason.NO_SAFE_EDIT, detail, case.old.sql.spot()))
    to_run = {n: case for n, case in checked.items() if case.at_risk or not case.old.fragment}
    if not (to_run or proposal.migrated):
        return evidence
    script = {n: case for n, case in cases.items() if n in to_run or sets_up(case.old)}
    migrated = {number: new[number] for number in sorted(proposal.migrated)}
    queries = [*(case.old for case in script.values()), *migrated.values()]
    try:
        today, changed = clones_for(repo, queries, proposal.reads)
    except BadInput as error:
        if error.code != Reason.NO_SANDBOX:
            raise
        risky = any(case.at_risk for case in to_run.values())
        return Evidence(Hold(Reason.NO_SANDBOX, error.message)) if risky else evidence
    # Statements that already use the new names have no original to be compared with.
    for number, result in run(changed, migrated).items():
        if result.error:
            detail = f"It fails after the change: {result.error}"
            return Evidence(repo.hold(Reason.BUILD_FAILS, detail, new[number].sql.spot()))
    evidence = _Trial(today, changed, repo, script).judge(to_run, evidence)
    return replace(evidence, proofs=evidence.proofs & {Proof.BUILDS}) if migrated else evidence


def _binds_alike(case: _Case, schemas: Schemas) -> bool:
    old, new = bind(case.old.sql.text, schemas), bind(case.new.sql.text, schemas, after=True)
    return equivalent(old, new, nameless=case.old.nameless)


class _Trial:
    def __init__(
        self, today: Clone, changed: Clone, repo: RepoFiles, script: dict[int, _Case]
    ) -> None:
        self._today, self._changed, self._repo = today, changed, repo
        self._originals = {number: case.old for number, case in script.items()}
        self._before = run(today, self._originals)
        self._after = run(changed, {number: case.new for number, case in script.items()})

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
        old, new = self._before[number], self._after[number]
        if old.error:
            detail = f"It fails in the sandbox without the change: {old.error}"
            held = self._held(case, Reason.BASELINE_FAILS, detail)
            return held if case.edited or case.retyped else Evidence(notes=[detail])
        if new.error or bool(old.rows) != bool(new.rows) or old.refused != new.refused:
            detail = f"It fails after the change: {new.error or 'its target refuses the rows.'}"
            return self._held(case, Reason.BUILD_FAILS, detail)
        if old.rows is None or new.rows is None:
            return self._unproved(case, "It gives no rows to compare.")
        names = [[column.name for column in rows.columns] for rows in (old.rows, new.rows)]
        pairs = self._pairs_in_changed_table(old.rows, old.target, case)
        renamed = not (old.target or old.refused or case.old.nameless) and names[0] != names[1]
        if renamed or (pairs is None and len(names[0]) != len(names[1])):
            return self._held(case, Reason.COLUMNS_DIFFER, "Its output names would change.")
        rows = compare_rows(
            self._today,
            old.rows,
            new.rows,
            paired(old.rows, ()) if pairs is None else pairs,
            lambda _: run(self._today, self._originals)[number].rows,
            self._repo.context.tolerance if case.retyped else 0.0,
        )
        if rows.difference:
            reason = Reason.VALUES_CHANGE if case.retyped else Reason.ROWS_DIFFER
            return self._held(case, reason, described(rows.difference, old.rows.rows))
        if case.retyped and VALUE in case.old.sql.text and not self._values_survive(case):
            detail = "The column's values change, and it meets a value known only at run time."
            return self._held(case, Reason.VALUES_CHANGE, detail)
        if rows.doubt or old.idle or self._uses_empty_column(case):
            empty = "Its rows are empty or NULL, so they prove nothing."
            return self._unproved(case, rows.doubt or empty)
        return Evidence(None, {Proof.BUILDS, Proof.SAME_ROWS}, list(_limits(case, old)))

    def _held(self, case: _Case, reason: Reason, detail: str) -> Evidence:
        return Evidence(self._repo.hold(reason, detail, case.old.sql.spot()))

    def _unproved(self, case: _Case, why: str) -> Evidence:
        """Bindings vouch for a rename. Only rows can vouch for a new type."""
        if case.retyped:
            return self._held(case, Reason.NO_EVIDENCE, why)
        return Evidence(None, {Proof.BUILDS}, [why])

    def _pairs_in_changed_table(
        self, old: Capture, target: Sequence[str], case: _Case
    ) -> Pairs | None:
        """If a changed table was written to, what the change itself alters is left out."""
        schemas = self._repo.schemas
        key = schemas.find(target) if target else None
        if not (key and (diff := schemas.diffs.get(key))):
            return None
        return paired(old, diff.dropped, [] if case.retyped else [n.lower() for n in diff.retyped])

    def _changed_columns(self, case: _Case) -> list[tuple[Relation, str]]:
        schemas = self._repo.schemas
        origins = bind(case.old.sql.text, schemas).origins
        return [
            (key, name)
            for key, diff in schemas.diffs.items()
            for name in (*diff.renamed, *diff.retyped)
            if (key, name) in origins
        ]

    def _uses_empty_column(self, case: _Case) -> bool:
        """Whether a changed column that it uses has no value at all."""
        columns = enumerate(self._changed_columns(case))
        probes = {n: _probe(quote(name), key, " LIMIT 1") for n, (key, name) in columns}
        results = run(self._today, probes).values()
        return any(not (result.rows and result.rows.rows) for result in results)

    def _values_survive(self, case: _Case) -> bool:
        for key, name in self._changed_columns(case):
            diff = self._repo.schemas.diffs[key]
            value = quote(diff.renamed.get(name, name))
            if case.cast:
                value = f"CAST({value} AS {next(c.type for c in diff.columns if c.name == name)})"
            old = run(self._today, {0: _probe(quote(name), key)})[0].rows
            new = run(self._changed, {0: _probe(value, diff.relation_after)})[0].rows
            tolerance = self._repo.context.tolerance
            if not (old and new and self._today.compare(old, new, None, tolerance).same):
                return False
        return True


def _probe(value: str, relation: Relation, tail: str = "") -> Query:
    return Query(made_up(f"SELECT {value} FROM {relation.sql} WHERE {value} IS NOT NULL{tail}"))


def _limits(case: _Case, result: Result) -> Iterator[str]:
    if VALUE in case.old.sql.text:
        yield "Rows were compared without the conditions that take a value at run time."
    if result.refused:
        yield "Its target could not be written in the sandbox; the rows meant for it were compared."
