"""How much of a patch a branch has, judged from content alone, so that any merge method counts."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum, auto

from remediation_defs.model.errors import Failure
from remediation_defs.model.patch import FilePatch, Splice, spliced

_Edit = tuple[int, int, str]


class MergeStatus(Enum):
    MERGED = auto()
    ABSENT = auto()  # the file is as planned, without these edits
    REWORKED = auto()  # someone changed the file, and it lacks the planned lines


def made_edits(content: bytes | None, patch: FilePatch) -> frozenset[_Edit] | None:
    """Which of the patch's edits give this content. None if no choice of them does."""
    if content is None:
        return frozenset() if patch.before is None else None
    text, before = content.decode(errors="surrogateescape"), patch.before or ""
    reached: dict[int, frozenset[_Edit]] = {0: frozenset()}
    position = 0
    for edit in sorted(_edits(patch.splices)):
        start, end, new = edit
        options = {before[position:end]: (), before[position:start] + new: (edit,)}
        reached = {
            at + len(option): made.union(added)
            for at, made in reached.items()
            for option, added in options.items()
            if text.startswith(option, at)
        }
        position = end
    return next((made for at, made in reached.items() if text[at:] == before[position:]), None)


def merge_status(content: bytes | None, whole: FilePatch, part: FilePatch) -> MergeStatus:
    """Of a part of the file's whole patch, such as one consumer's."""
    made = made_edits(content, whole)
    if made is not None:
        return MergeStatus.MERGED if _edits(part.splices) <= made else MergeStatus.ABSENT
    now = _lines((content or b"").decode(errors="replace"))
    before, after = _lines(part.before or ""), _lines(part.after)
    changed = [*(after - before), *(before - after)]
    kept = content is not None and all(now[line] == after[line] for line in changed)
    # A patch that only moves lines leaves nothing to recognise it by.
    return MergeStatus.MERGED if kept and (changed or not part.splices) else MergeStatus.REWORKED


def remainder(content: bytes | None, whole: FilePatch, part: FilePatch) -> FilePatch | None:
    """A patch from this content to the same with `part` made too. None if it is there already."""
    if merge_status(content, whole, part) is MergeStatus.MERGED:
        return None
    made = made_edits(content, whole)
    if made is None:
        raise Failure(
            "base_moved",
            f"{whole.path} on the base branch of {whole.repository} is not what was planned on.",
            "Bring any local checkout in line with that branch, then plan again.",
        )
    missing = [s for s in part.splices if (s.start, s.end, s.text) not in made]
    present = [s for s in whole.splices if (s.start, s.end, s.text) in made]
    before = None if content is None else content.decode()
    rewrite = Splice(
        start=0,
        end=len(before or ""),
        text=spliced(whole.before or "", [*present, *missing]),
        consumers=tuple(dict.fromkeys(name for s in missing for name in s.consumers)),
    )
    return whole.model_copy(update={"before": before, "splices": (rewrite,)})


def _edits(splices: Iterable[Splice]) -> set[_Edit]:
    return {(splice.start, splice.end, splice.text) for splice in splices}


def _lines(text: str) -> Counter[str]:
    return Counter(line.strip() for line in text.splitlines() if line.strip())
