"""Names of warehouse tables and their columns."""

from dataclasses import dataclass


def quote(identifier: str) -> str:
    """Standard SQL quoting, as DuckDB and PostgreSQL read it."""
    return '"' + identifier.replace('"', '""') + '"'


@dataclass(frozen=True, order=True)
class Relation:
    """A table or view, spelled as its database stores it."""

    database: str
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.database}.{self.schema}.{self.name}"

    @property
    def sql(self) -> str:
        return ".".join(quote(part) for part in (self.database, self.schema, self.name))

    @property
    def folded(self) -> "Relation":
        """The form to compare by where letter case does not matter."""
        return Relation(self.database.lower(), self.schema.lower(), self.name.lower())


@dataclass(frozen=True)
class Column:
    name: str
    type: str
