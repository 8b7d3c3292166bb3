"""Names of warehouse tables and their columns."""

from collections.abc import Iterable, Sequence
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


def possible_relations(
    parts: Sequence[str], database: str, search_path: Iterable[str]
) -> list[Relation]:
    """What a one-, two- or three-part name in SQL may mean, in the order to try them."""
    if len(parts) >= 3:
        return [Relation(*parts[-3:])]
    if len(parts) == 2:  # the first part is a schema, or else a database
        return [Relation(database, *parts), Relation(parts[0], "main", parts[1])]
    return [Relation(database, schema, *parts) for schema in search_path]


@dataclass(frozen=True)
class Column:
    name: str
    type: str
