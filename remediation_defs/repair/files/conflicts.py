"""What keeps a draft's edits from being made together. Nothing has to be run to see it."""

from collections.abc import Collection, Iterator
from itertools import combinations

from remediation_defs.repair.draft import Draft
from remediation_defs.repair.files.candidates import Candidates
from remediation_defs.repair.files.scan import FileConsumer
from remediation_defs.repair.reasons import Hold, Reason


def obstacles(found: Candidates, draft: Draft, foreign: Collection[str]) -> dict[str, Hold]:
    """The holds that no other method can avoid. `foreign` are the files that are not UTF-8."""

    def holds(key: str) -> Iterator[Hold]:
        # The loop misses a need that it decides later, as in a cycle of views and explores.
        for need in found.needs(key):
            if need in draft.repairs and draft.repairs[need].hold:
                name = found.consumers[need].name
                yield Hold(Reason.UPSTREAM_HELD, f"It is built on {name}, which is held.")
        edits, hold = draft.repairs[key].edits, found.repo.hold
        for edit in edits:
            spot = (edit.path, edit.start)
            if edit.path in foreign:
                yield hold(Reason.UNREADABLE_FILE, "It needs an edit, but is not UTF-8.", spot)
            if any(edit.overlaps(other) for other in edits):
                yield hold(Reason.SHARED_DEFINITION, "Its uses need different edits here.", spot)

    waiting = (key for key, repair in draft.repairs.items() if not repair.hold)
    return {key: hold for key in waiting if (hold := next(holds(key), None))}


def conflicts(found: Candidates, draft: Draft) -> dict[str, Hold]:
    """The consumers in the first conflict over shared text. Settling it may settle others."""
    for key, repair in draft.repairs.items():
        if repair.hold and (editors := editors_of(found, draft, key)):
            return {editors[0]: shared_with(found.consumers[key])}
    editing = {key: repair.edits for key, repair in draft.repairs.items() if repair.edits}
    for first, second in combinations(editing, 2):
        if any(a.overlaps(b) for a in editing[first] for b in editing[second]):
            return {
                first: shared_with(found.consumers[second]),
                second: shared_with(found.consumers[first]),
            }
    return {}


def editors_of(found: Candidates, draft: Draft, key: str) -> list[str]:
    """The other consumers whose edits change this one's own text in a way it did not ask for."""
    own, slots = found.consumers[key].own_text, found.repo.slots
    spots = own | {slots[path].spot for path, _ in own if path in slots}
    wanted = {*found.current(key, draft.rejected).edits, *draft.repairs[key].edits}
    return [
        other
        for other, repair in draft.repairs.items()
        if any((edit.path, edit.start) in spots and edit not in wanted for edit in repair.edits)
    ]


def shared_with(other: FileConsumer) -> Hold:
    detail = f"The text to edit is shared with {other.key}, which the edit does not suit."
    return Hold(Reason.SHARED_DEFINITION, detail)
