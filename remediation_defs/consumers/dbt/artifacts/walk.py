"""Following the changed columns downstream, and giving each node that they may reach a verdict."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from remediation_defs.consumers.dbt.artifacts.compiled_node import CompiledNode as Source
from remediation_defs.consumers.dbt.artifacts.suggestions import suggest
from remediation_defs.consumers.dbt.artifacts.tracing import Usage, trace
from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.model.change import Change, SchemaChange, Strategy
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import MEANINGS, Reason
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.schemas import Schemas
from resources.dbt.project import Project

_CLEARED = (Reason.NOT_USED, Reason.INPUTS_UNCHANGED)
_BY_STRING = re.compile(r"\bidentifier\s*\(", re.IGNORECASE)


@dataclass(frozen=True)
class Sighting:
    reason: Reason
    detail: str
    line: int | None = None

    @property
    def held(self) -> bool:
        return self.reason not in _CLEARED


class Walk:
    def __init__(
        self,
        graph: Graph,
        tables: Mapping[Relation, tuple[Column, ...]],
        roots: Mapping[Relation, TableDiff],
        changes: Mapping[Relation, Sequence[Change]],
        request: SchemaChange,
    ) -> None:
        self._graph, self._roots, self._request = graph, roots, request
        self._tables = {**tables, **{key: diff.columns for key, diff in roots.items()}}
        self._carried = {
            key: {roots[key].column(c.column) or c.column: c for c in own if c.column}
            for key, own in changes.items()
        }
        self._unrun = f"There is no sandbox for the {graph.dialect} adapter, so nothing was run."
        self.diffs = dict(roots)  # once the suggested edits are made
        self.held: dict[Relation, str] = {}  # the name of the held node that builds each

    def schemas(self, project: Project) -> Schemas:
        target = project.target
        return Schemas(
            self._graph.dialect, target.database, (target.schema,), self._tables, self.diffs
        )

    def run(self) -> dict[str, Sighting]:
        """By member key, upstreams first."""
        graph, found = self._graph, dict[str, Sighting]()
        downstream = graph.downstream(self._roots)
        for resource in (resource for level in graph.levels(graph.resources) for resource in level):
            source = Source(resource)
            # The compiled SQL also shows the tables whose names Jinja puts together.
            named = frozenset(key for key in graph.mentions(source.sql) if key != resource.relation)
            reads = graph.reads[resource.key] | named
            reached = resource.key in downstream or reads & {*self._roots, *self.held}
            if reached and (sighting := self._visit(resource, source, reads)):
                found[resource.key] = sighting
                if sighting.held and resource.relation and resource.relation not in self._roots:
                    self.held[resource.relation] = resource.node.name
        return found

    def _visit(
        self, resource: DbtResource, source: Source, reads: frozenset[Relation]
    ) -> Sighting | None:
        if resource.relation in self._roots and resource.relation:
            return self._root(resource, source, self._roots[resource.relation])
        changed = sorted(reads & self._carried.keys())
        names = sorted({name for key in changed for name in self._carried[key]})
        if changed and (sighting := self._reader(resource, source, changed, names)):
            return sighting
        if resource.generic or resource.kind == "unit_test":
            return None
        if parents := sorted(self.held[key] for key in reads & self.held.keys()):
            detail = f"No changed column is seen in it, but it reads {parents[0]}, which is held."
            return Sighting(Reason.UPSTREAM_HELD, detail)
        if changed and resource.kind == "exposure":
            return Sighting(Reason.OUTSIDE_READER, f"It reads {changed[0].name}, which changes.")
        reason = Reason.NOT_USED if changed else Reason.INPUTS_UNCHANGED
        return Sighting(reason, MEANINGS[reason])

    def _root(self, resource: DbtResource, source: Source, diff: TableDiff) -> Sighting | None:
        names = [*diff.outputs, *diff.retyped]
        lines = source.mentions(word_pattern(names or [resource.node.name]))
        documented = any(word_pattern(names).fullmatch(name) for name in resource.node.columns)
        details = resource.node.details
        row_filter = (details.get("freshness") or {}).get("filter")
        freshness = (details.get("loaded_at_field"), details.get("loaded_at_query"), row_filter)
        if resource.built:
            detail = "It produces the changed table: make the change in it."
        elif diff.moved_to:
            detail = f"Suggested edit (unverified): set its `identifier` to {diff.moved_to}."
        elif any(word_pattern(names).search(str(text)) for text in freshness if text):
            detail = f"Its freshness check names {', '.join(names)}: update its YAML."
        elif documented:
            detail = f"Its YAML describes {', '.join(names)}: update that entry."
        else:
            return None
        return Sighting(Reason.NO_SANDBOX, f"{detail} {self._unrun}", min(lines, default=None))

    def _reader(
        self,
        resource: DbtResource,
        source: Source,
        changed: Sequence[Relation],
        names: Sequence[str],
    ) -> Sighting | None:
        """None if nothing in it depends on what changes."""
        words = word_pattern(names)
        if resource.node.language != "sql":
            detail = "It is a Python model that reads a changed table."
            return self._opaque(resource, source, changed, Reason.PYTHON_MODEL, detail)
        if not source.sql:
            text = json.dumps([resource.node.code, resource.node.details], default=str)
            if not (words.search(text) or resource.built):
                return None
            detail = f"It has no compiled SQL, and may use {', '.join(names)}. {self._unrun}"
            return self._opaque(resource, source, changed, Reason.NO_SANDBOX, detail)
        usage = trace(source.sql, self.schemas(resource.project.parsed), self._carried)
        if usage.binding.form is None:
            if resource.generic and not words.search(source.sql):
                return None
            detail = f"Its compiled SQL could not be read: {usage.binding.problem}"
            return self._opaque(resource, source, changed, Reason.UNREADABLE_SQL, detail)
        if usage:
            if usage.binding.open:  # as when whole rows are gathered and spread again
                self._pass_on_by_name(resource, changed)
            return self._user(resource, source, usage, names)
        if resource.generic:
            return None
        unread = set(changed) - {read.key for read in usage.binding.reads}
        unread &= self._graph.reads[resource.key]
        by_string = _BY_STRING.search(source.sql) and words.search(source.sql)
        if (lines := source.uncompiled(words)) is None and not (unread or by_string):
            return None
        subject = ", ".join(names if lines is not None or by_string else map(str, sorted(unread)))
        detail = (
            f"It names {subject} where its compiled SQL does not show the use, such as a hook, a "
            f"setting or another Jinja branch. {self._unrun}"
        )
        opaque = self._opaque(resource, source, changed, Reason.NO_SANDBOX, detail)
        return replace(opaque, line=lines[0]) if lines else opaque

    def _user(
        self, resource: DbtResource, source: Source, usage: Usage, names: Sequence[str]
    ) -> Sighting:
        words, new_names = word_pattern(names), self.schemas(resource.project.parsed).new_names
        subject = ", ".join(dict.fromkeys(self._used(usage, names))) or "the changed table"
        if usage.offsets:
            how, offsets = f"It uses {subject}", [*usage.offsets]
        elif usage.outputs:
            how, offsets = f"A star passes {subject} on", source.stars()
        else:
            how = f"Its meaning depends on {subject}"
            offsets = source.offsets_of([*names, *new_names]) or source.offsets_of(["natural"])
        lines = source.lines(offsets or source.stars(), words)
        sentences = [f"{how}{_at(lines)}."]
        if not source.in_yaml and (others := set(source.uncompiled(words) or ()) - set(lines)):
            sentences.append(f"Code that was not compiled names it too{_at(sorted(others))}.")
        self._pass_on(resource, usage)
        sentences += [*self._advice(resource, source), self._unrun]
        return Sighting(Reason.NO_SANDBOX, " ".join(sentences), min(lines, default=None))

    def _used(self, usage: Usage, names: Sequence[str]) -> list[str]:
        fields = [*(use.field for use in usage.binding.uses), *usage.binding.outputs]
        origins = {field.origin[1] for field in fields if field.origin}
        return [name for name in names if name in origins] or [*names]

    def _advice(self, resource: DbtResource, source: Source) -> Iterator[str]:
        if source.in_yaml:
            yield "Update its YAML if the column changes in what it reads."
            return
        flows = self._request.strategy is Strategy.PROPAGATE and not resource.stateful
        found = suggest(source.sql, self.schemas(resource.project.parsed), propagate=flows)
        if found is None:
            yield "No edit can be suggested."
            return
        if found.rewrites:
            yield f"Suggested edit (unverified): {'; '.join(source.shown(found.rewrites))}."
        else:
            yield "Its SQL should need no edit once what it reads is edited (unverified)."
        if found.outputs and resource.relation and resource.node.relation:
            self.diffs[resource.relation] = TableDiff(
                resource.node.relation,
                self._tables[resource.relation],
                renamed={old: new for old, new in found.outputs.items() if new},
                dropped=frozenset(old for old, new in found.outputs.items() if not new),
            )

    def _pass_on(self, resource: DbtResource, usage: Usage) -> None:
        """Its readers are bound to the columns that its code gives, which the catalog may lack."""
        if not (resource.relation and usage.outputs):
            return
        listed = {column.name.lower(): column for column in self._tables.get(resource.relation, ())}
        unlisted = usage.binding.open or resource.kind == "snapshot"
        columns = dict(listed) if unlisted else {}
        for output in usage.binding.outputs:
            known = listed.get(output.name.lower())
            columns[output.name.lower()] = Column(output.name, known.type if known else "unknown")
        self._tables[resource.relation] = tuple(columns.values())
        self._carried[resource.relation] = {
            column.name: change
            for name, change in {
                **self._carried.get(resource.relation, {}),
                **usage.outputs,
            }.items()
            if (column := columns.get(name.lower()))
        }

    def _opaque(
        self,
        resource: DbtResource,
        source: Source,
        changed: Sequence[Relation],
        reason: Reason,
        detail: str,
    ) -> Sighting:
        self._pass_on_by_name(resource, changed)
        words = word_pattern(name for key in changed for name in self._carried[key])
        return Sighting(reason, detail, min(source.mentions(words), default=None))

    def _pass_on_by_name(self, resource: DbtResource, changed: Sequence[Relation]) -> None:
        """Where code cannot be followed, an output with the column's name is taken to be it."""
        arriving = {name.lower(): c for key in changed for name, c in self._carried[key].items()}
        columns = self._tables.get(resource.relation, ()) if resource.relation else ()
        carried = {c.name: arriving[c.name.lower()] for c in columns if c.name.lower() in arriving}
        if carried and resource.relation:
            self._carried[resource.relation] = carried


def _at(lines: Sequence[int]) -> str:
    return f" on line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}" if lines else ""
