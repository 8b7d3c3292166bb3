"""Two clones: the tables as they are today, and as they will be. Both grow as models are needed.

Today's clone is built from the committed code, never taken from the warehouse's possibly stale
models. Every model in it is a table, so the other clone is just a copy with columns renamed, and
each consumer is judged on exactly the same input rows.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

from remediation_defs.consumers.dbt.graph import DbtProject, DbtResource, Graph
from remediation_defs.consumers.dbt.mentions import search_path_of
from remediation_defs.consumers.dbt.other_targets import REBUILT
from remediation_defs.consumers.dbt.reference import Reference
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.draft import Upstream
from remediation_defs.sql.schemas import Schemas
from resources.dbt.project import Outcome
from resources.engines.clone import Clone
from resources.engines.ddl import apply_diff
from resources.engines.interface import Tables

_NOT_STORED = ("view", "ephemeral", "external", "materialized_view")


class Clones:
    def __init__(
        self,
        graph: Graph,
        reference: Reference,
        before: Clone,
        warehouse: Tables,
        remade: Collection[Relation],
        overloaded: frozenset[str] = frozenset(),
    ) -> None:
        """`remade` are views that a hook creates: a copy, being a table, would be in its way."""
        self._graph, self._remade, self.reference = graph, remade, reference
        self.before, self._overloaded = before, overloaded
        self.warehouse = {graph.key(relation): columns for relation, columns in warehouse.items()}
        self._spelled = {graph.key(relation): relation for relation in warehouse}
        self._ready: set[Relation] = set()
        self._tables: Tables | None = None
        self._after: Clone | None = None
        self._applied: dict[Relation, tuple[TableDiff, str]] = {}
        self.failures: dict[Relation, str] = {}
        self.stored: dict[Relation, Relation] = {}  # where the warehouse's own history was put
        self.notes: list[str] = []

    @property
    def tables(self) -> Tables:
        """Today's columns by key: the clone's, or else the warehouse's."""
        if self._tables is None:
            built = {self._graph.key(r): columns for r, columns in self.before.tables().items()}
            self._tables = self.warehouse | built
        return self._tables

    def with_code_of(self, other: "Clones", rebuilt: Relation) -> "Clones":
        """A copy of these tables, in which the other's code builds one again, and what is new."""
        clone, tables = (
            self.before.fork("other_code"),
            {s: self.warehouse[k] for k, s in self._spelled.items()},
        )
        copy = Clones(other._graph, other.reference, clone, tables, other._remade, self._overloaded)
        copy._ready = self._ready - {rebuilt}
        return copy

    def has(self, relation: Relation) -> bool:
        return relation in self._ready and relation in self.tables

    def schemas(self, project: DbtProject, diffs: Mapping[Relation, TableDiff]) -> Schemas:
        database, path = project.parsed.target.database, search_path_of(project.parsed)
        return Schemas(
            self._graph.dialect, database, path, self.tables, diffs, overloaded=self._overloaded
        )

    def after(self, upstream: Upstream) -> Clone:
        """Only the differences that it lacks are applied, unless one has to be taken back."""
        wanted = {key: (d, upstream.queries.get(key, "")) for key, d in upstream.diffs.items()}
        if self._after is None or any(wanted.get(k) != v for k, v in self._applied.items()):
            self._after, self._applied = self.before.fork("after"), {}
        for key, (diff, query) in wanted.items():
            if key not in self._applied:
                change_table(self._after, diff, query)
                self._applied[key] = (diff, query)
        return self._after

    def to_patch(self, upstream: Upstream, rebuilt: Collection[Relation]) -> Clone:
        """The changed clone, to build the patched code in. `rebuilt` tables may come empty.

        A large one is given up for that, and is made again if it is asked for.
        """
        after = self.after(upstream)
        if (clone := after.hand_over("patched", rebuilt)) is None:
            return after.fork("patched")
        self._after = None
        return clone

    def load(self, relations: Iterable[Relation], history: Collection[Relation] = ()) -> None:
        """Copies all that these are built from, and stored history, in one visit."""
        graph, needed = self._graph, self.reference.upstream(relations) - self._ready
        keys = {key for key in needed if not self.reference.builder(key)}
        files = {
            owner.node.relation: owner.node.external
            for key in keys
            for owner in graph.owners.get(key, ())
            if owner.node.external and owner.node.relation
        }
        kept = [key for key in history if key in self._spelled]
        tables = [self._spelled[key] for key in sorted({*keys, *kept}) if key in self._spelled]
        if tables or files:
            self.before.load([*tables, *files], files)
            self.changed()
        self._ready |= keys
        for key in keys.intersection(self._remade, self._spelled):
            self.before.drop(self._spelled[key])
        for key in kept:
            self.stored[key] = self.before.set_aside(self._spelled[key], "stored")
            self.before.drop(self._spelled[key])

    def build(self, relations: Iterable[Relation]) -> None:
        """Makes these exist today. What fails is in `failures`, and its descendants stay unbuilt.

        A model that the change does not reach may come from the warehouse, if it will not build.
        """
        relations = set(relations)
        self._build(relations)
        while any(
            self._borrow(key)
            for key in sorted(self.failures)
            if (builder := self._graph.builder(key))
            and builder.key not in self.reference.downstream
        ):
            self._build(relations)

    def build_as_tables(
        self, resources: Collection[DbtResource], clone: Clone
    ) -> dict[str, Outcome]:
        """Builds the code that each node is judged against, from empty."""
        for resource in resources:
            if resource.node.materialized not in REBUILT and resource.node.relation:
                clone.drop(resource.node.relation)
        tables = {
            each.key: {"materialized": "table"}
            for each in resources
            if each.node.materialized in _NOT_STORED and not _is_a_text_file(each)
        }
        outcomes = self.reference.build(clone, resources, config=tables)
        for resource in filter(_is_a_text_file, resources):
            if outcomes[resource.key].ok and (relation := resource.node.relation):
                clone.replace_table(relation, f"select * from {clone.locate(relation)}")
        return outcomes

    def build_from_today(self, resource: DbtResource) -> None:
        """An edited node's first version is given up, with all that was built on it."""
        self.reference.replace(resource)
        if resource.built and resource.relation:
            readers = (
                self._graph.resources[k] for k in self._graph.downstream([resource.relation])
            )
            for relation in (each.relation for each in readers if each.built and each.relation):
                self._ready.discard(relation)
                self.failures.pop(relation, None)

    def build_ahead(self, resource: DbtResource, upstream: Upstream) -> bool:
        """Builds a model that already expects the change, then puts the changed tables back."""
        clone, reads = self.before, self._graph.reads[resource.key]
        diffs = {key: diff for key, diff in upstream.diffs.items() if key in reads}
        copies = [clone.set_aside(diff.relation, "today") for diff in diffs.values()]
        for key, diff in diffs.items():
            change_table(clone, diff, upstream.queries.get(key, ""))
        built = self.build_as_tables([resource], clone)[resource.key].ok
        for diff, copy in zip(diffs.values(), copies, strict=True):
            clone.drop(diff.relation_after)
            clone.replace_table(diff.relation, f"select * from {clone.locate(copy)}")
        if built and resource.relation:
            self.failures.pop(resource.relation, None)
            self._ready.add(resource.relation)
        self.changed()
        return built

    def test(self, tests: Sequence[DbtResource], upstream: Upstream) -> dict[str, Outcome]:
        """How these tests fare without the change, by key."""
        if not tests:
            return {}
        renamed = {
            old: new for diff in upstream.diffs.values() for old, new in diff.renamed.items()
        }
        return self.reference.test(self.before.fork("tested"), tests, renamed)

    def forget(self, key: Relation) -> None:
        """Takes one of the warehouse's tables out of today's clone."""
        self.before.drop(self._spelled.pop(key))
        del self.warehouse[key]
        self.changed()

    def changed(self) -> None:
        """Forgets what was derived from today's clone, because that was written to."""
        self._tables = self._after = None

    def blocked(self, relation: Relation) -> str:
        """Why a relation could not be built today: its own failure, or an ancestor's."""
        if relation in self.failures:
            return self.failures[relation]
        failed = sorted(self.reference.upstream([relation]) & self.failures.keys())
        if failed and relation not in self._ready:
            return f"{failed[0]} fails: {self.failures[failed[0]]}"
        return ""

    def _build(self, relations: Collection[Relation]) -> None:
        self.load(relations)
        while resources := self._unbuilt(relations):
            outcomes = self.build_as_tables(resources, self.before)
            self.changed()
            progressed = [self._record(each, outcomes[each.key]) for each in resources]
            if not any(progressed):
                self.failures |= {r.relation: "dbt did not run it" for r in resources if r.relation}

    def _borrow(self, relation: Relation) -> bool:
        if relation not in self._spelled:
            return False
        self.before.load([self._spelled[relation]])
        self.notes.append(
            f"{relation} does not build in the sandbox, so the warehouse's copy was used: "
            f"{self.failures.pop(relation)}"
        )
        self._ready.add(relation)
        self.changed()
        return True

    def _unbuilt(self, relations: Collection[Relation]) -> list[DbtResource]:
        keys = sorted(self.reference.upstream(relations) - self._ready - self.failures.keys())
        found = (self.reference.builder(k) for k in keys if not (self.failures and self.blocked(k)))
        return [resource for resource in found if resource]

    def _record(self, resource: DbtResource, outcome: Outcome) -> bool:
        if resource.relation and outcome.ok:
            self._ready.add(resource.relation)
        elif resource.relation and outcome.status not in ("skipped", "not run"):
            self.failures[resource.relation] = brief(outcome.message or outcome.status)
        else:
            return False
        return True


def change_table(clone: Clone, diff: TableDiff, query: str) -> None:
    """`query` gives the table's new rows, if its values change."""
    if query:
        clone.replace_table(diff.relation, query)
    else:
        apply_diff(clone, diff)


def _is_a_text_file(resource: DbtResource) -> bool:
    """Such a model has the types that are guessed from its file, and not those of its query."""
    config = resource.node.config
    kind = str(config.get("format") or config.get("location") or "").lower()
    return resource.node.materialized == "external" and kind.endswith(("csv", "json"))
