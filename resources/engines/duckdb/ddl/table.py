"""A table's definition, as DuckDB's own catalog gives it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import pairwise

from sqlglot.dialects.duckdb import DuckDB
from sqlglot.tokenizer_core import Token, TokenType

from remediation_defs.model.relation import Column, Relation, quote
from resources.engines.interface import Query
from resources.engines.sql_text import unquoted

_tokenize = DuckDB().tokenize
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
        keys = self.keys
        # From the end, so that the offsets hold. A name before a bracket is a function's.
        for token, following in reversed([*pairwise(_tokenize(keys))]):
            new = names.get(_name(self.keys, token))
            if new and following.token_type is not TokenType.L_PAREN:
                keys = keys[: token.start] + new + keys[token.end + 1 :]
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

    @property
    def generated(self) -> list[str]:
        return [name for name, text in self.columns.items() if "GENERATED ALWAYS AS" in text]

    @classmethod
    def bare(cls, columns: Collection[Column], is_view: bool = False) -> "Table":
        types = {column.name: column.type for column in columns}
        return cls(types, types, is_view=is_view)


def mentions(sql: str, names: Collection[str]) -> bool:
    return not {_name(sql, token) for token in _tokenize(sql)}.isdisjoint(map(str.lower, names))


def read_table(query: Query, relation: Relation) -> Table | None:
    found: dict[str, list[tuple[str, str]]] = {}
    for kind, name, text in query(_DEFINITION, [relation.database, relation.schema, relation.name]):
        found.setdefault(kind, []).append((name, text))
    if "table" not in found:
        return Table.bare((), is_view=True) if "view" in found else None
    types = dict(found["column"])
    elements = _elements(found["table"][0][1])
    columns = dict(map(_column, elements[: len(types)]))
    constraints = tuple(elements[len(types) :])
    indexes = tuple(_index(*entry) for entry in found.get("index", ()))
    keys = []
    for child, text in found.get("key", ()):
        (parent,), own, referenced = json.loads(text)
        keys.append(ForeignKey(child, parent, tuple(own), tuple(referenced)))
    return Table(columns, types, constraints, indexes, tuple(keys))


def _name(sql: str, token: Token) -> str:
    """In the form to compare by. A string keeps its quotes, so that it equals no name."""
    return unquoted(sql[token.start : token.end + 1]).lower()


def _elements(create: str) -> list[str]:
    """The text of each column and constraint of a CREATE TABLE."""
    separators, depth = [], 0
    for token in _tokenize(create):
        kind = token.token_type
        if kind in (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE):
            depth += 1
        if depth == 1 and kind in (TokenType.L_PAREN, TokenType.COMMA, TokenType.R_PAREN):
            separators.append(token.start)
        if kind in (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE):
            depth -= 1
    return [create[start + 1 : end].strip() for start, end in pairwise(separators)]


def _column(element: str) -> tuple[str, str]:
    """A column's name, and the rest of its definition."""
    end = _tokenize(element)[0].end + 1
    return unquoted(element[:end]), element[end:].strip()


def _index(name: str, create: str) -> Index:
    start = next(t.start for t in _tokenize(create) if t.token_type is TokenType.L_PAREN)
    return Index(name, create.startswith("CREATE UNIQUE"), create[start:].rstrip("; "))
