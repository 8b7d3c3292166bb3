"""What a Python expression is known to be, without running it."""

import ast
import re
import textwrap
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from remediation_defs.kinds.schema_change.change_files.tokens import UNKNOWN

Scope = ChainMap[str, object]


@dataclass(frozen=True)
class Call:
    path: str  # such as `alembic.op.get_bind().execute`
    args: tuple[object, ...] = ()
    keywords: Mapping[str, object] = field(default_factory=dict)
    line: int = field(default=0, compare=False)
    after: "Call | None" = None  # the call before it in a chain

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    @property
    def is_complete(self) -> bool:
        """Whether every argument is written out, and none is in `*args` or `**options`."""
        return "*" not in self.keywords

    def get(self, position: int, keyword: str, default: object = None) -> object:
        given = self.args[position] if position < len(self.args) else default
        return self.keywords.get(keyword, given)


@dataclass(frozen=True)
class Symbol:
    """A value that is known only by how it was reached."""

    path: str
    call: Call | None = None  # the last one on the way


@dataclass(frozen=True, eq=False)
class Function:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope


ANYTHING = Symbol("?")
_LONGEST = 2_000_000  # a value that is doubled again and again would otherwise fill the memory
_PERCENT = re.compile(r"%(?:\((\w+)\))?[sdr]")
_BRACES = re.compile(r"\{\{|\}\}|\{(\w*)[^{}]*\}")


def call_of(value: object) -> Call | None:
    """The call whose result this is."""
    return value.call if isinstance(value, Symbol) and value.path.endswith("()") else None


def in_text(value: object) -> str:
    return str(value) if isinstance(value, str | int | float) else UNKNOWN


def bounded(value: object) -> object:
    return ANYTHING if isinstance(value, str | list) and len(value) > _LONGEST else value


def added(left: object, right: object) -> object:
    if isinstance(left, list):
        return bounded([*left, *(right if isinstance(right, list) else [ANYTHING])])
    if isinstance(left, str) or isinstance(right, str):
        return bounded(in_text(left) + in_text(right))
    return ANYTHING


def with_percent(template: str, values: object) -> object:
    rest = iter(values if isinstance(values, list) else [values])
    named = values if isinstance(values, dict) else {}
    return bounded(
        _PERCENT.sub(lambda m: in_text(named.get(m[1]) if m[1] else next(rest, None)), template)
    )


def string_method(text: str, call: Call) -> object:
    if call.name == "format":
        return bounded(_formatted(text, call.args, call.keywords))
    if call.name in ("strip", "lstrip", "rstrip", "lower", "upper") and not call.args:
        return getattr(text, call.name)()
    if call.name == "join" and isinstance(items := call.get(0, ""), list):
        return bounded(text.join(map(in_text, items)))
    return ANYTHING


def dedented(call: Call) -> str | None:
    text = call.get(0, "text")
    is_dedent = call.path in ("textwrap.dedent", "inspect.cleandoc") and isinstance(text, str)
    return textwrap.dedent(str(text)) if is_dedent else None


def _formatted(template: str, args: Sequence[object], keywords: Mapping[str, object]) -> str:
    numbered, rest = {str(index): value for index, value in enumerate(args)}, iter(args)

    def filled(found: re.Match[str]) -> str:
        if found[1] is None:
            return found[0][0]
        value = {**numbered, **keywords}.get(found[1]) if found[1] else next(rest, None)
        return in_text(value) if found[0] == f"{{{found[1]}}}" else UNKNOWN

    return _BRACES.sub(filled, template)
