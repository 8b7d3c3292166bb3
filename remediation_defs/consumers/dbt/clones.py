"""The sandbox as things are today, and as they will be. Both grow as more models are needed.

Today's world is built from the committed code, never taken from the warehouse's possibly stale
models. Every model in it is a table, so the other world is just a copy with columns renamed:
each consumer is judged on exactly the same input rows.
"""

from collections.abc import Collection, Iterable, Mapping

from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.consumers.dbt.runner import Runner, brief
from remediation_defs.model.relation import Relation, quote
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.model.values import digest_of
from remediation_defs.repair.context import AFTER, BEFORE
from resources.dbt.project import Outcome
from resources.engines.ddl import apply_diff
from resources.engines.ddl.reshape import drop_relation
from resources.engines.interface import Sandbox, Tables

_NOT_STORED = ("view", "ephemeral", "external", "materialized_view")
_ASIDE = "remediation_aside"


class Clones:
    def __init__(
        self,
        graph: Graph,
        runner: Runner,
        sandbox: Sandbox,
        warehouse: Tables,
        remade: Collection[Relation],
    ) -> None:
        """`remade` are views that a hook creates. A copy, being a table, would be in its way."""
        self._graph, self._runner, self.sandbox, self._remade = graph, runner, sandbox, remade
        self.warehouse = {graph.key(relation): columns for relation, columns in warehouse.items()}
        self._spelled = {graph.key(relation): relation for relation in warehouse}
        self._ready: set[Relation] = set()
        self._tables: Tables | None = None
        self._applied: dict[Relation, tuple[TableDiff, str]] | None = None
        self.failures: dict[Relation, str] = {}
        self.stored: dict[Relation, Relation] = {}  # where the warehouse's own history was put
        self.notes: list[str] = []

    @property
    def tables(self) -> Tables:
        """Today's columns by key: the sandbox's, or else the warehouse's."""
        if self._tables is None:
            built = {self._graph.key(r): columns for r, columns in self.before().tables().items()}
            self._tables = self.warehouse | built
        return self._tables

    def has(self, relation: Relation) -> bool:
        return relation in self._ready and relation in self.tables

    def before(self) -> Sandbox:
        self.sandbox.use(BEFORE)
        return self.sandbox

    def after(
        self, diffs: Mapping[Relation, TableDiff], queries: Mapping[Relation, str]
    ) -> Sandbox:
        """`queries` give the new rows of relations whose values change."""
        wanted = {key: (diff, queries.get(key, "")) for key, diff in diffs.items()}
        if self._applied is None or any(wanted.get(k) != v for k, v in self._applied.items()):
            self.before().fork(AFTER)
            self._applied = {}
        self.sandbox.use(AFTER)
        for key, (diff, query) in wanted.items():
            if key not in self._applied:
                self.apply(diff, query)
                self._applied[key] = (diff, query)
        return self.sandbox

    def apply(self, diff: TableDiff, query: str) -> None:
        if query:
            self.replace(diff.relation, query)
        else:
            apply_diff(self.sandbox, diff)

    def load(self, relations: Iterable[Relation], history: Collection[Relation] = ()) -> None:
        """One visit to the warehouse: for all that these are built from, and for stored history."""
        graph = self._graph
        keys = {key for key in graph.upstream(relations) - self._ready if not graph.builder(key)}
        files = {
            owner.node.relation: owner.node.external
            for key in keys
            for owner in graph.owners.get(key, ())
            if owner.node.external and owner.node.relation
        }
        kept = [key for key in history if key in self._spelled]
        tables = [self._spelled[key] for key in sorted({*keys, *kept}) if key in self._spelled]
        if tables or files:
            self.before().load([*tables, *files], files)
            self.changed()
        self._ready |= keys
        for key in keys.intersection(self._remade, self._spelled):
            drop_relation(self.sandbox, self._spelled[key])
        for key in kept:
            self.stored[key] = self.set_aside(self._spelled[key], "stored")
            drop_relation(self.sandbox, self._spelled[key])

    def build(self, relations: Iterable[Relation]) -> None:
        """Make these exist today. What fails is in `failures`; its descendants stay unbuilt."""
        relations = set(relations)
        self.load(relations)
        while resources := self._unbuilt(relations):
            outcomes = self.build_as_tables(resources, self.before())
            self.changed()
            progressed = [self._record(resource, outcomes[resource.key]) for resource in resources]
            if not any(progressed):
                self.failures |= {m.relation: "dbt did not run it" for m in resources if m.relation}

    def build_as_tables(
        self, resources: Collection[DbtResource], sandbox: Sandbox
    ) -> dict[str, Outcome]:
        """The committed code, from empty, in the live world."""
        self._runner.restore()
        for resource in resources:
            if resource.stateful and resource.node.relation:
                drop_relation(sandbox, resource.node.relation)
        tables = {
            m.key: {"materialized": "table"}
            for m in resources
            if m.node.materialized in _NOT_STORED
        }
        return self._runner.build(self._graph, resources, config=tables)

    def build_ahead(self, resource: DbtResource, diffs: Collection[TableDiff]) -> bool:
        """Build a model that already expects the change, then put the changed tables back."""
        sandbox = self.before()
        copies = [self.set_aside(diff.relation, "today") for diff in diffs]
        for diff in diffs:
            apply_diff(sandbox, diff)
        built = self.build_as_tables([resource], sandbox)[resource.key].ok
        for diff, copy in zip(diffs, copies, strict=True):
            drop_relation(sandbox, diff.relation_after)
            self.replace(diff.relation, f"select * from {copy.sql}")
        if built and resource.relation:
            self.failures.pop(resource.relation, None)
            self._ready.add(resource.relation)
        self.changed()
        return built

    def borrow(self, relation: Relation) -> bool:
        """Take the warehouse's copy of something that cannot be built here."""
        if relation not in self._spelled:
            return False
        self.before().load([self._spelled[relation]])
        self.notes.append(
            f"{relation} does not build in the sandbox, so the warehouse's copy was used: "
            f"{self.failures.pop(relation)}"
        )
        self._ready.add(relation)
        self.changed()
        return True

    def set_aside(self, relation: Relation, label: str) -> Relation:
        """Copy a table of the live world to where nothing of the project's will find it."""
        copy = Relation(relation.database, _ASIDE, f"{label}_{digest_of(str(relation))[:16]}")
        schema = f"{quote(copy.database)}." * (self.sandbox.dialect == "duckdb") + quote(_ASIDE)
        self.sandbox.execute(f"create schema if not exists {schema}")
        drop_relation(self.sandbox, copy)
        self.sandbox.execute(f"create table {copy.sql} as select * from {relation.sql}")
        return copy

    def replace(self, relation: Relation, query: str) -> None:
        """Make a relation of the live world a table of this query's rows."""
        staged = Relation(relation.database, relation.schema, "remediation_staged")
        self.sandbox.execute(f"create table {staged.sql} as (\n{query}\n)")
        drop_relation(self.sandbox, relation)
        self.sandbox.execute(f"alter table {staged.sql} rename to {quote(relation.name)}")

    def changed(self) -> None:
        """Today's world was written to, so what was derived from it is void."""
        self._tables = self._applied = None

    def blocked(self, relation: Relation) -> str:
        """Why a relation could not be built today: its own failure, or an ancestor's."""
        if relation in self.failures:
            return self.failures[relation]
        failed = sorted(self._graph.upstream([relation]) & self.failures.keys())
        return (
            f"{failed[0]} fails: {self.failures[failed[0]]}"
            if failed and relation not in self._ready
            else ""
        )

    def _unbuilt(self, relations: Collection[Relation]) -> list[DbtResource]:
        keys = sorted(self._graph.upstream(relations) - self._ready - self.failures.keys())
        resources = (
            self._graph.builder(k) for k in keys if not (self.failures and self.blocked(k))
        )
        return [resource for resource in resources if resource]

    def _record(self, resource: DbtResource, outcome: Outcome) -> bool:
        if resource.relation and outcome.ok:
            self._ready.add(resource.relation)
        elif resource.relation and outcome.status not in ("skipped", "not run"):
            self.failures[resource.relation] = brief(outcome.message or outcome.status)
        else:
            return False
        return True
