"""A sandbox with a complete copy of the searched tables, and dbt to go with it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing

from sqlglot import exp

from remediation_defs.impact.ordering import upstreams_first
from remediation_defs.kinds.erasure.flows import Flow
from remediation_defs.kinds.erasure.identifier_map import Form, Table
from remediation_defs.kinds.erasure.inventory import Inventory
from remediation_defs.kinds.erasure.tracing import trace
from remediation_defs.model.relation import Relation
from resources.dbt.backend import DbtBackend
from resources.dbt.project import Outcome, Project, Rendering
from resources.dbt.session import DbtSession
from resources.engines import structure as declared
from resources.engines.clone import Clone
from resources.engines.interface import Capture, Row, SqlError, TimeLimit
from resources.engines.registry import open_sandbox


class SandboxCopy(ExitStack):
    """The searched tables in a sandbox. Closing it removes them.

    Queries and builds act on `clone`. A rehearsal sets that to a fork of the first one.
    """

    def __init__(self, inventory: Inventory, tables: Mapping[str, Table]) -> None:
        super().__init__()
        self.inventory, self._tables = inventory, tables
        self._sessions: dict[tuple[str, str], DbtBackend] = {}
        services = inventory.services
        settings = services.settings.sandbox.model_copy(update={"sample_rows": 0})
        services.progress(f"Copying {len(tables)} tables into a sandbox")
        self.sandbox = open_sandbox(inventory.targets, services.home, settings, services.progress)
        self.callback(self.sandbox.close)
        self.clone = Clone(self.sandbox)
        try:
            files = {table.relation: table.source for table in tables.values() if table.source}
            self.clone.load([table.relation for table in tables.values()], files)
        except BaseException:
            self.close()
            raise

    def query(
        self, sql: str, parameters: Sequence[object] = (), *, database: str = ""
    ) -> list[Row]:
        self._focus(database)
        return self.clone.execute(sql, parameters)

    def capture(self, sql: str, parameters: Sequence[object], table: Relation) -> Capture:
        """The sandbox captures only plain queries, so one with parameters goes through a table."""
        kept = self.clone.locate(Relation(table.database, table.schema, "remediation_capture"))
        self.query(f"CREATE TABLE {kept} AS {sql}", parameters, database=table.database)
        try:
            return self.clone.capture(f"SELECT * FROM {kept}")
        finally:
            self.clone.execute(f"DROP TABLE {kept}")

    def flows(self) -> dict[str, Flow]:
        """By table. One whose SQL cannot be rendered or followed is left out."""
        inventory, code, flows = self.inventory, dict(self._code()), dict[str, Flow]()
        # A render names an ephemeral model as if it were a table.
        inlined = {
            node.relation.folded: inventory.key(unique_id)
            for unique_id, (_, node) in inventory.nodes.items()
            if node.materialized == "ephemeral" and node.relation
        }
        for key in upstreams_first(code, inventory.reads):
            relation, sql = code[key]

            def resolver(table: exp.Table, beside: Relation = relation) -> Table | Flow | None:
                named = Relation(table.catalog or beside.database, table.db, table.name)
                ephemeral = flows.get(inlined.get(named.folded, ""))
                return ephemeral or self._tables.get(inventory.named(table, beside))

            if flow := trace(sql, inventory.dialect, resolver):
                flows[key] = flow
        return flows

    def rebuild(self, keys: Collection[str]) -> dict[str, Outcome]:
        """Run dbt as a scheduled run would, and make the views again. Outcomes are by table."""
        inventory, outcomes = self.inventory, dict[str, Outcome]()
        batch: list[tuple[Project, str]] = []
        nodes = {
            inventory.key(unique_id): (project, unique_id)
            for unique_id, (project, node) in inventory.nodes.items()
            if node.resource_type in ("model", "snapshot") and node.materialized != "ephemeral"
        }
        for key in upstreams_first(sorted(keys), inventory.reads):
            table = self._tables.get(key)
            is_view = table is not None and table.form in (Form.VIEW, Form.MATERIALIZED)
            if batch and (is_view or (key in nodes and nodes[key][0] is not batch[0][0])):
                outcomes |= self._build(batch)
                batch = []
            if table and is_view:
                outcomes[key] = self._restore_view(table)
            elif key in nodes:
                batch.append(nodes[key])
        return outcomes | self._build(batch)

    def constrain(self, keys: Collection[str]) -> list[str]:
        """Give the copies their constraints back. Names the tables for which that failed."""
        tables = {key: table for key, table in self._tables.items() if table.stores_rows}
        parents = {
            key: {parent for each in table.references.values() for parent in each} & tables.keys()
            for key, table in tables.items()
        }
        wanted = {*keys, *(key for key in tables if parents[key] & set(keys))}
        while more := {parent for key in wanted for parent in parents[key]} - wanted:
            wanted |= more
        ordered = [tables[key] for key in upstreams_first(sorted(wanted), parents)]
        # Foreign keys go last: they need their parents' unique keys, and may form a cycle.
        scripts = [(table, self._constraints(table)) for table in ordered]
        scripts += [(table, self._foreign_keys(table)) for table in ordered]
        failed = [t.name for t, sql in scripts if sql and self._attempt(t.relation, sql)]
        return sorted(set(failed))

    def _constraints(self, table: Table) -> str:
        structure = self.inventory.structure
        if table.relation not in structure.constraints:
            return ""
        engine = self.clone.engine
        return engine.constraints_script(self.clone, structure, table.relation, table.required)

    def _foreign_keys(self, table: Table) -> str:
        keys = self.inventory.structure.of(table.relation, declared.FOREIGN_KEY)
        name = self.clone.locate(table.relation)
        return ";".join(f"ALTER TABLE {name} ADD {k.sql}" for k in keys if k.sql)

    def _restore_view(self, table: Table) -> Outcome:
        relation = table.relation
        use = self.clone.engine.use_database(relation.database)
        definition = self.inventory.structure.definitions[relation].rstrip("; \n")
        drop = f"DROP TABLE IF EXISTS {self.clone.locate(relation)}"
        error = self._attempt(relation, f"{use}{drop};{definition}")
        return Outcome("error", error) if error else Outcome("success")

    def _attempt(self, relation: Relation, script: str) -> str:
        try:
            self.query(f"BEGIN; {script}; COMMIT", database=relation.database)
        except TimeLimit:
            raise
        except SqlError as error:
            return error.message
        finally:
            self.sandbox.release()  # forgets the USE
        return ""

    def _build(self, batch: list[tuple[Project, str]]) -> dict[str, Outcome]:
        if not batch:
            return {}
        ids = [unique_id for _, unique_id in batch]
        built = self._session(batch[0][0]).build(ids, clone=self.clone, full_refresh=False)
        return {self.inventory.key(unique_id): built[unique_id] for unique_id in ids}

    def _code(self) -> Iterator[tuple[str, tuple[Relation, str]]]:
        for project in self.inventory.projects:
            nodes = [
                node
                for node in project.nodes.values()
                if node.resource_type in ("model", "snapshot") and node.language == "sql"
            ]
            asked = [Rendering(node.unique_id) for node in nodes]
            rendered = self._session(project).render(asked, clone=self.clone)
            for node, done in zip(nodes, rendered, strict=True):
                if node.relation and not done.error:
                    yield self.inventory.key(node.unique_id), (node.relation, done.sql)
        for key, table in self._tables.items():
            if table.form in (Form.VIEW, Form.MATERIALIZED):
                yield key, (table.relation, self.inventory.structure.definitions[table.relation])

    def _session(self, project: Project) -> DbtBackend:
        if (key := (project.repository, project.folder)) not in self._sessions:
            session = DbtSession(self.inventory.services, project, self.sandbox)
            self._sessions[key] = self.enter_context(closing(session))
        return self._sessions[key]

    def _focus(self, database: str) -> None:
        for target in self.inventory.targets:
            if target.database == database:
                self.sandbox.focus(target)
                return
