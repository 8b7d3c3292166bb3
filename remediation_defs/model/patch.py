"""File edits that belong to consumers."""

from collections.abc import Collection, Iterable

from remediation_defs.model.edit import Edit, apply_edits
from remediation_defs.model.values import Value


class Splice(Value):
    """Replace `before[start:end]` with `text`. Offsets count code points."""

    start: int
    end: int
    text: str
    consumers: tuple[str, ...] = ()  # IDs of the consumers that need it


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Apply splices, each once. Raises ValueError if two different ones overlap."""
    return apply_edits(text, (Edit.in_text(s.start, s.end, s.text) for s in splices))


class FilePatch(Value):
    """All edits to one UTF-8 file. Its BOM and line endings are part of the text."""

    repository: str
    path: str  # from the repository's root
    before: str | None  # None for a new file
    splices: tuple[Splice, ...]

    @property
    def after(self) -> str:
        return spliced(self.before or "", self.splices)


def patched_consumers(patches: Iterable[FilePatch]) -> set[str]:
    return {name for patch in patches for splice in patch.splices for name in splice.consumers}


def patches_for(patches: Iterable[FilePatch], consumers: Collection[str]) -> tuple[FilePatch, ...]:
    """The part of each patch that these consumers need."""
    kept = []
    for patch in patches:
        splices = tuple(s for s in patch.splices if any(c in consumers for c in s.consumers))
        if splices:
            kept.append(patch.model_copy(update={"splices": splices}))
    return tuple(kept)
