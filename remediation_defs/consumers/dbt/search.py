"""Finding the smallest candidate that passes every check."""

from collections.abc import Collection, Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

from remediation_defs.consumers.dbt.candidates import (
    Candidate,
    aliased_output,
    candidates,
)
from remediation_defs.consumers.dbt.changed_tables import ChangedTables
from remediation_defs.consumers.dbt.check_candidate import CandidateCheck, Names, Trial
from remediation_defs.consumers.dbt.run_time_names import var_for_columns
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.trace import Occurrence, Trace
from remediation_defs.model.edit import Edit, line_of
from remediation_defs.model.relation import Relation
from remediation_defs.repair.evidence import acting_differently
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.repair.rows import Rows, described
from remediation_defs.repair.search import depends_on_retyped, refusal_for
from remediation_defs.sql.binding import Place
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.removal import blocking_use
from remediation_defs.sql.rewrite import select_item
from remediation_defs.sql.schemas import Schemas
from resources.engines.clone import Clone
from resources.engines.ddl import Conversion


@dataclass(frozen=True)
class Solution:
    candidate: Candidate
    edits: tuple[Edit, ...]
    trial: Trial
    rows: Rows
    equivalent: bool


class Search:
    """Tries one template's candidates in order, against the changed tables in `after`."""

    def __init__(
        self,
        check: CandidateCheck,
        after: Clone,
        changed: ChangedTables,
        barred: Collection[str] = (),
    ) -> None:
        self._after, self._changed = after, changed
        self._check, self._barred = check, barred
        self._trace, self._template = check.trace, check.trace.template
        schemas, bindings = (
            self._trace.schemas,
            [rendered.binding for rendered in self._trace.variants],
        )
        self._readable = all(binding.form is not None for binding in bindings)
        self.retyped = any(depends_on_retyped(binding, schemas) for binding in bindings) or (
            not self._readable and any(diff.retyped for diff in schemas.diffs.values())
        )
        self._misnamed: list[tuple[Candidate, Trial]] = []
        self._obstacle: Hold | None = None

    def run(self) -> Solution | Hold:
        if hold := self._dropped_column() or self._unrendered_table() or self._written_ahead():
            return hold
        if hold := self._unread_statement() or self._queried_as_another_type():
            return hold
        tried = set()
        for candidate, cast in self._candidates():
            if (candidate.cuts, cast) not in tried and candidate.reason not in self._barred:
                tried.add((candidate.cuts, cast))
                if solution := self._try(candidate, self._trace.schemas if cast else None):
                    return self._with_fewer_casts(solution) if cast else solution
        return self._obstacle or self._no_edit()

    def _with_fewer_casts(self, solution: Solution) -> Solution:
        """A branch has chosen its types, so each column that does no harm keeps its new one."""
        if not self._changed.request.base or False not in self._casts():
            return solution
        casting = self._trace.schemas
        used = sorted(filter(self._is_retyped, self._check.binding.origins))
        for key, name in used if len(used) > 1 else ():
            if name.lower() in self._acting_differently:
                continue
            diff, trace = casting.diffs[key], copy(self._trace)
            diff = replace(diff, retyped={n: t for n, t in diff.retyped.items() if n != name})
            trace.schemas = replace(casting, diffs={**casting.diffs, key: diff})
            found = dict.fromkeys(self._edits_of(trace, cast=True))
            tried = (self._try(each, trace.schemas) for each in found if each.cuts)
            if fewer := next(filter(None, tried), None):
                solution, casting = fewer, trace.schemas
        return solution

    def _edits_of(self, trace: Trace, *, cast: bool) -> Iterator[Candidate]:
        goal = self._check.goal
        return candidates(trace, flows=goal.names is not Names.KEEP, cast=cast, own=goal.own)

    def _candidates(self) -> Iterator[tuple[Candidate, bool]]:
        goal = self._check.goal
        for cast in self._casts():
            for candidate in self._edits_of(self._trace, cast=cast):
                yield candidate, cast
            for base, trial in self._misnamed[:1] if goal.runs else ():
                dialect = self._trace.schemas.dialect
                pairs = self._check.name_pairs(trial)
                items = [
                    select_item(now, goal.own.get(was, was), "", dialect) for was, now in pairs
                ]
                yield aliased_output(self._template, base, items), cast
                new_name = next((now for was, now in pairs if was != now), "")
                if new_name and len(self._trace.variants) > 1:
                    yield aliased_output(self._template, base, items, only_with=new_name), cast
            self._misnamed.clear()

    def _try(self, candidate: Candidate, casting: Schemas | None) -> Solution | None:
        """`casting` has the retypes that the candidate casts back."""
        try:
            texts = self._template.edited(candidate.cuts)
        except ValueError:
            return None
        edits = self._template.file_edits(candidate.cuts)
        bindings = None if edits is None else self._check.rebind(self._after, texts)
        if edits is None or bindings is None or not self._covers_the_unseen(candidate):
            return None
        if casting and any(depends_on_retyped(b, casting, unless_cast=True) for b in bindings):
            return None
        equivalent = self._readable and not self.retyped
        # It nearly always gives the same rows, and its build will show whether it does.
        ask = self._check.describe if equivalent and self._check.goal.rebuilt else self._check.run
        trial = ask(self._after, bindings)
        if trial.error:
            self._note(Reason.BUILD_FAILS, brief(trial.error))
        elif not self._check.names_fit(trial):
            self._misnamed.append((candidate, trial))
        else:
            tolerance = self._changed.request.tolerance if self.retyped else 0.0
            rows = self._check.rows(trial, tolerance)
            reason = Reason.CAST_ADDED if casting else candidate.reason
            solution = Solution(
                Candidate(reason, candidate.cuts), tuple(edits), trial, rows, equivalent
            )
            casts_all = casting is self._trace.schemas
            return solution if self._convincing(solution, casts_all) else None
        return None

    def _convincing(self, solution: Solution, cast: bool) -> bool:
        if solution.trial.only_described:
            return True
        rows, expected = solution.rows, self._check.expected
        if rows.difference and expected:
            reason = Reason.VALUES_CHANGE if self.retyped else Reason.ROWS_DIFFER
            self._note(reason, described(rows.difference, expected.rows))
            return False
        losses = [str(each) for each in self._losses]
        if self.retyped and (
            doubt := self._check.doubt_about_retype(solution.trial, self._after, self._changed)
        ):
            self._note(Reason.VALUES_CHANGE, " ".join([doubt, *losses]))
            return False
        is_test = self._template.resource.kind == "test"  # for which no rows is the right result
        if solution.equivalent or rows.proved or (is_test and expected and self._readable):
            return True
        # Without rows to show, only a repair that is right by construction will do.
        if cast and losses:
            self._note(Reason.VALUES_CHANGE, f"{rows.doubt} {' '.join(losses)}")
            return False
        return cast if self.retyped else solution.candidate.reason is Reason.READ_ALIASED

    def _covers_the_unseen(self, candidate: Candidate) -> bool:
        """An aliased read is right for code that we could not see. An edit in place may not be."""
        if candidate.reason is Reason.READ_ALIASED and not self._drops:
            return True
        if not self._readable:
            names = word_pattern([*self._trace.schemas.old_names, *self._trace.schemas.new_names])
            return not any(names.search(rendered.binding.text) for rendered in self._trace.variants)
        if name := var_for_columns(self._trace):
            detail = f"A run may set {name} to SQL that names a changed column."
            path = self._template.resource.node.path
            self._obstacle = self._obstacle or Hold(Reason.UNRENDERED_BRANCH, detail, path)
            return False
        if found := self._trace.unrendered():
            self._obstacle = self._obstacle or self._unrendered(found)
        return found is None

    def _casts(self) -> tuple[bool, ...]:
        """Whether to cast back to today's type, in the order to try."""
        resource, schemas = self._template.resource, self._trace.schemas
        if not self.retyped:
            return (False,)
        # Stored tables keep their types, and code that we cannot run has no rows to clear it.
        unrun = any(
            depends_on_retyped(rendered.binding, schemas) for rendered in self._trace.variants[1:]
        )
        if resource.may_store_history or unrun or not self._check.goal.runs:
            return (True,)
        if self._changed.request.base and self._only_copies:
            return (False,)  # On a branch, a new type goes on to the code that computes with it.
        return (True, False) if self._acting_differently and not resource.generic else (False, True)

    @cached_property
    def _only_copies(self) -> bool:
        """Whether it is a model that passes the retyped columns on, and needs no other edit."""
        resource, schemas = self._template.resource, self._trace.schemas
        if (
            not self._readable
            or resource.kind != "model"
            or resource.relation in self._changed.roots
        ):
            return False
        binding, copying = self._check.binding, (Place.PROJECTED, Place.EXCLUDED)
        computed = (use.field.origin for use in binding.uses if use.place not in copying)
        return not any(map(schemas.old_type, computed)) and not any(
            diff.outputs or diff.moved_to for diff in schemas.diffs.values()
        )

    @cached_property
    def _acting_differently(self) -> set[str]:
        sql = "\n".join(rendered.binding.text for rendered in self._trace.variants)
        return {name.lower() for _, name in acting_differently(sql, self._trace.schemas)}

    def _queried_as_another_type(self) -> Hold | None:
        """A cast in the rendered SQL does not reach a query that runs while rendering."""
        trace = self._trace
        restored = {name.lower() for diff in trace.schemas.diffs.values() for name in diff.restored}
        names = self._acting_differently | restored
        for found in trace.occurrences if names else ():
            retyped = found.word.lower() in names
            if retyped and any(trace.probe(rendered, found).needed for rendered in trace.variants):
                detail = f"A query that runs while it renders reads {found.word}."
                return Hold(Reason.NO_SAFE_EDIT, detail, self._template.resource.node.path)
        return None

    @cached_property
    def _losses(self) -> list[Conversion]:
        """What the retypes of the columns that it uses do to their values."""
        bindings = [rendered.binding for rendered in self._trace.variants]
        used = {origin for binding in bindings for origin in binding.origins}
        if not self._readable:
            diffs = self._trace.schemas.diffs
            used |= {(key, name) for key, diff in diffs.items() for name in diff.retyped}
        return self._changed.losses_in(filter(self._is_retyped, used))

    def _is_retyped(self, column: tuple[Relation, str]) -> bool:
        diff = self._trace.schemas.diffs.get(column[0])
        return diff is not None and column[1] in diff.retyped

    @property
    def _drops(self) -> bool:
        return any(diff.lost for diff in self._trace.schemas.diffs.values())

    def _dropped_column(self) -> Hold | None:
        for rendered in self._trace.variants:
            outputs = rendered.binding.outputs
            if hold := refusal_for(rendered.binding, self._trace.schemas):
                return Hold(hold.reason, hold.detail, *self._first_use())
            if use := blocking_use(rendered.binding):
                place = self._trace.where(rendered, use.token[0]) if use.token else ()
                detail = f"Its result depends on {use.field.name}, which goes."
                return Hold(Reason.USED_IN_LOGIC, detail, *place)
            if rendered.variant.statement is not None and any(output.gone for output in outputs):
                return Hold(Reason.USED_IN_LOGIC, "Its Jinja fetches rows that lose a column.")
            if outputs and all(output.gone for output in outputs) and not rendered.binding.open:
                return Hold(Reason.USED_IN_LOGIC, "No column of it would be left.")
        return None

    def _written_ahead(self) -> Hold | None:
        """Code that names the new column is broken today, and must not be kept as it is today."""
        schemas = self._trace.schemas
        for rendered in self._trace.variants:
            for name in sorted(schemas.new_names):
                if schemas.fold(name) in rendered.binding.unbound:
                    reason = (
                        Reason.NO_SAFE_EDIT if self._uses_old_name() else Reason.ALREADY_MIGRATED
                    )
                    return Hold(reason, f"It already names {name}, but also the old column.")
        return None

    def _uses_old_name(self) -> bool:
        diffs = self._trace.schemas.diffs
        fields = [
            use.field
            for rendered in self._trace.variants
            for use in rendered.binding.uses
            if use.token
        ]
        origins = filter(None, (field.origin for field in fields))
        return any(key in diffs and name in diffs[key].outputs for key, name in origins)

    def _unread_statement(self) -> Hold | None:
        for problem in self._trace.unread_statements:
            detail = f"A statement that it runs while rendering could not be parsed: {problem}"
            return Hold(Reason.UNREADABLE_SQL, detail, self._template.resource.node.path)
        return None

    def _unrendered_table(self) -> Hold | None:
        found = self._trace.unrendered(tables=True)
        return self._unrendered(found) if found else None

    def _unrendered(self, found: Occurrence) -> Hold:
        detail = f"{found.word} appears in a Jinja branch that could not be rendered."
        resource = self._template.resource
        if found.piece[0] == "macro":
            path = resource.project.parsed.macros[str(found.piece[1])].path
        else:
            path = resource.node.path
        file, piece = self._template.read(path) or "", self._template.pieces[found.piece]
        line = line_of(file, file.find(piece) + found.span[0]) if piece in file else None
        return Hold(Reason.UNRENDERED_BRANCH, detail, path, line)

    def _note(self, reason: Reason, detail: str) -> None:
        if self._obstacle is None or (
            self._obstacle.reason is Reason.BUILD_FAILS and reason is not Reason.BUILD_FAILS
        ):
            self._obstacle = Hold(reason, detail, *self._first_use())

    def _no_edit(self) -> Hold:
        if problems := [s.binding.problem for s in self._trace.variants if s.binding.problem]:
            return Hold(Reason.UNREADABLE_SQL, f"Its SQL could not be parsed: {problems[0]}")
        detail = "No edit makes it read the changed table as it does today."
        if tables := [
            str(each.variant.table[1]) for each in self._trace.variants if each.variant.table
        ]:
            detail = f"Under another target it reads {tables[0]}, and no edit suits both tables."
            return Hold(Reason.OTHER_TARGET, detail, *self._first_use())
        return Hold(Reason.NO_SAFE_EDIT, detail, *self._first_use())

    def _first_use(self) -> tuple[str, int | None]:
        old = {name.lower() for name in self._trace.schemas.old_names}
        for rendered in self._trace.variants:
            for use in rendered.binding.uses:
                origin = use.field.origin
                if (
                    use.token
                    and origin
                    and origin[0] in self._trace.schemas.diffs
                    and origin[1].lower() in old
                ):
                    return self._trace.where(rendered, use.token[0])
        return self._template.resource.node.path, None
