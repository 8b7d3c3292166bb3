"""One seed's warehouse: its project, its rows, the SQL that loads them, and its settings."""

from dataclasses import dataclass
from graphlib import TopologicalSorter
from random import Random

from tests.kinds.erasure.generated.layout import Table, make_layout
from tests.kinds.erasure.generated.population import KEY_TYPES, Population, Row
from tests.kinds.erasure.generated.project import Project, quoted

# Neighbouring seeds share a project, so that dbt parses it once for them.
WAREHOUSES_PER_PROJECT = 5


@dataclass(frozen=True)
class Stored:
    """A table that keeps rows of its own, which no rebuild would take away."""

    schema: str
    table: Table
    columns: dict[str, str]  # names by role
    rows: list[Row]

    @property
    def name(self):
        return f"{self.schema}.{self.table.name}"

    def listed(self, roles):
        return ", ".join(quoted(self.columns[role]) for role in roles if role in self.columns)


class Warehouse:
    def __init__(self, seed: int):
        self.layout = layout = make_layout(seed // WAREHOUSES_PER_PROJECT)
        self.project, self.population = Project(layout), Population(layout, seed)
        self.subject = self.population.subject
        random = Random(f"constraints {seed}")
        share = random.choice([0, 0, 0.5])
        self._foreign_keys = [
            link
            for link in layout.links
            if link.evidence == "foreign key"
            or (layout.can_have_foreign_key(link) and random.random() < share)
        ]
        self._all_have_primary_keys = random.random() < 0.4
        schema = self.subject.tenant if layout.tenancy == "schemas" else "raw"
        self.settings = {
            "anchor": f"{schema}.{layout.tables['people'].name}.email",
            "identifiers": random.choice([[], ["phone"]]),
        }
        self.tables = list(self._tables())

    def script(self) -> str:
        """Creates the tables, and the models as a dbt run would leave them."""
        schemas = dict.fromkeys([*(table.schema for table in self.tables), "analytics"])
        statements = [f"create schema {schema}" for schema in schemas]
        for table in self.tables:
            statements += [self._create(table), *self._inserts(table)]
        for name, model in self.project.models.items():
            statements.append(f"create {model.materialized} analytics.{name} as {model.rendered}")
        return "".join(f"{statement};\n" for statement in statements)

    def _tables(self):
        layout, parents = self.layout, {role: [] for role in self.layout.tables}
        for link in self._foreign_keys:
            parents[link.child] += [link.parent] if link.parent != link.child else []
        for role in TopologicalSorter(parents).static_order():
            table = layout.tables[role]
            columns = {role: column.name for role, column in layout.stored(table).items()}
            for schema in layout.schemas(table):
                rows = self.population.rows[role]
                if schema in layout.tenants:
                    rows = [row for row in rows if row.values["tenant"] == schema]
                yield Stored(schema, table, columns, rows)

    def _create(self, stored):
        table, parts = stored.table, []
        for column in self.layout.stored(table).values():
            kind = KEY_TYPES[self.population.key_style] if column.type == "key" else column.type
            parts.append(f"{quoted(column.name)} {kind}{' not null' if column.required else ''}")
        referred_to = any(link.parent == table.role for link in self._foreign_keys)
        wanted = referred_to or (self._all_have_primary_keys and not table.made_by_dbt)
        if wanted and table.identity:
            parts.append(f"primary key ({stored.listed(table.identity)})")
        for link in self._foreign_keys:
            if link.child == table.role:
                parent = next(
                    each
                    for each in self.tables
                    if (each.schema, each.table.role) == (stored.schema, link.parent)
                )
                parts.append(
                    f"foreign key ({stored.listed(['tenant', link.column])})"
                    f" references {parent.name} ({parent.listed(['tenant', 'id'])})"
                )
        return f"create table {stored.name} ({', '.join(parts)})"

    def _inserts(self, stored):
        rows = [
            f"({', '.join(_literal(row.values[role]) for role in stored.columns)})"
            for row in stored.rows
        ]
        # DuckDB checks a foreign key against the rows that were there before the statement.
        if not any(link.child == link.parent == stored.table.role for link in self._foreign_keys):
            rows = [", ".join(rows)] if rows else []
        return [f"insert into {stored.name} values {values}" for values in rows]


def _literal(value):
    return "null" if value is None else repr(value)
