"""Review branches: one for each repository, in a clone under the state folder."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from remediation_defs.model.consumer import Verdict
from remediation_defs.model.effect import Effect, Receipt, Status
from remediation_defs.model.errors import Failure
from remediation_defs.model.kind import Performer
from remediation_defs.model.migration import Migration
from remediation_defs.model.patch import FilePatch, patches_for
from remediation_defs.model.plan import Delivery
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.model.stages import Verification
from remediation_defs.model.values import digest_of
from remediation_defs.report.commit import commit_message
from remediation_defs.report.diff import released_patches
from remediation_defs.report.markdown import review_text
from resources.git.checkout import locate, pin, read_files
from resources.git.review_clone import ReviewClone
from resources.services import Services

BRANCH = "review_branch"
_OUR_COMMITS = "review_commits"  # in the ledger: each commit that we made -> its base


def branch_name(migration_id: str) -> str:
    return f"remediation/{migration_id}"


def branch_effects(migration: Migration, verification: Verification) -> tuple[Effect, ...]:
    """One for each repository with a patch, and one for each held consumer's patch in it."""
    held = [f.consumer for f in verification.findings if f.verdict is Verdict.HELD]
    branch, effects = branch_name(migration.id), []
    for name in sorted({patch.repository for patch in verification.patches}):
        if patches := _within(name, released_patches(verification)):
            files = f"{len(patches)} file{'s' if len(patches) > 1 else ''}"
            summary = f"Commit {files} to a review branch of {name}"
            intent = _intent(name, branch, patches)
            effects.append(Effect(kind=BRANCH, target=name, summary=summary, intent=intent))
        effects += [
            Effect(
                kind=BRANCH,
                target=f"{name}:{consumer.id}",
                summary=f"Add the patch for {consumer.name} to the review branch of {name}",
                intent=_intent(name, branch, patches),
                condition=consumer.id,
            )
            for consumer in held
            if (patches := _within(name, patches_for(verification.patches, {consumer.id})))
        ]
    return tuple(effects)


def branch_performers(services: Services) -> Mapping[str, Performer]:
    return {BRANCH: _Branches(services)}


@dataclass(frozen=True)
class _Branches:
    """Each effect brings its repository's branch up to all the patches released so far."""

    services: Services

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        return digest_of([delivery.plan.digest, delivery.decisions])

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        repository, branch = self._repository(effect), str(effect.intent["branch"])
        base = delivery.plan.impact.commits[repository.name]
        patches = _released(effect, delivery)
        clone = ReviewClone.of(self.services.home, repository.name)
        with self.services.ledger.leases.hold(f"the clone of {repository.name}"):
            clone.fetch(locate(self.services.home, repository, base), base)
            head = clone.head(branch)
            if head and not self._base_of(head):
                return _left_alone(effect, clone, head)
            commit = self._commit(clone, delivery, head, base, patches)
            clone.move(branch, commit, expected=head)
            _read_back(clone, branch, patches)
        fetch = shlex.join(["git", "fetch", str(clone.folder), f"{branch}:{branch}"])
        review = self._write_review(delivery)
        data = {"branch": branch, "commit": commit, "base": base, "clone": str(clone.folder)}
        return Receipt(
            effect=BRANCH,
            target=effect.target,
            status=Status.SUCCEEDED,
            detail=f"Branch {branch} is at {commit[:12]}.",
            link=review.as_uri(),
            data={**data, "repository": repository.name, "fetch": fetch},
        )

    def withdraw(self, effect: Effect, delivery: Delivery) -> Receipt:
        repository, branch = self._repository(effect), str(effect.intent["branch"])
        clone = ReviewClone.of(self.services.home, repository.name)
        with self.services.ledger.leases.hold(f"the clone of {repository.name}"):
            head = clone.head(branch)
            if head and not self._base_of(head):
                return _left_alone(effect, clone, head)
            if head:
                clone.delete(branch, expected=head)
        detail = f"Branch {branch} is removed from our clone. Copies that you fetched stay."
        if merged := self._merged(repository, _released(effect, delivery)):
            detail += f" Already merged, and not rolled back: {', '.join(merged)}."
        return Receipt(
            effect=BRANCH,
            target=effect.target,
            status=Status.SUCCEEDED,
            detail=detail,
            data={"merged": list(merged)},
        )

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
        commit = clone.commit(tree, parents, message, delivery.migration.created_at)
        self.services.ledger.values.put(_OUR_COMMITS, {commit: base})
        return commit

    def _base_of(self, commit: str) -> str | None:
        """None for a commit that is not ours. Its author and message could not tell us that."""
        return self.services.ledger.values.get(_OUR_COMMITS, [commit]).get(commit)

    def _merged(self, repository: RepositorySettings, patches: Sequence[FilePatch]) -> list[str]:
        home, paths = self.services.home, [patch.path for patch in patches]
        if not paths:
            return []
        files = read_files(home, repository, pin(home, repository).commit, paths)
        return [patch.path for patch in patches if files.get(patch.path) == patch.after.encode()]

    def _write_review(self, delivery: Delivery) -> Path:
        path = self.services.home.root / "reviews" / f"{delivery.migration.id}.md"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(review_text(delivery).encode())
        return path

    def _repository(self, effect: Effect) -> RepositorySettings:
        name = effect.intent["repository"]
        for repository in self.services.settings.repositories:
            if repository.name == name:
                return repository
        raise Failure("unknown_repository", f"remediation.yml no longer has the repository {name}.")


def _within(repository: str, patches: Sequence[FilePatch]) -> list[FilePatch]:
    return [patch for patch in patches if patch.repository == repository]


def _released(effect: Effect, delivery: Delivery) -> list[FilePatch]:
    patches = released_patches(delivery.plan.verification, delivery.decisions)
    return _within(str(effect.intent["repository"]), patches)


def _intent(repository: str, branch: str, patches: Sequence[FilePatch]) -> dict[str, JsonValue]:
    content = {patch.path: (patch.before, patch.after) for patch in patches}
    return {"repository": repository, "branch": branch, "patch": digest_of(content)}


def _read_back(clone: ReviewClone, branch: str, patches: Sequence[FilePatch]) -> None:
    for patch in patches:
        if clone.read(f"refs/heads/{branch}", patch.path) != patch.after.encode():
            raise Failure("read_back_failed", f"{patch.path} on {branch} is not as planned.")


def _left_alone(effect: Effect, clone: ReviewClone, head: str) -> Receipt:
    return Receipt(
        effect=BRANCH,
        target=effect.target,
        status=Status.SKIPPED,
        detail=f"{effect.intent['branch']} in {clone.folder} has someone else's commit, "
        f"{head[:12]}, so it was left alone. `remediate diff` prints the patch.",
    )
