"""What the repair loop needs from each tool whose code reads tables."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from remediation_defs.model.edit import Edit
from remediation_defs.model.patch import FilePatch
from remediation_defs.model.relation import Relation
from remediation_defs.model.stages import Verification
from remediation_defs.repair.draft import Checked, Coverage, Draft, Rejected, Repair, Upstream
from remediation_defs.repair.reasons import Hold


@dataclass(frozen=True)
class Discovered:
    """One consumer, with what it reads and builds."""

    id: str
    name: str
    reads: frozenset[Relation] = frozenset()
    builds: Relation | None = None
    needs: tuple[str, ...] = ()  # the IDs of other consumers of this tool that it is built on
    listed: bool = True  # False if it is worth a verdict only for a fault of its own


class ConsumerSource(ABC):
    """The consumers of one tool. `RepairLoop` calls these methods in the order they stand."""

    attempts = 50  # rounds of verification in which a failed repair may be replaced by another

    @abstractmethod
    def discover(self, upstream: Upstream) -> Iterable[Sequence[Discovered]]:
        """The consumers that the change may reach, in groups, each after those that it reads.

        `upstream` grows as the loop decides each group.
        """

    def held_inputs(self, consumer: Discovered, upstream: Upstream) -> list[Relation]:
        """The held tables without which nothing can be said of this consumer."""
        return sorted(consumer.reads & upstream.broken)

    @abstractmethod
    def candidates(
        self, consumer: Discovered, upstream: Upstream, rejected: Rejected
    ) -> Iterator[Repair]:
        """Possible repairs, best first. The loop takes the first that is not held or rejected.

        A consumer with no candidate gets no verdict.
        """

    def revise(self, draft: Draft) -> bool:
        """Looks at all repairs together, and may add edits to metadata such as YAML.

        Returns True if it has added to `draft.rejected`, so that the loop has to start again.
        """
        return False

    def edits_in(self, consumer: str, patches: Iterable[FilePatch]) -> tuple[Edit, ...]:
        """A consumer's part of some patches, with paths as its own repairs write them."""
        return tuple(
            Edit(patch.path, splice.start, splice.end, splice.text)
            for patch in patches
            for splice in patch.splices
            if consumer in splice.consumers
        )

    def verify(self, draft: Draft) -> Checked:
        """Runs the patched code and compares. It must believe nothing that a repair claims."""
        return Checked(draft.repairs)

    def reject(self, draft: Draft, consumer: str, failure: Hold) -> None:
        """Rules out the repair that failed, so that the loop takes the next candidate."""
        failed = draft.rejected.failed.setdefault(consumer, {})
        failed[draft.repairs[consumer].method] = failure

    @abstractmethod
    def report(self, draft: Draft, earlier: Verification) -> Verification:
        """The earlier tools' results, with this one's findings, patches and files added."""

    def coverage(self, draft: Draft) -> Coverage:
        """The files that it has judged. Any other file that names the change is held."""
        return Coverage()
