"""How a query's expressions are put together: which operand goes with which operator.

`a and (b or c)` has the same parts as `a and b or c`, and so has a CASE with two branches swapped.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from remediation_defs.sql.query_parts import BoundTree, constant, is_join_key, parent_beyond

_IN_ANY_ORDER = ("and", "or", "add", "mul", "eq", "neq", "greatest", "least", "nullsafeeq")
_CHAINED = ("and", "or", "add", "mul")
_MIRRORED = {"gt": "lt", "gte": "lte"}
_OPPOSITES = {"eq": "neq", "neq": "eq", "lt": "lte", "lte": "lt", "and": "or", "or": "and"}
_HAS_OPERANDS = (exp.Func, exp.Binary, exp.Unary, exp.Predicate, exp.Filter, exp.Bracket)
_COMPUTED = "computed"  # a value that is computed elsewhere, as in a CTE
# The places in which a condition does not do what it would do in the last WHERE.
_IN_OUTER_JOIN, _BEFORE_RANKING = "in an outer join", "before a window or a limit"


@dataclass(frozen=True)
class Term:
    operator: str
    operands: tuple["Term", ...] = ()
    name: str = ""  # of a column, or a constant's text
    sql: str = field(default="", compare=False)

    def matches(self, other: "Term") -> bool:
        """An expression may have been moved to a CTE, and then only its alias stands here."""
        if _COMPUTED in (self.operator, other.operator):
            names = {self.name, other.name}
            return self.operator != other.operator or len(names - {""}) < 2
        if (self.operator, self.name) != (other.operator, other.name):
            return False
        if len(self.operands) != len(other.operands):
            is_in_parts = any(each.operator == _COMPUTED for each in self.operands + other.operands)
            return self.operator in _CHAINED and is_in_parts
        if self.operator in _IN_ANY_ORDER:
            return _all_found(self.operands, other.operands) and _all_found(
                other.operands, self.operands
            )
        return all(map(Term.matches, self.operands, other.operands))


def terms(tree: BoundTree, nodes: Iterable[exp.Expr]) -> Iterator[Term]:
    """Of those nodes that have operands. The conditions of one clause may be split up at will."""
    for node in nodes:
        if isinstance(node, _HAS_OPERANDS) and node.find(exp.Column) and not _is_a_link(node):
            term = _term(node, tree)
            for part in term.operands if term.operator == "and" else [term]:
                if not isinstance(node, exp.And):
                    yield from _with_inner_terms(part, node.sql())
                if place := _place_of(node):
                    yield Term(place, (part,), sql=node.sql())


def rearranged(own: Iterable[Term], others: Sequence[Term]) -> str:
    """The shortest of `own` that `others` have only in another shape, or ""."""
    operators = {_IN_OUTER_JOIN, _BEFORE_RANKING, *(each.operator for each in others)}
    lost = (t.sql for t in own if t.operator in operators and not _all_found([t], others))
    return min(lost, key=len, default="")


def _with_inner_terms(term: Term, sql: str) -> Iterator[Term]:
    """`a in (1, 2)` also has the comparisons that `a = 1 or a = 2` has as nodes of their own."""
    if term.operands and term.operator != "and":
        yield replace(term, sql=sql)
    for operand in term.operands if term.operator in ("and", "or") else ():
        yield from _with_inner_terms(operand, sql)


def _all_found(wanted: Iterable[Term], among: Sequence[Term]) -> bool:
    return all(any(map(each.matches, among)) for each in wanted)


def _is_a_link(node: exp.Expr) -> bool:
    """Whether it has no meaning apart from its parent, as a CASE's branch or `a + b` in a sum."""
    parent = parent_beyond(node)
    if isinstance(node, exp.Paren | exp.Cast) or isinstance(parent, exp.Not):
        return True
    if node.arg_key == "ifs":
        return True
    keys = ("or" if isinstance(node, exp.In) else node.key, parent and parent.key)
    return keys[0] == keys[1] and keys[0] in _CHAINED


def _place_of(node: exp.Expr) -> str:
    """For a whole condition of a clause, other than a join's key."""
    holder = parent_beyond(node, exp.And)
    if (
        is_join_key(node)
        or isinstance(node, exp.And)
        or not isinstance(holder, exp.Join | exp.Where)
    ):
        return ""
    if isinstance(holder, exp.Join) and holder.side:
        return _IN_OUTER_JOIN
    return _BEFORE_RANKING if any(map(_ranks, _selects_after(holder))) else ""


def _selects_after(clause: exp.Expr) -> list[exp.Select]:
    """Its own, and those that get its rows through a subquery or a CTE."""
    found = [clause.parent_select] if clause.parent_select else []
    for select in found:
        cte = select.find_ancestor(exp.CTE, exp.Select)
        readers: list[exp.Expr] = [select]
        if isinstance(cte, exp.CTE):
            tables = select.root().find_all(exp.Table)
            readers = [t for t in tables if not t.db and t.name.lower() == cte.alias.lower()]
        for each in filter(None, (reader.parent_select for reader in readers)):
            found += [] if any(each is known for known in found) else [each]
    return found


def _ranks(select: exp.Select) -> bool:
    distinct = select.args.get("distinct")
    has_window = any(each.parent_select is select for each in select.find_all(exp.Window))
    return bool(has_window or select.args.get("limit") or (distinct and distinct.args.get("on")))


def _term(node: exp.Expr, tree: BoundTree) -> Term:
    def of(*nodes: exp.Expr | None) -> list[Term]:
        return [_term(each, tree) for each in nodes if each]

    if isinstance(node, exp.Paren | exp.Cast):
        return _term(node.this, tree)
    if isinstance(node, exp.Column):
        origin = tree.origin(node)
        name = origin[1] if origin else node.name
        return Term("column" if origin else _COMPUTED, name=name.lower())
    if isinstance(node, exp.Literal):
        return Term("constant", name=constant(node))
    if isinstance(node, exp.Query | exp.Star):
        return Term(_COMPUTED)
    if isinstance(node, exp.Not):
        return _negated(_term(node.this, tree))
    if isinstance(node, exp.Between):
        value, low, high = of(node.this, node.args["low"], node.args["high"])
        return _made("and", [_made("lte", [low, value]), _made("lte", [value, high])])
    if isinstance(node, exp.In) and node.expressions:
        return _made("or", [_made("eq", of(node.this, each)) for each in node.expressions])
    if isinstance(node, exp.Case | exp.If):
        return _case(node, tree)
    name = node.name if isinstance(node, exp.Anonymous | exp.Var | exp.Identifier) else ""
    made = _made(node.key, of(*node.iter_expressions()), name.lower().removesuffix("s"))
    return _negated(made) if node.args.get("negate") else made


def _case(node: exp.Case | exp.If, tree: BoundTree) -> Term:
    is_case = isinstance(node, exp.Case)
    operands = []
    for branch in node.args["ifs"] if is_case else [node]:
        test = _term(branch.this, tree)
        operands += [_made("eq", [_term(node.this, tree), test]) if is_case and node.this else test]
        operands += [_term(branch.args["true"], tree)]
    rest = node.args.get("default" if is_case else "false") or exp.Null()
    return Term("case", (*operands, _term(rest, tree)))


def _made(operator: str, operands: Sequence[Term], name: str = "") -> Term:
    if operator in _MIRRORED:
        return Term(_MIRRORED[operator], tuple(reversed(operands)))
    if operator not in _CHAINED:
        return Term(operator, tuple(operands), name)
    flat = [
        t for each in operands for t in (each.operands if each.operator == operator else [each])
    ]
    return flat[0] if len(flat) == 1 else Term(operator, tuple(flat))


def _negated(term: Term) -> Term:
    if term.operator == "not":
        return term.operands[0]
    if term.operator not in _OPPOSITES:
        return Term("not", (term,))
    if term.operator in _CHAINED:
        return _made(_OPPOSITES[term.operator], list(map(_negated, term.operands)))
    return Term(_OPPOSITES[term.operator], tuple(reversed(term.operands)))
