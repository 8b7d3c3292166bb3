"""Judging a node that someone has edited since the first plan, against its first version."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from remediation_defs.consumers.dbt.changed_tables import ChangedTables
from remediation_defs.consumers.dbt.clones import Clones
from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.consumers.dbt.reference import Reference
from remediation_defs.consumers.dbt.runner import Runner, brief
from remediation_defs.consumers.dbt.template import Template, Variant
from remediation_defs.consumers.dbt.trace import Trace, Unrenderable
from remediation_defs.model.consumer import Proof
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.draft import Repair, Upstream
from remediation_defs.repair.reasons import Reason
from remediation_defs.repair.rows import compare_rows, described, paired
from remediation_defs.repair.search import depends_on_retyped
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import Binding
from resources.engines.clone import Clone
from resources.engines.interface import Capture, SqlError, TimeLimit


@dataclass(frozen=True)
class Judgement:
    repair: Repair | None = None  # None if it is still written for today's tables
    difference: str = ""  # from its first version


@dataclass(frozen=True)
class _Version:
    """One version of a node's code, run in one clone."""

    clone: Clone
    rows: Capture | None = None
    error: str = ""
    bindings: Sequence[Binding] = ()  # for each Jinja branch, the one that runs first; SQL only
    incremental: Binding | None = None  # the one of them for which `is_incremental()` holds


@dataclass(frozen=True)
class _Comparison:
    difference: str = ""
    diff: TableDiff | None = None  # how the columns change, where they may
    equivalent: bool = False


class HandFix:
    """One edited node. It may have been fixed for the change, or edited for some other reason."""

    def __init__(
        self,
        resource: DbtResource,
        graph: Graph,
        runner: Runner,
        reference: Reference,
        clones: Clones,
        changed: ChangedTables,
        upstream: Upstream,
    ) -> None:
        self._resource, self._first = resource, reference.edited[resource.key]
        self._graph, self._runner, self._reference = graph, runner, reference
        self._clones, self._changed, self._upstream = clones, changed, upstream
        self._own = changed.roots.get(resource.relation) if resource.relation else None
        reads = reference.reads_in_any_version(resource)
        self._inputs = {key: diff for key, diff in upstream.diffs.items() if key in reads}
        self._retyped = any(diff.retyped for diff in self._inputs.values())
        self._schemas = clones.schemas(resource.project, self._inputs)

    def judge(self) -> Judgement:
        resource, clones = self._resource, self._clones
        own_table = [resource.relation] if resource.built and resource.relation else []
        clones.build([*self._reference.reads_in_any_version(resource), *own_table])
        first = self._run(self._first, self._reference.first_runner, clones.before)
        if first.rows is None or any(map(clones.blocked, own_table)):
            # Its first version did not run either, so there is nothing to compare with.
            clones.build_from_today(resource)
            return Judgement()
        today = self._run(resource, self._runner, clones.before)
        unchanged = self._compare(first, today, after=False) if today.rows else None
        as_before = unchanged is not None and not unchanged.difference
        if unchanged and as_before and (unchanged.equivalent or self._own or not self._inputs):
            return self._still_to_repair(first, today)
        if self._own:
            # Its build is compared with the changed table, as that of our own edit would be.
            repair = Repair(Reason.ALREADY_MIGRATED, diff=self._own, examined=True, compared=True)
            return Judgement(repair)
        after = self._run(resource, self._runner, clones.after(self._upstream), after=True)
        migrated = self._compare(first, after, after=True) if after.rows and self._inputs else None
        # Rows can agree on both sides, as those of a passing test do. Then its bindings decide.
        if migrated and not migrated.difference and (migrated.equivalent or not as_before):
            return Judgement(self._migrated(migrated, after))
        if as_before:
            return self._still_to_repair(first, today)
        if migrated and (self._retyped or not unchanged):
            return self._wrong_fix(migrated.difference)
        if unchanged:
            clones.build_from_today(resource)
            return Judgement(difference=unchanged.difference)
        detail = f"As it has been edited, it fails after the change: {after.error}"
        return Judgement(Repair.held(Reason.BUILD_FAILS, detail, resource.node.path))

    def _still_to_repair(self, first: _Version, today: _Version) -> Judgement:
        if today.rows and first.rows and today.rows.columns != first.rows.columns:
            self._clones.build_from_today(self._resource)  # Its readers may use the new columns.
        return Judgement()

    def _migrated(self, comparison: _Comparison, after: _Version) -> Repair:
        relation, diff = self._resource.relation, comparison.diff
        is_table = diff and relation and self._resource.built
        diff = (
            replace(diff, columns=self._clones.tables[relation])
            if diff and relation and is_table
            else None
        )
        return Repair(
            Reason.ALREADY_MIGRATED,
            diff=diff,
            query=after.bindings[0].text if diff and diff.retyped else "",
            examined=True,
            compared=True,
            proofs=(Proof.EQUIVALENT,) if comparison.equivalent else (),
        )

    def _wrong_fix(self, difference: str) -> Judgement:
        """Its readers are then judged on what it gives now, in case the difference is accepted."""
        resource = self._resource
        self._clones.build_from_today(resource)
        if resource.built and not self._clones.build_ahead(resource, self._upstream):
            return Judgement(Repair.held(Reason.BUILD_FAILS, difference, resource.node.path))
        return Judgement(Repair(Reason.ALREADY_MIGRATED, proofs=(Proof.BUILDS,)), difference)

    def _run(
        self, resource: DbtResource, runner: Runner, clone: Clone, *, after: bool = False
    ) -> _Version:
        if resource.kind == "seed" or resource.node.language == "python":
            return self._built(resource, clone)
        moved = self._changed.new_identifiers(self._graph, resource.project) if after else None
        render = partial(runner.render, clone, resource.project, identifiers=moved)
        try:
            trace = Trace(
                Template(resource, runner.reader(resource.project)), self._schemas, render
            )
        except Unrenderable as error:
            return _Version(clone, error=brief(str(error)))
        bindings = [bind(each.binding.text, self._schemas, after=after) for each in trace.variants]
        by_variant = dict(zip((each.variant for each in trace.variants), bindings, strict=True))
        incremental = by_variant.get(Variant(incremental=True))
        return replace(
            _captured(clone, bindings[0].text), bindings=bindings, incremental=incremental
        )

    def _built(self, resource: DbtResource, clone: Clone) -> _Version:
        """Seeds and Python models have no query, so dbt has to build them."""
        assert resource.node.relation
        if resource is not self._first:
            clone = clone.fork("edited")
            self._runner.restore()
            outcome = self._runner.build(clone, self._graph, [resource])[resource.key]
            if not outcome.ok:
                return _Version(clone, error=brief(outcome.message))
        return _captured(clone, f"select * from {clone.locate(resource.node.relation)}")

    def _compare(self, first: _Version, now: _Version, *, after: bool) -> _Comparison:
        assert first.rows and now.rows
        diff = self._column_diff(first, now.rows, after=after)
        if isinstance(diff, str):
            return _Comparison(diff)
        alike = bool(first.bindings) and self._binds_alike(
            first.bindings[0], now.bindings[0], after
        )
        difference = self._row_difference(first, now, diff, after=after, binds_alike=alike)
        difference = difference or self._branch_difference(first, now, after=after)
        equivalent = (
            alike
            and [each.form for each in first.bindings] == [each.form for each in now.bindings]
            and not any(depends_on_retyped(each, self._schemas) for each in first.bindings)
        )
        return _Comparison(difference, diff, equivalent)

    def _binds_alike(self, first: Binding, now: Binding, after: bool) -> bool:
        """Whether the two compute the same thing, with any retyped column cast back."""
        uncast = after and depends_on_retyped(now, self._schemas, unless_cast=True)
        return first.form is not None and first.form == now.form and not uncast

    def _column_diff(self, first: _Version, now: Capture, *, after: bool) -> TableDiff | str:
        """A column may take its input's new name or type, and a dropped one may go."""
        assert first.rows
        fold, relation = self._schemas.fold, self._resource.node.relation or Relation("", "", "")
        diff, types = (
            TableDiff(relation, first.rows.columns),
            {fold(c.name): c.type for c in now.columns},
        )
        if after and not self._resource.stateful:
            missing = [c.name for c in first.rows.columns if fold(c.name) not in types]
            new_names = {
                fold(old): new for d in self._inputs.values() for old, new in d.renamed.items()
            }
            diff = replace(
                diff,
                renamed={
                    name: new_names[fold(name)] for name in missing if fold(name) in new_names
                },
                dropped=self._dropped_outputs(first).intersection(missing),
            )
        wanted, names = [c.name for c in diff.columns_after], [c.name for c in now.columns]
        # Columns that were added for some other reason are no concern of this change.
        compared = names if after else [name for name in names if diff.column(name)]
        if self._resource.kind == "test":
            return diff if len(wanted) == len(compared) else _other_columns(names, wanted)
        if list(map(fold, wanted)) != list(map(fold, compared)):
            return _other_columns(names, wanted)
        kept = [each for each in diff.column_diffs if not each.dropped]
        retyped = {
            c.old_name: types[fold(c.new_name)]
            for c in kept
            if types[fold(c.new_name)] != c.old_type
        }
        return replace(diff, retyped=retyped)

    def _dropped_outputs(self, first: _Version) -> frozenset[str]:
        if first.bindings:
            return frozenset(output.name for output in first.bindings[0].outputs if output.gone)
        return frozenset(name for diff in self._inputs.values() for name in diff.dropped)

    def _row_difference(
        self, first: _Version, now: _Version, diff: TableDiff, *, after: bool, binds_alike: bool
    ) -> str:
        assert first.rows and now.rows
        pairs = paired(first.rows, diff.dropped)
        if len(pairs) < len(now.rows.columns):
            kept = [n for n, column in enumerate(now.rows.columns) if diff.column(column.name)]
            pairs = list(enumerate(kept))
        rows = compare_rows(
            self._clones.before,
            first.rows,
            now.rows,
            pairs,
            lambda _: (
                _captured(first.clone, first.bindings[0].text).rows if first.bindings else None
            ),
            self._changed.request.tolerance if after and self._retyped else 0.0,
        )
        if rows.difference:
            return described(rows.difference, first.rows.rows)
        may_retype = after and self._retyped and now.bindings and not self._resource.stateful
        if diff.retyped and not may_retype:
            changes = (c for c in diff.column_diffs if c.old_name in diff.retyped)
            return " ".join(f"{c.new_name} is {c.new_type}, not {c.old_type}." for c in changes)
        is_test = self._resource.kind == "test"  # for which no rows is the right result
        if rows.doubt and self._inputs and not (binds_alike or is_test):
            return f"Only its rows could show that the edit keeps its meaning. {rows.doubt}"
        return ""

    def _branch_difference(self, first: _Version, now: _Version, *, after: bool) -> str:
        """The branches that this target does not take have to give what they gave, too."""
        if len(first.bindings) != len(now.bindings):
            return "Its Jinja branches are not those that it had, so they cannot be compared."
        for was, branch in list(zip(first.bindings, now.bindings, strict=True))[1:]:
            # The incremental branch is compared later, by running it on stored rows.
            if self._binds_alike(was, branch, after) or branch is now.incremental:
                continue
            old = replace(_captured(first.clone, was.text), bindings=[was])
            new = replace(_captured(now.clone, branch.text), bindings=[branch])
            if old.rows is None or new.rows is None:
                return (
                    f"A branch that is not taken here cannot be compared: {new.error or old.error}"
                )
            if found := self._compare(old, new, after=after).difference:
                return f"In a branch that is not taken here: {found}"
        return ""


def _captured(clone: Clone, query: str) -> _Version:
    try:
        return _Version(clone, clone.capture(query))
    except TimeLimit:
        raise
    except SqlError as error:
        return _Version(clone, error=brief(error.message))


def _other_columns(names: Sequence[str], wanted: Sequence[str]) -> str:
    return f"It has the columns {', '.join(names)}, not {', '.join(wanted)}."
