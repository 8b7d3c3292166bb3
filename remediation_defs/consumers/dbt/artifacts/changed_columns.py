"""Which columns of each table carry a change, as far as the nodes visited so far show."""

from collections.abc import Mapping, Sequence

from remediation_defs.consumers.dbt.artifacts.tracing import Usage
from remediation_defs.consumers.dbt.graph import DbtResource
from remediation_defs.model.change import Change
from remediation_defs.model.relation import Column, Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.draft import Upstream
from remediation_defs.sql.schemas import Schemas
from resources.dbt.project import Project


class ChangedColumns:
    """The loop's diffs assume that each suggested edit is made. This assumes that none is."""

    def __init__(
        self,
        dialect: str,
        tables: Mapping[Relation, tuple[Column, ...]],
        roots: Mapping[Relation, TableDiff],
        changes: Mapping[Relation, Sequence[Change]],
    ) -> None:
        self._dialect = dialect
        self.tables = {**tables, **{key: diff.columns for key, diff in roots.items()}}
        self.carried = {
            key: {roots[key].column(c.column) or c.column: c for c in own if c.column}
            for key, own in changes.items()
        }

    def schemas(self, project: Project, upstream: Upstream) -> Schemas:
        target = project.target
        return Schemas(
            self._dialect, target.database, (target.schema,), self.tables, upstream.diffs
        )

    def pass_on(self, resource: DbtResource, usage: Usage) -> None:
        """Its readers are bound to the columns that its code gives, which the catalog may lack."""
        if not (resource.relation and usage.outputs):
            return
        listed = {column.name.lower(): column for column in self.tables.get(resource.relation, ())}
        unlisted = usage.binding.open or resource.kind == "snapshot"
        columns = dict(listed) if unlisted else {}
        for output in usage.binding.outputs:
            known = listed.get(output.name.lower())
            columns[output.name.lower()] = Column(output.name, known.type if known else "unknown")
        self.tables[resource.relation] = tuple(columns.values())
        carried = self.carried.get(resource.relation, {}) | usage.outputs
        self.carried[resource.relation] = {
            column.name: change
            for name, change in carried.items()
            if (column := columns.get(name.lower()))
        }

    def pass_on_by_name(self, resource: DbtResource, changed: Sequence[Relation]) -> None:
        """Where code cannot be traced, an output with the column's name is taken to be it."""
        arriving = {name.lower(): c for key in changed for name, c in self.carried[key].items()}
        columns = self.tables.get(resource.relation, ()) if resource.relation else ()
        carried = {c.name: arriving[c.name.lower()] for c in columns if c.name.lower() in arriving}
        if carried and resource.relation:
            self.carried[resource.relation] = carried
