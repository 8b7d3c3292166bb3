"""Review without GitHub: branches in a clone under the state folder."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from remediation_defs.delivery.reviews import BRANCH, review_of
from remediation_defs.model.effect import Effect, Receipt, Status
from remediation_defs.model.errors import Failure
from remediation_defs.model.kind import Performer
from remediation_defs.model.patch import FilePatch
from remediation_defs.model.plan import Delivery
from remediation_defs.model.values import digest_of
from remediation_defs.report.commit import commit_message
from remediation_defs.report.markdown import review_text
from resources.git.author import Author
from resources.git.checkout import locate, pin, read_files
from resources.git.review_clone import ReviewClone
from resources.services import Services

_OUR_COMMITS = "review_commits"  # in the ledger: each commit that we made -> its base


def branch_performers(services: Services) -> Mapping[str, Performer]:
    return {BRANCH: _Branches(services)}


@dataclass(frozen=True)
class _Branches:
    """Each effect brings its review's branch up to the patches released so far, or removes it."""

    services: Services

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        return digest_of([delivery.plan.digest, delivery.decisions])

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        review = review_of(effect)
        repository, branch = self.services.settings.repository(review.repository), review.branch
        if not (patches := review.released(delivery)):
            return self._remove(effect, "This plan releases no patch for it: merge no copy of it.")
        base = delivery.plan.impact.commits[repository.name]
        clone = ReviewClone.of(self.services.home, repository.name)
        with self.services.ledger.leases.hold(f"the clone of {repository.name}"):
            clone.fetch(locate(self.services.home, repository, base), base)
            head = clone.head(branch)
            if head and not self._base_of(head):
                return _left_alone(effect, clone, head)
            commit = self._commit(clone, delivery, head or clone.former_head(branch), base, patches)
            clone.move(branch, commit, expected=head)
            _read_back(clone, branch, patches)
        fetch = shlex.join(["git", "fetch", str(clone.folder), f"{branch}:{branch}"])
        return effect.receipt(
            Status.SUCCEEDED,
            f"Branch {branch} is at {commit[:12]}.",
            self._write_review(delivery).as_uri(),
            branch=branch,
            commit=commit,
            base=base,
            clone=str(clone.folder),
            repository=repository.name,
            fetch=fetch,
        )

    def withdraw(self, effect: Effect, delivery: Delivery) -> Receipt:
        home, review = self.services.home, review_of(effect)
        repository = self.services.settings.repository(review.repository)
        read = partial(read_files, home, repository, pin(home, repository).commit)
        merged = review.merged_paths(delivery, read)
        remark = "Copies that you fetched stay."
        if merged:
            remark += f" Already merged, and not rolled back: {', '.join(merged)}."
        return self._remove(effect, remark).model_copy(update={"data": {"merged": merged}})

    def _remove(self, effect: Effect, remark: str) -> Receipt:
        review = review_of(effect)
        clone = ReviewClone.of(self.services.home, review.repository)
        with self.services.ledger.leases.hold(f"the clone of {review.repository}"):
            head = clone.head(review.branch)
            if head and not self._base_of(head):
                return _left_alone(effect, clone, head)
            if head:
                clone.delete(review.branch, expected=head)
        detail = f"Branch {review.branch} is removed from our clone. {remark}"
        return effect.receipt(Status.SUCCEEDED, detail)

    def _commit(
        self,
        clone: ReviewClone,
        delivery: Delivery,
        head: str | None,
        base: str,
        patches: Sequence[FilePatch],
    ) -> str:
        tree = clone.tree(base, patches)
        old_base = self._base_of(head) if head else None
        if head and old_base == base and clone.tree_of(head) == tree:
            return head
        # Growing the branch keeps it a fast-forward for whoever has fetched it.
        grows = head and old_base and clone.is_ancestor(old_base, base)
        parents = clone.independent([head, base]) if head and grows else [base]
        message = commit_message(delivery, patches)
        author = Author.of(self.services.home, self.services.settings.commits)
        commit = clone.commit(tree, parents, message, delivery.migration.created_at, author)
        self.services.ledger.values.put(_OUR_COMMITS, {commit: base})
        return commit

    def _base_of(self, commit: str) -> str | None:
        """None for a commit that is not ours. Its author and message could not tell us that."""
        return self.services.ledger.values.get(_OUR_COMMITS, [commit]).get(commit)

    def _write_review(self, delivery: Delivery) -> Path:
        path = self.services.home.root / "reviews" / f"{delivery.migration.id}.md"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(review_text(delivery).encode())
        return path


def _read_back(clone: ReviewClone, branch: str, patches: Sequence[FilePatch]) -> None:
    for patch in patches:
        if clone.read(f"refs/heads/{branch}", patch.path) != patch.after.encode():
            raise Failure("read_back_failed", f"{patch.path} on {branch} is not as planned.")


def _left_alone(effect: Effect, clone: ReviewClone, head: str) -> Receipt:
    return effect.receipt(
        Status.SKIPPED,
        f"{review_of(effect).branch} in {clone.folder} has someone else's commit, "
        f"{head[:12]}, so it was left alone. `remediate diff` prints the patch.",
    )
