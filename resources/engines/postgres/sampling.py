"""Repeatable samples of large tables that keep joins populated.

A row is kept if the hash of its join key is low enough, so tables that share a key keep the same
values of it. A row is also kept if a kept row of another table refers to it.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from remediation_defs.model.relation import Relation, quote
from resources.engines.postgres.session import Session

_SLOTS = 1 << 30
_KEY = re.compile(r"(.+?)_?(id|key|uuid)", re.IGNORECASE)
_FOREIGN_KEYS = """
    SELECT cn.nspname, c.relname, pn.nspname, p.relname,
        array_agg(ARRAY[ca.attname, pa.attname]::text[] ORDER BY ca.attname)
    FROM pg_constraint k CROSS JOIN unnest(k.conkey, k.confkey) AS pair(own, far)
    JOIN pg_class c ON c.oid = k.conrelid JOIN pg_namespace cn ON cn.oid = c.relnamespace
    JOIN pg_class p ON p.oid = k.confrelid JOIN pg_namespace pn ON pn.oid = p.relnamespace
    JOIN pg_attribute ca ON ca.attrelid = c.oid AND ca.attnum = pair.own
    JOIN pg_attribute pa ON pa.attrelid = p.oid AND pa.attnum = pair.far
    WHERE k.contype = 'f' GROUP BY 1, 2, 3, 4, k.conname ORDER BY 1, 2, k.conname
"""


@dataclass(frozen=True)
class _Reference:
    child: Relation
    parent: Relation
    pairs: tuple[tuple[str, str], ...]  # the child's column, and the parent's


class Sampler:
    def __init__(
        self, source: Session, tables: Mapping[Relation, Sequence[str]], limit: int
    ) -> None:
        self._source, self._tables, self._limit = source, tables, limit
        self.sizes = {table: self._count(table) for table in tables if self._is_large(table)}
        self._references = self._find_references() if self.sizes else []
        self._keys = {table: self._sampling_key(table) for table in self.sizes}

    def query(self, table: Relation, path: tuple[Relation, ...] = ()) -> str:
        if table not in self.sizes:
            return f"SELECT * FROM {table.sql}"
        share = _SLOTS * self._limit // self.sizes[table]
        joins, tests = [], [f"hashtext({self._keys[table]}) & {_SLOTS - 1} < {share}"]
        for number, reference in enumerate(self._references):
            if reference.parent != table or reference.child in (*path, table):
                continue
            # A join, because the planner runs `OR ... IN (SELECT ...)` row by row when it is large.
            pairs = list(enumerate(reference.pairs))
            keys = ", ".join(f"c.{quote(own)}::text AS k{i}" for i, (own, _) in pairs)
            match = " AND ".join(f"r{number}.k{i} = t.{quote(far)}::text" for i, (_, far) in pairs)
            kept = self.query(reference.child, (*path, table))
            joins.append(f"LEFT JOIN (SELECT DISTINCT {keys} FROM ({kept}) c) r{number} ON {match}")
            tests.append(f"r{number}.k0 IS NOT NULL")
        return f"SELECT t.* FROM {table.sql} t {' '.join(joins)} WHERE {' OR '.join(tests)}"

    def _is_large(self, table: Relation) -> bool:
        beyond = f"SELECT 1 FROM {table.sql} OFFSET {self._limit} LIMIT 1"
        return bool(self._limit and self._source.run(beyond))

    def _count(self, table: Relation) -> int:
        return int(self._source.run(f"SELECT count(*) FROM {table.sql}")[0][0])

    def _find_references(self) -> list[_Reference]:
        named = {(table.schema, table.name): table for table in self._tables}
        declared = []
        for schema, name, parent_schema, parent_name, pairs in self._source.run(_FOREIGN_KEYS):
            child, parent = named.get((schema, name)), named.get((parent_schema, parent_name))
            if child and parent:
                declared.append(_Reference(child, parent, tuple(map(tuple, pairs))))
        return list(dict.fromkeys([*declared, *self._guess_references()]))

    def _guess_references(self) -> list[_Reference]:
        """Warehouses seldom declare keys: take `order_id` to mean `orders.id` or its namesake."""
        found = []
        for child, columns in self._tables.items():
            for column, match in ((c, m) for c in columns if (m := _KEY.fullmatch(c))):
                stem = match[1].lower()
                names = f"(.*_)?({re.escape(stem)}(s|es)?|{re.escape(stem[:-1])}ies)"
                for parent in self.sizes:
                    far = [c for c in self._tables[parent] if c.lower() in (column.lower(), "id")]
                    if parent != child and re.fullmatch(names, parent.name.lower()):
                        found += [_Reference(child, parent, ((column, name),)) for name in far]
        return found

    def _sampling_key(self, table: Relation) -> str:
        """The join column with the most values. Few values would keep all of a table, or none."""
        shared = {c for other in self.sizes if other != table for c in self._tables[other]}
        candidates = {c for c in self._tables[table] if c in shared and _KEY.fullmatch(c)}
        for reference in self._references:
            candidates |= {own for own, _ in reference.pairs if reference.child == table}
            candidates |= {far for _, far in reference.pairs if reference.parent == table}
        whole_row = "ROW(t.*)::text"
        if not candidates:
            return whole_row
        names = sorted(candidates)
        counts = ", ".join(f"count(DISTINCT {quote(name)}::text)" for name in names)
        # Over a slice chosen by content, so that the choice does not depend on storage order.
        share = min(_SLOTS, _SLOTS * 10_000 // self.sizes[table])
        ((rows, *distinct),) = self._source.run(
            f"SELECT count(*), {counts} FROM {table.sql} t"
            f" WHERE hashtext({whole_row}) & {_SLOTS - 1} < {share}"
        )
        most, name = max(zip(distinct, names, strict=True))
        return f"coalesce(t.{quote(name)}::text, {whole_row})" if most * 10 > rows else whole_row
