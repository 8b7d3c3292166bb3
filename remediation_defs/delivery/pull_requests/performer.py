"""Pushes each review's branch, opens or updates its pull request, and links them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from remediation_defs.delivery.merge_status import remainder
from remediation_defs.delivery.pull_requests import text
from remediation_defs.delivery.pull_requests.hosting import (
    Hosted,
    Round,
    current_round,
    fetch_hosted,
    rounds,
)
from remediation_defs.delivery.pull_requests.reviewers import request_reviews
from remediation_defs.delivery.reviews import Review, is_draft, review_of, reviewers_of, reviews_in
from remediation_defs.model.effect import Effect, Receipt, Status
from remediation_defs.model.errors import Failure, RemediationError
from remediation_defs.model.patch import FilePatch
from remediation_defs.model.plan import Delivery
from remediation_defs.model.values import digest_of
from remediation_defs.report.commit import commit_message
from resources.git.author import Author
from resources.github.client import GitHub, Pull, PullState
from resources.services import Services

# In the ledger, since a commit's author and message could not tell us what is ours.
_OUR_COMMITS = "pushed_commits"  # each commit that we made -> its base
_OUR_BRANCHES = "pushed_branches"
_AUTHORS = "pushed_authors"  # each commit that we made -> the `commits` settings that were changed


@dataclass(frozen=True)
class _Outcome:
    status: Status
    detail: str
    branch: str = ""
    pull: Pull | None = None
    reviewers: tuple[str, ...] = ()

    def receipt(self, effect: Effect, **more: Any) -> Receipt:
        data: dict[str, Any] = {"repository": review_of(effect).repository, "branch": self.branch}
        if pull := self.pull:
            data |= {"number": pull.number, "draft": pull.draft}
        if self.reviewers:
            data["reviewers"] = list(self.reviewers)
        return effect.receipt(self.status, self.detail, pull.url if pull else "", **data, **more)


@dataclass(frozen=True)
class PullRequests:
    """Each effect brings its review up to all the patches released so far, or closes it."""

    services: Services
    github: GitHub

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        return digest_of(
            [delivery.plan.digest, delivery.decisions, *self._author_settings().items()]
        )

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        return next(self.perform_batch([effect], delivery))

    def perform_batch(self, effects: Sequence[Effect], delivery: Delivery) -> Iterator[Receipt]:
        """One review's failure stops no other. Descriptions come last, when every link is known."""
        outcomes: dict[str, _Outcome] = {}
        for review in dict.fromkeys(map(review_of, effects)):
            try:
                if review.released(delivery):
                    own = [effect for effect in effects if review_of(effect) == review]
                    outcomes[review.name] = self._deliver(review, delivery, own)
                else:
                    outcomes[review.name] = self._retire(review, delivery)
            except RemediationError as error:
                outcomes[review.name] = _Outcome(Status.FAILED, str(error))
        if done := [name for name, each in outcomes.items() if each.status is Status.SUCCEEDED]:
            try:
                self._link(delivery, outcomes)
            except RemediationError as error:
                # Any one effect that is retried links them all again.
                detail = f"The descriptions of the pull requests are not up to date. {error}"
                outcomes[done[0]] = replace(outcomes[done[0]], status=Status.FAILED, detail=detail)
        return (outcomes[review_of(effect).name].receipt(effect) for effect in effects)

    def withdraw(self, effect: Effect, delivery: Delivery) -> Receipt | None:
        review = review_of(effect)
        if not self._pushed(review):
            return None
        hosted, ours = self._fetch(review, delivery), self._our_rounds(review)
        said = [line for each in ours for line in self._take_back(review, hosted, each)]
        if merged := review.merged_paths(delivery, hosted.base_files):
            said.append(f"On {hosted.base_branch}, and not rolled back: {', '.join(merged)}.")
        last = ours[-1] if ours else Round(review.branch, ())
        outcome = _Outcome(Status.SUCCEEDED, " ".join(said), last.branch, last.pull)
        return outcome.receipt(effect, merged=merged)

    def _deliver(self, review: Review, delivery: Delivery, effects: Sequence[Effect]) -> _Outcome:
        # In this order: after a merge between the two, the base already has the patch.
        current, merged = current_round(self.github, review, delivery.plan)
        hosted = self._fetch(review, delivery)
        branch, pull = current.branch, current.pull
        files = review.files(delivery, hosted.base_files)
        due = [patch for file in files if (patch := remainder(*file))]
        if not due:
            detail = f"{hosted.base_branch} already has this patch."
            return _Outcome(Status.SUCCEEDED, detail, branch, pull or next(reversed(merged), None))
        if pull and pull.state is PullState.CLOSED:
            detail = f"Someone closed {pull.url}. Reopen it, then approve again."
            return _Outcome(Status.SKIPPED, detail, branch, pull)
        head = hosted.tips.get(branch)
        if head and not self._base_of(head):
            detail = (
                f"{branch} in {review.github} has someone else's commit, {head[:12]}, so it was "
                "left alone. Add what `remediate diff` prints, or approve again after its merge."
            )
            return _Outcome(Status.SKIPPED, detail, branch, pull)
        commit = self._push(review, delivery, hosted, branch, due)
        pull = pull or self.github.open_pull(
            review.github,
            branch,
            hosted.base_branch,
            text.title(delivery, review),
            text.description(delivery, review, {}),
            draft=is_draft(effects),
        )
        requests = request_reviews(self.services, self.github, review, pull, reviewers_of(effects))
        what = "Draft pull request" if pull.draft else "Pull request (not a draft)"
        name = f"{self.github.site(review.github).name}#{pull.number}"
        detail = f"{what} {name} is open, with its branch at {commit[:12]}. {requests}".strip()
        return _Outcome(Status.SUCCEEDED, detail, branch, pull, requests.asked)

    def _retire(self, review: Review, delivery: Delivery) -> _Outcome:
        if not (ours := self._our_rounds(review)):
            return _Outcome(Status.SUCCEEDED, "Nothing was pushed, so there is nothing to close.")
        hosted = self._fetch(review, delivery)
        for pull in (pull for each in ours for pull in each.pulls if pull.state is PullState.OPEN):
            self.github.describe(review.github, pull.number, text.retired(delivery, pull.body))
        said = [line for each in ours for line in self._take_back(review, hosted, each)]
        return _Outcome(Status.SUCCEEDED, " ".join(said), ours[-1].branch)

    def _push(
        self,
        review: Review,
        delivery: Delivery,
        hosted: Hosted,
        branch: str,
        patches: Sequence[FilePatch],
    ) -> str:
        clone, head = hosted.remote.clone, hosted.tips.get(branch)
        values = self.services.ledger.values
        tree = clone.tree(hosted.base, patches)
        # Also if nothing is left to push: an earlier plan may have had another name for it.
        values.put(_OUR_BRANCHES, {_key(review): sorted({*self._pushed(review), branch})})
        parent = head if head and self._can_build_on(head, hosted.base) else hosted.base
        if parent == head and clone.tree_of(parent) == tree:
            return parent
        message = commit_message(delivery, patches)
        author = Author.of(self.services.home, self.services.settings.commits)
        commit = clone.commit(tree, [parent], message, delivery.migration.created_at, author)
        values.put(_OUR_COMMITS, {commit: hosted.base})
        values.put(_AUTHORS, {commit: self._author_settings()})
        hosted.remote.push(branch, commit, expected=head)
        return commit

    def _can_build_on(self, head: str, base: str) -> bool:
        """Otherwise our own commits are replaced.

        On a newer base, a rebase merge would drop a merge commit. Under a new author or key, one
        earlier commit would be enough for a branch rule to block the merge.
        """
        made_with = self.services.ledger.values.find(_AUTHORS, head) or {}
        return self._base_of(head) == base and bool(made_with == self._author_settings())

    def _author_settings(self) -> dict[str, str]:
        return self.services.settings.commits.model_dump(exclude_defaults=True)

    def _link(self, delivery: Delivery, outcomes: dict[str, _Outcome]) -> None:
        """Also those opened by an earlier run, which could not yet link to today's."""
        pulls: dict[Review, Pull] = {}
        for review in reviews_in(delivery):
            pull = outcomes[review.name].pull if review.name in outcomes else None
            if review.name not in outcomes and self._pushed(review):
                current, merged = current_round(self.github, review, delivery.plan)
                pull = current.pull or next(reversed(merged), None)
            if pull:
                pulls[review] = pull
        links = {review.name: pull.url for review, pull in pulls.items()}
        skipped = {name for name, each in outcomes.items() if each.status is Status.SKIPPED}
        for review, pull in pulls.items():
            # A branch that was left alone may lack what a new description would claim.
            if pull.state is not PullState.OPEN or review.name in skipped:
                continue
            body = text.description(delivery, review, links, pull.body)
            if body != pull.body:
                shown = self.github.describe(review.github, pull.number, body).body
                if shown.strip() != body.strip():
                    raise Failure("read_back_failed", f"{pull.url} shows another description.")

    def _take_back(self, review: Review, hosted: Hosted, each: Round) -> Iterator[str]:
        for pull in reversed(each.pulls):
            if pull.state is PullState.OPEN:
                pull = self.github.close(review.github, pull.number)
            if pull.state is PullState.OPEN:
                raise Failure("read_back_failed", f"{pull.url} is still open.")
            merged = pull.state is PullState.MERGED
            yield f"{pull.url} {'was merged, and stays so' if merged else 'is closed'}."
        head = hosted.tips.get(each.branch)
        if head and not self._base_of(head):
            yield f"{each.branch} has someone else's commit, so it stays."
            return
        if head:
            hosted.remote.push(each.branch, None, expected=head)
        yield f"{each.branch} is removed."

    def _our_rounds(self, review: Review) -> list[Round]:
        pushed = self._pushed(review)
        found = rounds(self.github, review) if pushed else ()
        return [each for each in found if each.branch in pushed]

    def _fetch(self, review: Review, delivery: Delivery) -> Hosted:
        repository = self.services.settings.repository(review.repository)
        migration_id = delivery.migration.id
        return fetch_hosted(self.services, self.github, repository, review.github, migration_id)

    def _base_of(self, commit: str) -> str | None:
        """None for a commit that is not ours."""
        return self.services.ledger.values.get(_OUR_COMMITS, [commit]).get(commit)

    def _pushed(self, review: Review) -> list[str]:
        return self.services.ledger.values.find(_OUR_BRANCHES, _key(review)) or []


def _key(review: Review) -> str:
    return digest_of([review.github, review.branch])
