"""Which consumers' patches are right only together."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from remediation_defs.model.consumer import Finding
from remediation_defs.model.patch import FilePatch


def tied_groups(
    findings: Sequence[Finding],
    patches: Iterable[FilePatch],
    members: Collection[str],
    also: Iterable[Collection[str]] = (),
) -> list[tuple[str, ...]]:
    """The members, grouped where they share an edit or one reads a name that another changes.

    Groups and their members are in the order of the findings. `also` gives further ties.
    """
    groups = {name: {name} for name in members}
    for tie in (*_same_edits(patches), *_passed_names(findings, groups), *also):
        parts = sorted((groups[name] for name in tie if name in groups), key=len, reverse=True)
        for part in parts[1:]:
            if part is not parts[0]:
                parts[0] |= part
                groups.update(dict.fromkeys(part, parts[0]))
    ordered: dict[int, list[str]] = {}
    for finding in findings:
        if group := groups.get(finding.consumer.id):
            ordered.setdefault(id(group), []).append(finding.consumer.id)
    return [tuple(group) for group in ordered.values()]


def _same_edits(patches: Iterable[FilePatch]) -> Iterator[list[str]]:
    """One edit may be listed once for each consumer that needs it."""
    for patch in patches:
        users: dict[tuple[int, int, str], list[str]] = {}
        for splice in patch.splices:
            users.setdefault((splice.start, splice.end, splice.text), []).extend(splice.consumers)
        yield from users.values()


def _passed_names(findings: Sequence[Finding], members: Collection[str]) -> Iterator[list[str]]:
    """Each member, with the nearest members whose changed outputs reach it."""
    by_id = {finding.consumer.id: finding for finding in findings}
    for name in members:
        tie, seen, stack = [name], set(), list(by_id[name].consumer.upstreams)
        while stack:
            upstream = by_id.get(stack.pop())
            if upstream is None or not upstream.outputs or upstream.consumer.id in seen:
                continue
            seen.add(upstream.consumer.id)
            if upstream.consumer.id in members:
                tie.append(upstream.consumer.id)
            else:
                stack += upstream.consumer.upstreams
        yield tie
