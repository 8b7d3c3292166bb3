"""How one relation looks to its readers after the change."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from remediation_defs.model.relation import Column, Relation


def spare_name(column: str) -> str:
    """The column that a staged retype fills beside the old one."""
    return f"{column[:59]}_new"


@dataclass(frozen=True)
class ColumnDiff:
    """What happens to one of today's columns. For a column that stays as it is, nothing."""

    old_name: str
    old_type: str
    new_name: str
    new_type: str
    dropped: bool = False
    using: str = ""  # a retype's own conversion


@dataclass(frozen=True)
class TableDiff:
    """Every mapping is keyed by today's column name, spelled as in `columns`."""

    relation: Relation
    columns: tuple[Column, ...]  # today's
    renamed: Mapping[str, str] = field(default_factory=dict)
    retyped: Mapping[str, str] = field(default_factory=dict)  # the new type
    dropped: frozenset[str] = frozenset()
    moved_to: str = ""  # the table's new name
    using: Mapping[str, str] = field(default_factory=dict)  # a retype's own conversion

    def __bool__(self) -> bool:
        return bool(self.renamed or self.retyped or self.dropped or self.moved_to)

    @property
    def relation_after(self) -> Relation:
        old = self.relation
        return Relation(old.database, old.schema, self.moved_to or old.name)

    @property
    def column_diffs(self) -> tuple[ColumnDiff, ...]:
        """One record for each of today's columns, in the table's order."""
        return tuple(
            ColumnDiff(
                old_name=column.name,
                old_type=column.type,
                new_name=self.renamed.get(column.name, column.name),
                new_type=self.retyped.get(column.name, column.type),
                dropped=column.name in self.dropped,
                using=self.using.get(column.name, ""),
            )
            for column in self.columns
        )

    @property
    def columns_after(self) -> tuple[Column, ...]:
        return tuple(Column(c.new_name, c.new_type) for c in self.column_diffs if not c.dropped)

    @property
    def outputs(self) -> dict[str, str | None]:
        """Columns whose name changes: the new one, or None for a column that goes."""
        return {**self.renamed, **dict.fromkeys(sorted(self.dropped))}

    def column(self, name: str) -> str | None:
        """Today's spelling of a column: an exact match first, then one in any letter case."""
        names = [column.name for column in self.columns]
        if name in names:
            return name
        return next((known for known in names if known.lower() == name.lower()), None)
