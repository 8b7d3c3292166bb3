"""Edits to text that several entries use through a YAML anchor.

Where every user wants the same edit it is made once, at the anchor. Otherwise the anchor keeps
what its own entry wants, and each alias that wants something else gives way to an edited copy.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from remediation_defs.consumers.dbt.properties.document import (
    Document,
    Item,
    Route,
    Written,
)
from remediation_defs.model.edit import Edit, apply_edits

_ANCHOR = re.compile(r"(?<=- )&\S+\s+(?=\w)|(?:(?<!-) )?&[^\s,\[\]{}]+")


@dataclass(frozen=True)
class Proposal:
    owner: str  # the consumer whose patch it joins
    subject: str  # the node whose shift calls for it
    edits: tuple[Edit, ...]
    item: Item | None = None  # what it edits, if that is YAML


@dataclass(frozen=True)
class _Wish:
    edit: Edit
    node: Written
    route: Route
    proposal: Proposal


class _NoCopyError(Exception):
    """The anchored text cannot stand where its alias does."""


def settle(proposals: Sequence[Proposal]) -> tuple[list[Proposal], list[Proposal]]:
    """The edits to make, and the proposals that would change another user's meaning."""
    accepted, refused = [], []
    wishes = defaultdict[Document, list[_Wish]](list)
    for proposal in proposals:
        if (item := proposal.item) and item.document.aliases:
            wishes[item.document] += [
                _Wish(edit, item.node, item.route, proposal) for edit in proposal.edits
            ]
        else:
            accepted.append(proposal)
    for document, found in wishes.items():
        file = _File(document, found)
        try:
            copies = list(file.copies())
        except _NoCopyError:
            refused += [wish.proposal for wish in file.disputed]
            accepted += [replace(wish.proposal, edits=(wish.edit,)) for wish in file.agreed]
        else:
            accepted += [replace(w.proposal, edits=(w.edit,)) for w in file.on(())] + copies
    return accepted, refused


class _File:
    def __init__(self, document: Document, wishes: Sequence[_Wish]) -> None:
        self.document = document
        wanted = defaultdict[Edit, set[Route]](set)
        for wish in wishes:
            wanted[wish.edit].add(wish.route)
        self.agreed: list[_Wish] = []
        self.disputed: list[_Wish] = []
        for wish in wishes:
            unanimous = wanted[wish.edit] >= document.routes[wish.node]
            orphans = any(
                _removes(wish, alias.target) and not any(_removes(w, alias) for w in wishes)
                for alias in document.aliases
            )
            (self.agreed if unanimous and not orphans else self.disputed).append(wish)

    def on(self, route: Route) -> list[_Wish]:
        """The edits that text gets when it is reached this way."""
        return self.agreed + [wish for wish in self.disputed if wish.route == route]

    def copies(self) -> Iterator[Proposal]:
        for alias, target, causes in self._detached((), self.document.root.node):
            edit = replace(self._copy((), alias, target), path=self.document.path)
            yield from (replace(wish.proposal, edits=(edit,)) for wish in causes)

    def _detached(
        self, route: Route, within: Written
    ) -> Iterator[tuple[Written, Written, list[_Wish]]]:
        """The aliases that their anchor no longer suits, and the wishes behind that."""
        for alias in self.document.aliases if self.disputed else ():
            target, inside = alias.target, within.start <= alias.start < within.end
            if not target or not inside or any(_removes(w, alias) for w in self.on(route)):
                continue
            own, anchors = self._under((*route, alias.start), target), self._under((), target)
            removals = [wish for wish in self.on(()) if _removes(wish, target)]
            if removals or own.keys() != anchors.keys():
                yield alias, target, [*removals, *own.values(), *anchors.values()]

    def _under(self, route: Route, node: Written) -> dict[tuple[Route, Edit], _Wish]:
        found = {}
        for wish in self.disputed:
            rest = wish.route[len(route) :]
            place = rest[0] if rest else wish.node.start
            if wish.route[: len(route)] == route and node.start <= place < node.end:
                found[rest, wish.edit] = wish
        return found

    def _copy(self, route: Route, alias: Written, target: Written) -> Edit:
        document, route = self.document, (*route, alias.start)
        is_block = target.kind != "scalar" and not target.style
        start, end = target.body, target.end
        if is_block:
            start, end = document.line_start(target.children[0].start), document.next_line(end)
            start = min(start, document.next_line(target.start))
        text = apply_edits(document.text[:end], self._spans(route, target, start))[start:]
        if is_block and not alias.in_flow:
            return self._placed(alias, text)
        leaves_block = alias.in_flow and not (target.in_flow or target.style)
        if "\n" in text or is_block or (leaves_block and re.search(r"[,\[\]{}]", text)):
            raise _NoCopyError
        return Edit.in_text(alias.start, alias.end, text)

    def _spans(self, route: Route, target: Written, start: int) -> set[Edit]:
        inside = [w for w in self.on(route) if target.start <= w.node.start < target.end]
        spans = {Edit.in_text(max(w.edit.start, start), w.edit.end, w.edit.text) for w in inside}
        spans |= {self._copy(route, alias, to) for alias, to, _ in self._detached(route, target)}
        for node in self.document.anchored:
            # An anchor may be defined only once.
            if start <= node.start < target.end and not any(_removes(w, node) for w in inside):
                mark = _ANCHOR.search(self.document.text, node.start - 2)
                spans |= {Edit.in_text(*mark.span(), "")} if mark else set()
        return spans

    def _placed(self, alias: Written, text: str) -> Edit:
        """Lines of a block, in place of an alias and indented under its key or dash."""
        document = self.document
        lines = text.rstrip().splitlines()
        code = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
        old = min((len(line) - len(line.lstrip()) for line in code), default=0)
        head = document.text[document.line_start(alias.start) : alias.start]
        tail = document.text[alias.end : document.next_line(alias.end)].rstrip()
        after_key = bool(head.strip("- "))
        margin = " " * (len(head) - len(head.lstrip("- ")) + 2 * after_key)
        lines = [margin + line[:old].lstrip() + line[old:] if line else "" for line in lines]
        block = document.newline.join(lines)
        if not after_key and not tail:
            return Edit.in_text(alias.start, alias.end, block.lstrip())
        start = alias.start - (len(head) - len(head.rstrip()))
        return Edit.in_text(start, alias.end + len(tail), tail + document.newline + block)


def _removes(wish: _Wish, node: Written | None) -> bool:
    return node is not None and wish.edit.start <= node.start < wish.edit.end
