"""Changing part of a YAML string in place, whatever its style."""

import json
import re
from collections.abc import Sequence

import yaml

from remediation_defs.consumers.dbt.properties.document import LOADER, Item
from remediation_defs.model.edit import Edit, apply_edits

_UNITS = {
    "'": re.compile(r"''|\S"),
    '"': re.compile(r"\\(?:x..|u....|U........|\r\n|.)|\S", re.DOTALL),
}


def spell(value: object, *, in_flow: bool = False) -> str:
    """One line of YAML that reads as this value, quoted only where it must be."""
    if isinstance(value, dict):
        pairs = (f"{spell(k, in_flow=True)}: {spell(v, in_flow=True)}" for k, v in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(spell(item, in_flow=True) for item in value) + "]"
    if isinstance(value, str) and value.isprintable():
        if _reads_as(value, in_flow) == value:
            return value
        if '"' in value or "\\" in value:
            return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=False)


def rewrite(item: Item, spans: Sequence[Edit]) -> tuple[Edit, ...]:
    """Edits after which the scalar reads with these spans replaced. Empty if none is safe."""
    node, document = item.node, item.document
    wanted, raw = apply_edits(node.value, spans), document.text[node.body : node.end]
    inside = _mapped(raw, node.style, node.value, spans)
    block = node.style in ("|", ">")
    if inside is not None:
        found = _reads_as(apply_edits(raw, inside), node.in_flow)
        if found == wanted or (block and _words(found) == _words(wanted)):
            return tuple(edit.moved(document.path, node.body) for edit in inside)
    if block:
        return ()
    return (Edit(document.path, node.body, node.end, spell(wanted, in_flow=node.in_flow)),)


def _words(value: object) -> list[list[str]]:
    # Read apart from its file, a block scalar may differ in its margin and its last newline.
    return [line.split() for line in str(value).strip().splitlines()]


def _reads_as(raw: str, in_flow: bool) -> object:
    try:
        (value,) = yaml.load(f"[{raw}]" if in_flow else f"- {raw}", LOADER)
    except (yaml.YAMLError, ValueError):
        return None
    return value


def _mapped(raw: str, style: str, value: str, spans: Sequence[Edit]) -> list[Edit] | None:
    """Spans of the value as spans of its source. Folding changes only white space."""
    marks = [index for index, char in enumerate(value) if not char.isspace()]
    units = _visible(raw, style)
    if len(marks) != len(units) or not marks:
        return None
    starts = {mark: unit[0] for mark, unit in zip(marks, units, strict=True)}
    ends = {mark + 1: unit[1] for mark, unit in zip(marks, units, strict=True)}

    def place(index: int, first: dict[int, int], second: dict[int, int]) -> int:
        if index in first or index in second:
            return first[index] if index in first else second[index]
        before = max((end for end in ends if end < index), default=None)
        return units[0][0] if before is None else ends[before] + index - before

    mapped = []
    for span in spans:
        first, text = place(span.start, starts, ends), span.text
        last = first if span.start == span.end else place(span.end, ends, starts)
        if style == "'":
            text = text.replace("'", "''")
        elif style == '"':
            text = json.dumps(text, ensure_ascii=False)[1:-1]
        elif style == "|" and "\n" in text:
            margin = raw[raw.rfind("\n", 0, units[0][0]) + 1 : units[0][0]]
            text = text.replace("\n", ("\r\n" if "\r\n" in raw else "\n") + margin)
        mapped.append(Edit.in_text(first, last, text))
    return mapped


def _visible(raw: str, style: str) -> list[tuple[int, int]]:
    """Where each character of the value that is not white space is written."""
    if style in _UNITS:
        return [
            unit.span()
            for unit in _UNITS[style].finditer(raw, 1, len(raw) - 1)
            if len(unit[0]) == 1 or style == "'" or str(_reads_as(f'"{unit[0]}"', False)).strip()
        ]
    start = (raw.find("\n") + 1 or len(raw)) if style else 0
    return [unit.span() for unit in re.compile(r"\S").finditer(raw, start)]
