"""The texts that a template's `{% if %}` blocks can give, in Jinja and in Liquid."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from math import prod

from remediation_defs.repair.files.traced import HOLE, Traced, joined

_TAG = re.compile(
    r"\{%[-+]?\s*(if|unless|case|elif|elsif|when|else|endif|endunless|endcase)\b(.*?)-?%\}",
    re.DOTALL,
)
_MOST = 16


@dataclass
class _Choice:
    test: str
    arms: list[list["Traced | _Choice"]] = field(default_factory=lambda: [[]])
    complete: bool = False  # it has an `else`


def branches(template: Traced) -> list[Traced]:
    """Every combination of arms or, if those are many, enough to show each arm once."""
    root = _parse(template)
    if root is None:
        return [template.sub(_TAG, lambda match: HOLE)]
    routes = list(_routes(root.arms[0], {}))
    sizes: dict[str, int] = {}
    for route in routes:
        sizes.update({test: max(arm + 1, sizes.get(test, 0)) for test, arm in route.items()})
    if prod(sizes.values()) <= _MOST:
        routes = [dict(zip(sizes, a, strict=True)) for a in product(*map(range, sizes.values()))]
    return list(dict.fromkeys(_render(root.arms[0], route) for route in routes))


def _parse(template: Traced) -> _Choice | None:
    stack, position = [_Choice("")], 0
    for match in _TAG.finditer(template.text):
        word, top = match[1], stack[-1]
        top.arms[-1].append(template.cut(position, match.start()))
        position = match.end()
        if word in ("if", "unless", "case"):
            stack.append(_Choice(word + " ".join(match[2].split())))
            top.arms[-1].append(stack[-1])
        elif len(stack) == 1:
            return None
        elif word.startswith("end"):
            if top.test.startswith("case"):
                del top.arms[0]  # what stands before the first `when` is never rendered
            if not top.complete:
                top.arms.append([])
            stack.pop()
        else:
            top.arms.append([])
            top.test += match[2]
            top.complete = word == "else"
    stack[-1].arms[-1].append(template.cut(position))
    return stack[0] if len(stack) == 1 else None


def _routes(parts: list[Traced | _Choice], taken: dict[str, int]) -> Iterator[dict[str, int]]:
    for part in parts:
        if isinstance(part, _Choice):
            for number, arm in enumerate(part.arms):
                yield {**taken, part.test: number}
                yield from _routes(arm, {**taken, part.test: number})


def _render(parts: list[Traced | _Choice], route: Mapping[str, int]) -> Traced:
    return joined(
        _render(part.arms[: route.get(part.test, 0) + 1][-1], route)
        if isinstance(part, _Choice)
        else part
        for part in parts
    )
