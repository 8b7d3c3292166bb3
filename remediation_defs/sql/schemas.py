"""The tables that SQL can name, as they are today and after the change."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from remediation_defs.model.relation import Column, Relation, possible_relations
from remediation_defs.model.table_diff import TableDiff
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

    def find(self, parts: Sequence[str], *, after: bool = False) -> Relation | None:
        """The key of the table that a one-, two- or three-part name means."""
        for candidate in possible_relations(parts, self.database, self.search_path):
            key = fold_relation(candidate, self.dialect)
            if after and key in self._moved:
                return self._moved[key]
            left = after and key in self._moved.values()
            if not left and (key in self.diffs or key in self.tables):
                return key
        return None

    def columns(self, key: Relation) -> tuple[Column, ...]:
        return self.diffs[key].columns if key in self.diffs else self.tables[key]

    def old_type(self, column: tuple[Relation, str] | None) -> str:
        """Today's type of a table's column, if it is being retyped."""
        diff = self.diffs.get(column[0]) if column else None
        if not (column and diff and column[1] in diff.retyped):
            return ""
        return next(known.type for known in diff.columns if known.name == column[1])

    @property
    def rules(self) -> Rules:
        return engine_for(self.dialect).rules

    def fold(self, name: str) -> str:
        return fold(name, self.dialect)

    @cached_property
    def old_names(self) -> frozenset[str]:
        """Of every column that is renamed, retyped or dropped."""
        diffs = self.diffs.values()
        return frozenset(name for s in diffs for name in (*s.renamed, *s.retyped, *s.dropped))

    @cached_property
    def new_names(self) -> frozenset[str]:
        return frozenset(name for s in self.diffs.values() for name in s.renamed.values())

    @cached_property
    def _moved(self) -> dict[Relation, Relation]:
        return {
            fold_relation(diff.relation_after, self.dialect): key
            for key, diff in self.diffs.items()
            if diff.moved_to
        }
