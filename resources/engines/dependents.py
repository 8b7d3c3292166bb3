"""What a warehouse ties to a table's columns, besides views and functions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from remediation_defs.model.relation import Relation
from resources.engines.interface import Warehouse
from resources.engines.registry import sandbox_engine

GENERATED, PARTITION_KEY = "generated column", "partition key"


@dataclass(frozen=True)
class Dependent:
    """A generated column, a partition key, a policy, a trigger, a rule or another table's key."""

    kind: str
    name: str
    columns: tuple[str, ...]  # of the table, where the warehouse itself tracks the use
    text: str  # code in which it does not: an expression, or a trigger's body and arguments


@dataclass(frozen=True)
class Child:
    """A partition, or a table that inherits."""

    table: Relation
    parents: tuple[Relation, ...]
    own_columns: frozenset[str]  # those that it declares itself, and so keeps if a parent's go


@dataclass(frozen=True)
class Dependents:
    by_table: Mapping[Relation, Sequence[Dependent]] = field(default_factory=dict)
    children: Sequence[Child] = ()

    def of(self, table: Relation, kind: str) -> list[Dependent]:
        return [each for each in self.by_table.get(table, ()) if each.kind == kind]


def read_dependents(warehouse: Warehouse, dialect: str) -> Dependents:
    """Tables are named in the form to compare by."""
    engine = sandbox_engine(dialect)

    def key(*names: str) -> Relation:
        return Relation(*map(engine.fold, names))

    by_table = defaultdict[Relation, list[Dependent]](list)
    for *table, kind, name, columns, text in warehouse.query(engine.dependents_query):
        by_table[key(*table)].append(Dependent(kind, name, tuple(columns or ()), text or ""))
    rows = warehouse.query(engine.children_query) if engine.children_query else []
    children = [
        Child(key(*table), tuple(key(*parent) for parent in parents), frozenset(own))
        for *table, parents, own in rows
    ]
    return Dependents(dict(by_table), children)
