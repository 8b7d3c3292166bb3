"""Finding the bytes in a file that a rewrite of rendered SQL stands for."""

import json
import re
from collections.abc import Iterable, Mapping
from itertools import pairwise

from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from remediation_defs.model.edit import Edit, apply_edits
from remediation_defs.repair.files.scan import RepoFiles, Scan, Slot
from remediation_defs.repair.files.script_text import PERCENT_PARAMETER
from remediation_defs.repair.files.traced import Mode, Origin, Traced
from remediation_defs.sql.schemas import Schemas


def place(sql: Traced, rewrites: Iterable[Edit], scan: Scan, repo: RepoFiles) -> set[Edit] | None:
    """None if some rewrite has no place where it may be written."""
    edits = set()
    for rewrite in (_unquoted(each, sql.text, repo.schemas) for each in rewrites):
        origin = _origin(sql, rewrite, scan)
        if origin is None:
            return None
        if origin.mode is Mode.BORROWED:
            continue
        if "%" in rewrite.text and PERCENT_PARAMETER.search(repo.texts.get(origin.path, "")):
            return None  # The driver would take it for a parameter.
        places = [origin]
        for mirror in scan.mirrors.get((origin.path, origin.start), []) if rewrite.name else []:
            copy = _origin(mirror, Edit.in_text(0, len(mirror.text), "", rewrite.name), scan)
            if copy is None:
                return None
            places.append(copy)
        for found in places:
            text = _escaped(rewrite.text, found.quote, repo.texts.get(found.path, ""))
            if found.path.endswith(".ipynb"):  # The literal is itself inside a JSON string.
                text = json.dumps(text.replace("\r", ""), ensure_ascii=False)[1:-1]
            elif found.quote == "r'" and found.path.endswith((".yml", ".yaml")):
                text = text.replace("'", "''")
            edits.add(Edit(found.path, found.start, found.end, text))
    return _written_out(edits, repo.slots)


def _unquoted(rewrite: Edit, text: str, schemas: Schemas) -> Edit:
    """Leave an identifier's quotes alone: they may be escaped, or not written at all."""
    old, new = text[rewrite.start : rewrite.end], rewrite.text
    if not (rewrite.name and old[:1] in ('"', "`") and new[:1] in ('"', "`")):
        return rewrite
    name = new[1:-1]
    if schemas.written_in and name.islower():  # That dialect may keep such a name in capitals.
        name = normalize_identifiers(exp.to_identifier(name), schemas.written_in).name
    return Edit.in_text(rewrite.start + 1, rewrite.end - 1, name, rewrite.name)


def _origin(sql: Traced, rewrite: Edit, scan: Scan) -> Origin | None:
    if rewrite.start == rewrite.end:
        return _gap(sql, rewrite, scan)
    origins = [origin for origin in sql.origins[rewrite.start : rewrite.end] if origin]
    if len(origins) < rewrite.end - rewrite.start:
        return None
    if any((a.path, a.end) != (b.path, b.start) for a, b in pairwise(origins)):
        return None
    first = origins[0]
    if (first.path, first.start) in scan.pinned or (
        first.mode in (Mode.NAME, Mode.ITEM) and not rewrite.name
    ):
        return None
    return first._replace(end=origins[-1].end)


def _gap(sql: Traced, rewrite: Edit, scan: Scan) -> Origin | None:
    def free(origins: Iterable[Origin | None]) -> list[Origin]:
        return [o for o in origins if o and (o.path, o.start) not in scan.pinned]

    at = rewrite.start
    left = [o._replace(start=o.end) for o in free(sql.origins[max(at - 1, 0) : at])]
    right = [o._replace(end=o.start) for o in free(sql.origins[at : at + 1])]
    anchors = free(origin for position, origin in sql.anchors if position == at)
    if own := [o for o in (left if rewrite.closes else right) if o.mode is Mode.ITEM]:
        written = {(o.path, o.start) for o in sql.origins if o and o.mode is Mode.ITEM}
        return None if written & set(scan.mirrors) else own[0]
    order = [*left, *anchors, *right] if rewrite.closes else [*right, *anchors[::-1], *left]
    return next((origin for origin in order if origin.mode in (Mode.TEXT, Mode.BORROWED)), None)


def _escaped(text: str, quote: str, file: str) -> str:
    """As it must be written in that literal. The file is read again, so a slip cannot pass."""
    mark = quote.removeprefix("r")
    if len(mark) == 1:
        text = re.sub(r"\s*\n\s*", " ", text)
    elif "\r\n" in file:
        text = text.replace("\n", "\r\n")
    needed = quote in ('"', "'") or (quote == '"""' and text.endswith('"'))
    return text.replace(mark[0], "\\" + mark[0]) if needed else text


def _written_out(edits: set[Edit], slots: Mapping[str, Slot]) -> set[Edit]:
    result = {edit for edit in edits if edit.path not in slots}
    for path in {edit.path for edit in edits - result}:
        slot = slots[path]
        text = apply_edits(slot.text, (edit for edit in edits if edit.path == path))
        result.add(Edit(*slot.spot, slot.spot[1], slot.opening + text + slot.closing))
        result.update(slot.along)
    return result
