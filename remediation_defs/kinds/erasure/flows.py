"""Column lineage as values: origins, conditions and joins."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp

_FOLDING = (exp.Lower, exp.Upper, exp.Trim, exp.Cast, exp.Paren, exp.Column, exp.Identifier)
_ENCODING = (
    *(exp.MD5, exp.SHA, exp.SHA2, exp.Concat, exp.ConcatWs, exp.DPipe, exp.Coalesce),
    *(exp.Literal, exp.DataType, exp.DataTypeParam),
)


# The way from a query to one use of a table: aliases, and the number of each branch of a union.
Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Origin:
    """Where a value comes from. Two origins with the same path are in the same row."""

    table: str  # empty for a constant
    expression: exp.Expr  # over that table's columns
    joined: bool = False  # it comes from another row than the one that this row stands for
    path: Path = ()
    guards: tuple["Condition", ...] = ()  # what has to be true for the value to come through
    summed: bool = False  # it is added up, and not copied

    def under(self, prefix: Path) -> "Origin":
        guards = tuple(each.under(prefix) for each in self.guards)
        return replace(self, path=prefix + self.path, guards=guards)

    @property
    def copy_of(self) -> str:
        return self.expression.name if isinstance(self.expression, exp.Column) else ""

    @property
    def inputs(self) -> list[str]:
        return sorted({each.name for each in self.expression.find_all(exp.Column)})

    @property
    def is_one_to_one(self) -> bool:
        """Whether it is a hash or a concatenation, so that different inputs stay different."""
        return all(isinstance(part, _FOLDING + _ENCODING) for part in self.expression.walk())

    @property
    def only_folds(self) -> bool:
        """Whether it changes nothing but letter case and spaces."""
        parts = self.expression.walk(prune=lambda part: isinstance(part, exp.DataType))
        return bool(self.table) and all(isinstance(p, (*_FOLDING, exp.DataType)) for p in parts)


@dataclass(frozen=True)
class Use:
    """One column of a condition."""

    source: Path
    origins: tuple[Origin, ...]


@dataclass(frozen=True, eq=False)
class Condition:
    tree: exp.Expr
    uses: Mapping[exp.Column, Use]
    path: Path = ()  # it holds for the rows that come this way
    base: Path = ()  # what the paths of `uses` start from

    def under(self, prefix: Path) -> "Condition":
        return replace(self, path=prefix + self.path, base=prefix + self.base)


@dataclass(frozen=True)
class Join:
    """One equality between two tables."""

    left: list[Origin]
    right: list[Origin]
    beside: tuple[Condition, ...] = ()  # joined to it by AND
    within: exp.Expr | None = None  # the part of the ON or WHERE clause that it is in
    path: Path = ()


@dataclass(frozen=True)
class Flow:
    outputs: dict[str, list[Origin]] = field(default_factory=dict)  # by lower-case name
    joins: list[Join] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)

    def copies(self, name: str) -> list[Origin]:
        """Without constants and sums."""
        return [o for o in self.outputs.get(name.lower(), ()) if o.table and not o.summed]

    def along(self, *paths: Path) -> list[Condition]:
        return [c for c in self.conditions if any(starts(path, c.path) for path in paths)]


def starts(path: Path, prefix: Path) -> bool:
    return path[: len(prefix)] == prefix


def exclusive(one: Path, other: Path) -> bool:
    """Whether they go through different branches of one union, and so never meet in a row."""
    steps = next(((a, b) for a, b in zip(one, other, strict=False) if a != b), ("", ""))
    return all(isinstance(step, int) for step in steps)


def conjuncts(tree: exp.Expr | None) -> list[exp.Expr]:
    """The parts between ANDs. A comparison of two tuples gives one for each column."""
    if tree is None:
        return []
    while isinstance(tree, exp.Paren | exp.Where | exp.Having | exp.Qualify):
        tree = tree.this
    assert tree is not None
    if isinstance(tree, exp.And):
        return [*conjuncts(tree.left), *conjuncts(tree.right)]
    if isinstance(tree, exp.EQ) and {type(tree.left), type(tree.right)} == {exp.Tuple}:
        sides = zip(tree.left.expressions, tree.right.expressions, strict=False)
        return [exp.EQ(this=one.copy(), expression=other.copy()) for one, other in sides]
    return [tree]


def compose(tree: exp.Expr, parts: Mapping[exp.Column, list[Origin]]) -> list[Origin]:
    """An expression of several columns, for each row that supplies them all."""
    every = [origin for origins in parts.values() for origin in origins]
    if sums := [origin for origin in every if origin.summed]:
        return sums
    if not parts:
        return [Origin("", tree.copy())]
    if len(parts) == 1:
        ((part, origins),) = parts.items()
        return [replace(o, expression=inline(tree, {part: o.expression})) for o in origins]
    found = []
    for first in {origin.path: origin for origin in every if origin.table}.values():
        fitting = {
            part: [o for o in origins if not exclusive(o.path, first.path)]
            for part, origins in parts.items()
        }
        chosen = {part: origins[0] for part, origins in fitting.items() if len(origins) == 1}
        same_row = all(o.path == first.path or not o.table for o in chosen.values())
        if len(chosen) == len(parts) and same_row:
            inlined = inline(tree, {part: o.expression for part, o in chosen.items()})
            joined = any(o.joined for o in chosen.values() if o.table)
            found.append(replace(first, expression=inlined, joined=joined))
    return found


def inline(tree: exp.Expr, values: Mapping[exp.Column, exp.Expr]) -> exp.Expr:
    def inlined(part: exp.Expr) -> exp.Expr:
        if not isinstance(part, exp.Column):
            return part
        inner = values[part].copy()
        is_whole = part.parent is None or isinstance(inner, exp.Column | exp.Func | exp.Literal)
        return inner if is_whole else exp.paren(inner)

    return tree.transform(inlined)
