"""Turns one join into links between stored tables, each with all the conditions around it.

    from comments m join customers c on m.owner_id = c.id and m.shop = c.shop
    where m.owner_type = 'customer'

gives (owner_id, shop) -> (id, shop) where "owner_type" = 'customer'. Either side may be a model:
it is read as the tables that it selects from, once for each branch of a union.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from sqlglot import exp
from sqlglot.optimizer.simplify import simplify

from remediation_defs.kinds.erasure import naming
from remediation_defs.kinds.erasure.flows import (
    Condition,
    Flow,
    Join,
    Origin,
    Path,
    compose,
    exclusive,
    inline,
    starts,
)
from remediation_defs.kinds.erasure.identifier_map import Link, Table, is_fractional, is_temporal
from remediation_defs.kinds.erasure.queries import is_carriable, to_sql

_CHILD, _PARENT = "child", "parent"
_RANGES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_SNAPSHOT_TIMES = {"dbt_valid_from", "dbt_valid_to"}
_Term = tuple[str, str]  # a side, or the path of a third table, and a column


@dataclass
class _Draft:
    """What the conditions read so far say about one row of the child and one of the parent."""

    equal: list[set[_Term]] = field(default_factory=list)
    spanning: list[_Term] = field(default_factory=list)  # each has to end up in a pair
    filters: dict[str, list[str]] = field(default_factory=lambda: {_CHILD: [], _PARENT: []})
    doubt: str = ""
    impossible: bool = False

    def equate(self, *terms: _Term) -> None:
        met = [group for group in self.equal if group & set(terms)]
        self.equal = [group for group in self.equal if group not in met]
        self.equal.append(set(terms).union(*met))

    def pairs(self, term: _Term | None = None) -> list[tuple[str, str]]:
        return sorted(
            (name, target)
            for group in self.equal
            if term is None or term in group
            for side, name in group
            for other, target in group
            if (side, other) == (_CHILD, _PARENT)
        )


class JoinReader:
    def __init__(self, tables: Mapping[str, Table], flows: Mapping[str, Flow], dialect: str):
        self._tables, self._flows, self._dialect = tables, flows, dialect
        self._stored: dict[tuple[str, str], list[Origin]] = {}

    def stored(self, origin: Origin) -> list[Origin]:
        """The same value in the tables that store it, guarded by the filters on the way there."""
        if origin.table not in self._flows:
            return [origin] if origin.table in self._tables or not origin.table else []
        parts = {
            each: self._stored_column(origin.table, each.name)
            for each in origin.expression.find_all(exp.Column)
        }
        found = (each.under(origin.path) for each in compose(origin.expression, parts))
        return [
            replace(each, guards=origin.guards + each.guards, summed=origin.summed or each.summed)
            for each in found
        ]

    def links(self, join: Join, flow: Flow, evidence: str, *, declared: bool) -> list[Link]:
        """With the left side as the child."""
        children, parents = (
            [root for o in side for root in self.stored(o) if root.table and not root.summed]
            for side in (join.left, join.right)
        )
        links = []
        for child in children:
            found = [
                link
                for parent in parents
                if (link := self._link(child, parent, join, flow, evidence))
            ]
            for link in found:
                rivals = {(r.parent, r.parent_key) for r in found if r.parent != link.parent}
                if link.child != link.parent or link.child_columns != link.parent_columns:
                    changes = {"declared": declared, "rivals": tuple(sorted(rivals))}
                    links.append(link.model_copy(update=changes))
        return links

    def _stored_column(self, key: str, name: str) -> list[Origin]:
        if (key, name) not in self._stored:
            self._stored[key, name] = []  # an incremental model may read itself
            flow, table = self._flows[key], self._tables.get(key)
            found = [
                root
                for origin in flow.outputs.get(name.lower(), ())
                if origin.table != key
                for root in self.stored(
                    replace(origin, guards=(*origin.guards, *flow.along(origin.path)))
                )
            ]
            if not found and table and (own := table.spelled(name)):
                found = [Origin(key, exp.column(own, quoted=True))]
            self._stored[key, name] = found
        return self._stored[key, name]

    def _link(
        self, child: Origin, parent: Origin, join: Join, flow: Flow, evidence: str
    ) -> Link | None:
        if child.path == parent.path or exclusive(child.path, parent.path):
            return None
        draft, sides = _Draft(), {_CHILD: child, _PARENT: parent}
        computed = {_CHILD: "", _PARENT: ""}
        if not (keys := _matching_inputs(child, parent)):
            keys = [(child.inputs[0], parent.inputs[0])]
            computed = {
                n: "" if o.only_folds else to_sql(o.expression, self._dialect)
                for n, o in sides.items()
            }
            if computed[_CHILD] or not parent.is_one_to_one:
                draft.doubt = "it compares computed values"
        for name, target in keys:
            draft.equate((_CHILD, name), (_PARENT, target))
        around = flow.along(child.path, parent.path, join.path)
        for condition in (*join.beside, *around, *child.guards, *parent.guards):
            if condition.tree is not join.within:
                self._read(condition, sides, draft)
        if draft.impossible:
            return None
        if not all(map(draft.pairs, draft.spanning)):
            draft.doubt = "one of its conditions goes through a third table"
        pairs = draft.pairs()
        return Link(
            child=child.table,
            parent=parent.table,
            pairs=tuple(pairs),
            key=pairs.index(keys[0]),
            evidence=evidence,
            child_sql=computed[_CHILD],
            parent_sql=computed[_PARENT],
            child_filter=tuple(sorted(set(draft.filters[_CHILD]))),
            parent_filter=tuple(sorted(set(draft.filters[_PARENT]))),
            doubt=draft.doubt,
        )

    def _read(self, condition: Condition, sides: Mapping[str, Origin], draft: _Draft) -> None:
        values = dict(self._resolved(condition, sides))
        sources = [condition.base + use.source for use in condition.uses.values()]
        reached = {tuple(starts(o.path, source) for o in sides.values()) for source in sources}
        spans = reached >= {(True, False), (False, True)}
        picks_a_version = any(each.name in _SNAPSHOT_TIMES for each in condition.uses)
        if len(values) < len(condition.uses):
            if spans and not picks_a_version:
                draft.doubt = "one of its conditions is on a computed column"
            return
        tree = inline(condition.tree, values)
        used = {each.table for each in tree.find_all(exp.Column)}
        if not used:
            # A bare `where 1 = 0` only switches a model off, and its joins still mean something.
            draft.impossible |= bool(condition.uses) and _is_false(tree)
        elif len(used) == 1:
            if origin := sides.get(side := used.pop()):
                self._filter(tree, side, origin, draft)
        elif terms := _equated(tree):
            for pair in terms:
                draft.equate(*pair)
            draft.spanning += [pair[0] for pair in terms] if spans else []
        elif spans or used >= sides.keys():
            is_harmless = picks_a_version or _is_key_itself(tree, sides)
            if not (is_harmless or draft.doubt):
                draft.doubt = "one of its conditions is not an equality of columns"

    def _resolved(
        self, condition: Condition, sides: Mapping[str, Origin]
    ) -> Iterator[tuple[exp.Column, exp.Expr]]:
        """Each column that has one meaning in these two rows, qualified by whose it is."""
        named: dict[Path, str] = {origin.path: side for side, origin in sides.items()}
        for part, use in condition.uses.items():
            roots = {
                (root.path, root.expression, root.summed)
                for origin in use.origins
                for root in self.stored(origin.under(condition.base))
                if not any(exclusive(root.path, path) for path in named)
            }
            if len(roots) == 1 and not (root := roots.pop())[2]:
                value = root[1].copy()
                for each in value.find_all(exp.Column):
                    each.set("table", exp.to_identifier(named.get(root[0], str(root[0]))))
                yield part, value

    def _filter(self, tree: exp.Expr, side: str, origin: Origin, draft: _Draft) -> None:
        for each in tree.find_all(exp.Column):
            each.set("table", None)
        if _only_narrows(tree, self._tables[origin.table], origin.inputs):
            return
        if is_carriable(tree):
            draft.filters[side].append(to_sql(tree, self._dialect))
        else:
            draft.doubt = "one of its filters calls a function"


def _only_narrows(tree: exp.Expr, table: Table, key: list[str]) -> bool:
    """Whether a filter picks among a person's rows, and says nothing of whose a row is.

    A report on paid orders does not make the unpaid ones someone else's.
    """
    if any("@" in each.name for each in tree.find_all(exp.Literal)):
        return True  # it leaves out test accounts, and must not bring an address into the plan
    test = tree.unnest()
    is_present = isinstance(test, exp.Not) and isinstance(test.this.unnest(), exp.Is)
    is_range = isinstance(test, _RANGES)
    return all(
        is_temporal(kind := table.columns.get(name, ""))
        or naming.is_lifecycle(name)
        or name.startswith("dbt_")
        or (name in key and not is_range)
        or (is_present and not naming.is_key_like(name) and not test.find(exp.Boolean))
        or (is_range and (is_fractional(kind) or naming.is_measure(name)))
        for name in {each.name for each in tree.find_all(exp.Column)}
    )


def _matching_inputs(one: Origin, other: Origin) -> list[tuple[str, str]]:
    """The columns that are equal if these are: plain ones, or those of one surrogate key."""
    if one.only_folds and other.only_folds:
        return [(one.inputs[0], other.inputs[0])]
    parts = [list(each.expression.find_all(exp.Column)) for each in (one, other)]
    shapes = {
        inline(each.expression, dict.fromkeys(columns, exp.null()))
        for each, columns in zip((one, other), parts, strict=True)
    }
    if len(shapes) > 1 or not one.is_one_to_one or len(parts[0]) != len(parts[1]):
        return []
    return [(a.name, b.name) for a, b in zip(*parts, strict=True)]


def _equated(tree: exp.Expr) -> list[tuple[_Term, _Term]]:
    if not isinstance(tree, exp.EQ | exp.NullSafeEQ):
        return []
    owners = [{c.table for c in side.find_all(exp.Column)} for side in (tree.left, tree.right)]
    if any(len(each) != 1 for each in owners):
        return []
    one, other = owners[0].pop(), owners[1].pop()
    names = _matching_inputs(Origin(one, tree.left), Origin(other, tree.right))
    return [((one, a), (other, b)) for a, b in names]


def _is_key_itself(tree: exp.Expr, sides: Mapping[str, Origin]) -> bool:
    keys = {(side, name) for side, origin in sides.items() for name in origin.inputs}
    return (
        isinstance(tree, exp.EQ) and {(c.table, c.name) for c in tree.find_all(exp.Column)} == keys
    )


def _is_false(tree: exp.Expr) -> bool:
    """For a condition on constants, such as the labels of two branches of unions."""

    def spelled_out(part: exp.Expr) -> exp.Expr:
        if isinstance(part, exp.Lower | exp.Upper) and part.this.is_string:
            fold = str.lower if isinstance(part, exp.Lower) else str.upper
            return exp.Literal.string(fold(part.this.name))
        if isinstance(part, exp.In) and part.expressions:
            return exp.paren(exp.or_(*(part.this.eq(each) for each in part.expressions)))
        return part

    return simplify(tree.transform(spelled_out)) in (exp.false(), exp.null())
