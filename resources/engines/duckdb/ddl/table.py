"""A table's definition, as DuckDB's own catalog gives it."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from remediation_defs.model.relation import Column, Relation, quote
from resources.engines.interface import Row
from resources.engines.sql_text import tokens, unquoted

Query = Callable[[str, Sequence[object]], list[Row]]

_HERE = "lower(database_name) = lower($1) AND lower(schema_name) = lower($2)"
_DEFINITION = f"""
    SELECT 'table', table_name, sql FROM duckdb_tables()
    WHERE {_HERE} AND lower(table_name) = lower($3)
    UNION ALL SELECT 'view', view_name, '' FROM duckdb_views()
    WHERE {_HERE} AND lower(view_name) = lower($3)
    UNION ALL SELECT 'index', index_name, sql FROM duckdb_indexes()
    WHERE {_HERE} AND lower(table_name) = lower($3)
    UNION ALL SELECT 'column', column_name, data_type FROM duckdb_columns()
    WHERE {_HERE} AND lower(table_name) = lower($3)
    UNION ALL SELECT 'key', table_name,
        to_json([[referenced_table], constraint_column_names, referenced_column_names])::VARCHAR
    FROM duckdb_constraints() WHERE {_HERE} AND constraint_type = 'FOREIGN KEY'
        AND lower($3) IN (lower(table_name), lower(referenced_table))
    ORDER BY ALL
"""


@dataclass(frozen=True)
class Index:
    name: str
    unique: bool
    keys: str  # all that follows the table's name

    def create(self, table: Relation, renamed: Mapping[str, str]) -> str:
        names = {old.lower(): quote(new) for old, new in renamed.items()}
        pieces = tokens(self.keys)
        keys = "".join(
            piece if following == "(" else names.get(unquoted(piece).lower(), piece)
            for piece, following in zip(pieces, [*pieces[1:], ""], strict=True)
        )
        return f"CREATE {'UNIQUE ' * self.unique}INDEX {quote(self.name)} ON {table.sql} {keys}"

    def drop(self, table: Relation) -> str:
        return f"DROP INDEX {Relation(table.database, table.schema, self.name).sql}"


@dataclass(frozen=True)
class ForeignKey:
    child: str
    parent: str
    columns: tuple[str, ...]
    referenced: tuple[str, ...]


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, str]  # each one's definition, after its name
    types: Mapping[str, str]
    constraints: tuple[str, ...] = ()  # those that are not part of one column's definition
    indexes: tuple[Index, ...] = ()
    keys: tuple[ForeignKey, ...] = ()
    is_view: bool = False

    @classmethod
    def bare(cls, columns: Collection[Column], is_view: bool = False) -> "Table":
        types = {column.name: column.type for column in columns}
        return cls(types, types, is_view=is_view)


def mentions(sql: str, names: Collection[str]) -> bool:
    return bool({unquoted(token).lower() for token in tokens(sql)} & set(map(str.lower, names)))


def read_table(query: Query, relation: Relation) -> Table | None:
    found: dict[str, list[tuple[str, str]]] = {}
    for kind, name, text in query(_DEFINITION, [relation.database, relation.schema, relation.name]):
        found.setdefault(kind, []).append((name, text))
    if "table" not in found:
        return Table.bare((), is_view=True) if "view" in found else None
    types = dict(found["column"])
    elements = _elements(found["table"][0][1])
    columns = {unquoted(first): "".join(rest).strip() for first, *rest in elements[: len(types)]}
    constraints = tuple("".join(element) for element in elements[len(types) :])
    indexes = tuple(_index(*entry) for entry in found.get("index", ()))
    keys = []
    for child, text in found.get("key", ()):
        (parent,), own, referenced = json.loads(text)
        keys.append(ForeignKey(child, parent, tuple(own), tuple(referenced)))
    return Table(columns, types, constraints, indexes, tuple(keys))


def _elements(create: str) -> list[list[str]]:
    """The tokens of each column and constraint of a CREATE TABLE."""
    pieces = tokens(create)
    elements: list[list[str]] = [[]]
    depth = 0
    for piece in pieces[pieces.index("(") + 1 :]:
        depth += (piece in ("(", "[", "{")) - (piece in (")", "]", "}"))
        if depth < 0:
            break
        if piece == "," and not depth:
            elements.append([])
        elif elements[-1] or not piece.isspace():
            elements[-1].append(piece)
    return elements


def _index(name: str, create: str) -> Index:
    pieces = tokens(create.rstrip("; "))
    return Index(name, create.startswith("CREATE UNIQUE"), "".join(pieces[pieces.index("(") :]))
