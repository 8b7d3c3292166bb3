"""The tables that SQL can name, as they are today and after the change."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from remediation_defs.model.relation import Column, Relation, possible_relations
from remediation_defs.model.table_diff import KeyPath, TableDiff
from remediation_defs.sql.names import fold, fold_relation
from resources.engines.engine import Rules
from resources.engines.registry import engine_for


@dataclass(frozen=True)
class Schemas:
    """Both mappings are keyed by today's relation, as `fold_relation` gives it."""

    dialect: str
    database: str  # the one a connection starts in
    search_path: tuple[str, ...]
    tables: Mapping[Relation, tuple[Column, ...]]
    diffs: Mapping[Relation, TableDiff]
    written_in: str = ""  # the dialect of the SQL, if it is another. Names follow `dialect`.
    overloaded: frozenset[str] = frozenset()  # the warehouse's functions that have several forms

    @property
    def language(self) -> str:
        """The dialect to parse."""
        return self.written_in or self.dialect

    def find(self, parts: Sequence[str], *, after: bool = False) -> Relation | None:
        """The key of the table that a one-, two- or three-part name means."""
        for candidate in possible_relations(parts, self.database, self.search_path):
            key = fold_relation(candidate, self.dialect)
            if after and key in self._moved:
                return self._moved[key]
            left = after and key in self.diffs and self.diffs[key].name_goes
            if not left and (key in self.diffs or key in self.tables):
                return key
        return None

    def columns(self, key: Relation) -> tuple[Column, ...]:
        return self.diffs[key].columns if key in self.diffs else self.tables[key]

    def type_of(self, column: tuple[Relation, str]) -> str:
        """Today's type of a table's column, or "" for one that the change adds."""
        return next((each.type for each in self.columns(column[0]) if each.name == column[1]), "")

    def old_type(self, column: tuple[Relation, str] | None) -> str:
        """Today's type of a table's column, if it is retyped and only a cast could undo that."""
        diff = self.diffs.get(column[0]) if column else None
        if not (column and diff and column[1] in diff.retyped) or column[1] in diff.restored:
            return ""
        return diff.type_of(column[1])

    def overloaded_call(self, sql: str) -> str:
        """A function in it that may do something else for an argument of another type."""
        called = re.findall(r'([\w$]+)"?\s*\(', sql) if self.overloaded else ()
        return next((name for name in called if name.lower() in self.overloaded), "")

    def renamed_key(self, column: tuple[Relation, str] | None) -> tuple[KeyPath, str] | None:
        """The old and the new name of a JSON key or a struct field in a table's column."""
        diff = self.diffs.get(column[0]) if column else None
        return diff.renamed_keys.get(column[1]) if column and diff else None

    def restoring(self, column: tuple[Relation, str] | None) -> str:
        """The expression that gives a table's column back, if it is being replaced."""
        diff = self.diffs.get(column[0]) if column else None
        return diff.restored.get(column[1], "") if column and diff else ""

    @property
    def rules(self) -> Rules:
        return engine_for(self.dialect).rules

    def fold(self, name: str) -> str:
        return fold(name, self.dialect)

    @cached_property
    def old_names(self) -> frozenset[str]:
        return frozenset(name for diff in self.diffs.values() for name in diff.old_names)

    @cached_property
    def new_names(self) -> frozenset[str]:
        return frozenset(name for s in self.diffs.values() for name in s.new_names)

    @cached_property
    def _moved(self) -> dict[Relation, Relation]:
        return {
            fold_relation(diff.relation_after, self.dialect): key
            for key, diff in self.diffs.items()
            if diff.moved_to
        }
