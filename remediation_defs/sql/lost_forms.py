"""Code that looks at a part of a value which its new type does not store.

The text '007' is stored as the number 7, and `jsonb` sorts an object's keys. A cast back gives the
stored value, so that code which only passes it on, groups or joins by it agrees with the table.
Code such as `left(zip, 2)` does not, even if no row shows that today.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import SqlglotError

from remediation_defs.sql.names import word_pattern
from resources.engines.ddl.casts import is_number, same_family
from resources.sql_parsing import parse_sql

_PASSES_ON = (exp.Paren, exp.Coalesce, exp.Nullif, exp.Case, exp.If, exp.Min, exp.Max, exp.Window)
_TIDIES = (exp.Trim, exp.Upper, exp.Lower)
_MATCHES = (exp.EQ, exp.NEQ, exp.In, exp.NullSafeEQ, exp.NullSafeNEQ)
_PADDED_NUMBER = re.compile(r"[+-]?0\d[\d.]*|\+[\d.]+")
_READS_THE_ORDER = re.compile(r"(?i)json_(?:object_keys|keys|each)")
_WALKS_A_DICT = r"\.(?:keys|values|items|popitem)\(\)|\b(?:dumps?|iter|json_normalize)\("
_TIME_OF_DAY = re.compile(r"(?i)hour|minute|second|hh24|\bas time\b")


@dataclass(frozen=True)
class LostForm:
    what: str
    # Given a value and the expression around it: True if that reads the lost part, False if it
    # does not, and None if it passes the value on.
    reads: Callable[[exp.Expr, exp.Expr], bool | None]
    read_by_settings: tuple[str, ...] = ()  # the dbt configs whose column needs the lost part
    read_by_python: str = ""  # a pattern for code that may look at the lost part of a fetched value


def lost_form(old: str, new: str) -> LostForm | None:
    """Rounding is left out: it is measured on the rows, and bounded by a tolerance."""
    old, new = old.lower(), new.lower()
    if same_family(old, "text") and is_number(new):
        return LostForm("leading zeros", _reads_digits)
    if new == "jsonb" and (old == "json" or same_family(old, "text")):
        return LostForm("the order of keys", _reads_json_text, read_by_python=_WALKS_A_DICT)
    if old.startswith("timestamp") and new == "date":
        # A snapshot would miss the second update of a day.
        return LostForm("the time of day", _reads_time, ("updated_at",))
    return None


def follow(sql: str, names: Iterable[str], form: LostForm, dialect: str) -> tuple[str, set[str]]:
    """Why the SQL depends on the lost form, or "", and all names under which it has the values.

    It goes by names, which also follow a value through a cast, where a binding ends.
    """
    known = {name.lower() for name in names}
    if not (named := word_pattern(known).search(sql)):
        return "", known
    try:
        columns = [each for tree in parse_sql(sql, dialect) for each in tree.find_all(exp.Column)]
    except SqlglotError:
        return lost_in(f"SQL that names {named[0]}", form), known
    pending = sorted(known)
    for name in pending:
        for column in (each for each in columns if each.name.lower() == name):
            node: exp.Expr = column
            while node.parent and (reads := _step(node, node.parent, form)) is None:
                node = node.parent
            if node.parent and reads:
                return lost_in(f"`{node.parent.sql(dialect)[:60]}`", form), known
            if isinstance(node.parent, exp.Alias) and node.parent.alias.lower() not in known:
                known.add(node.parent.alias.lower())
                pending.append(node.parent.alias.lower())
    return "", known


def setting_problem(config: Mapping[str, object], names: Iterable[str], form: LostForm) -> str:
    """Why a node's config depends on the lost form of the columns with these names, or ""."""
    for setting in form.read_by_settings:
        value = str(config.get(setting) or "")
        if any(word_pattern([name]).search(value) for name in names):
            return lost_in(f"`{setting}: {value}`", form)
    return ""


def lost_in(code: str, form: LostForm) -> str:
    return (
        f"{code} may depend on {form.what}, which the new type does not store. "
        "No cast restores that in later rows."
    )


def _step(value: exp.Expr, around: exp.Expr, form: LostForm) -> bool | None:
    if isinstance(around, _PASSES_ON):
        return None
    if isinstance(around, exp.Pivot) and value.arg_key == "expressions":
        return True  # Its values become the names of columns.
    computes = isinstance(around, exp.Func | exp.Binary | exp.Predicate | exp.Bracket)
    if not computes or isinstance(around, exp.Is | exp.Count):
        return False
    return form.reads(value, around)


def _reads_digits(value: exp.Expr, around: exp.Expr) -> bool | None:
    if isinstance(around, exp.Cast):
        return None if around.is_type(*exp.DataType.TEXT_TYPES) else False
    if isinstance(around, _MATCHES):
        others = (each for each in around.iter_expressions() if each.is_string)
        return any(_PADDED_NUMBER.fullmatch(each.name) for each in others)
    return None if isinstance(around, _TIDIES) and not around.expression else True


def _reads_json_text(value: exp.Expr, around: exp.Expr) -> bool | None:
    if isinstance(around, exp.Cast):
        return None if around.is_type("json") else not around.is_type("jsonb")
    if isinstance(around, exp.JSONExtract):
        return None
    name = around.name if isinstance(around, exp.Anonymous) else around.key
    return not name.lower().startswith("json") or bool(_READS_THE_ORDER.match(around.sql()))


def _reads_time(value: exp.Expr, around: exp.Expr) -> bool | None:
    if isinstance(around, exp.Cast) and around.to.sql().lower().startswith("timestamp"):
        return None
    return bool(_TIME_OF_DAY.search(around.sql().replace(value.sql(), "")))
