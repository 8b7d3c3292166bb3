"""Whether the expand step of a staged rollout has happened. The warehouse is only read."""

from collections.abc import Iterator
from dataclasses import replace

from remediation_defs.kinds.schema_change.playbook_history import catalog_columns, roots_of
from remediation_defs.model.change import Change, SchemaChange
from remediation_defs.model.errors import BadInput
from remediation_defs.model.plan import Plan
from remediation_defs.model.relation import Column, Relation, quote
from remediation_defs.operations.registry import operation_for
from resources.catalog.urns import DBT_DATASETS
from resources.dbt.reader import open_targets
from resources.engines.interface import Tables, Warehouse
from resources.engines.registry import open_warehouse
from resources.services import Services


class Expansion:
    def __init__(self, services: Services, plan: Plan) -> None:
        self._services, self._plan = services, plan
        changes = SchemaChange.model_validate(plan.request.body).changes
        self._renames = [c for c in changes if operation_for(c).new_column_name]
        self._moves = {c.relation: new for c in changes if (new := operation_for(c).new_table_name)}
        self._warehouse = _open(services) if self._renames or self._moves else None
        self._tables: Tables = self._warehouse.tables() if self._warehouse else {}

    def missing(self) -> Iterator[str]:
        """A sentence for each new name that is not there yet."""
        for name, new in self._moves.items():
            if not self._find(name, new):
                yield f"Expand is not seen: the warehouse has no {new} beside {name}."
        for change in self._renames:
            if relation := self._relation(change):
                if not self._column(relation, change.to):
                    yield f"Expand is not seen: {change.relation} has no column {change.to}."
            elif not self._in_catalog(change):
                yield (
                    f"Expand is not seen: {change.relation} is not in a warehouse that can be "
                    f"read, and the catalog shows no column {change.to} on it."
                )

    def unfilled(self) -> Iterator[str]:
        """The same for each new column that lacks the old one's values. This scans the table."""
        for change in self._renames:
            relation = self._relation(change)
            if not (relation and self._warehouse):
                continue
            old, new = self._column(relation, change.column), self._column(relation, change.to)
            if old and new and old != new:
                sql = f"SELECT 1 FROM {relation.sql} WHERE {_differs(old, new)} LIMIT 1"
                if self._warehouse.query(sql, database=relation.database):
                    yield (
                        f"Expand is not finished: in some rows of {change.relation}, "
                        f"{change.to} does not have the value of {change.column}."
                    )

    def _relation(self, change: Change) -> Relation | None:
        moved = self._moves.get(change.relation)
        return (moved and self._find(change.relation, moved)) or self._find(change.relation)

    def _find(self, name: str, moved_to: str = "") -> Relation | None:
        """By its whole name, since a part may hold a dot."""
        matches = []
        for relation in self._tables:
            schema = str(replace(relation, name=""))
            wanted = schema + moved_to if moved_to else name
            if name.lower().startswith(schema.lower()) and str(relation).lower() == wanted.lower():
                matches.append((str(relation) != wanted, relation))
        return min(matches)[1] if matches else None

    def _column(self, relation: Relation, name: str) -> Column | None:
        matches = (c for c in self._tables[relation] if c.name.lower() == name.lower())
        return min(matches, key=lambda column: column.name != name, default=None)

    def _in_catalog(self, change: Change) -> bool:
        """Not by dbt's record, which has the name as soon as our patch to its YAML is merged."""
        urns = [
            urn for urn in roots_of(change, self._plan.impact) if not urn.startswith(DBT_DATASETS)
        ]
        return bool(catalog_columns(self._services, urns, change.to))


def _open(services: Services) -> Warehouse | None:
    try:
        return open_warehouse(open_targets(services), services.settings.sandbox)
    except BadInput as error:
        if error.code in ("no_sandbox", "no_warehouse"):
            return None
        raise


def _differs(old: Column, new: Column) -> str:
    first, second = quote(old.name), quote(new.name)
    if old.type != new.type:
        return f"{first} IS NOT NULL AND {second} IS NULL"
    # As text, because not every type has equality.
    return f"CAST({first} AS TEXT) IS DISTINCT FROM CAST({second} AS TEXT)"
