"""Asking the code owners that a plan lists to review its pull request."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from remediation_defs.delivery.catalog.code_owners import GITHUB_LOCATIONS, named_owners, read_rules
from remediation_defs.delivery.reviews import Review
from remediation_defs.model.patch import FilePatch
from remediation_defs.model.values import digest_of
from resources.github.calls import Refusal
from resources.github.client import GitHub, Pull
from resources.services import Services

# GitHub drops a request once it is answered, so only the ledger knows who was asked before.
_ASKED = "asked_reviewers"


@dataclass(frozen=True)
class Requests:
    asked: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()  # a sentence for each owner who may not have been asked

    def __str__(self) -> str:
        done = [f"Review was requested from {', '.join(self.asked)}."] if self.asked else []
        return " ".join([*done, *self.problems])


def owners_at(
    services: Services, commits: Mapping[str, str]
) -> Callable[[FilePatch], Sequence[str]]:
    """Gives a patched file's code owners, as of its repository's planned commit."""

    @cache
    def rules(repository: str) -> str:
        return read_rules(services, repository, commits[repository], GITHUB_LOCATIONS)

    return lambda patch: named_owners(rules(patch.repository), patch.path)


def request_reviews(
    services: Services, github: GitHub, review: Review, pull: Pull, owners: Sequence[str]
) -> Requests:
    """Asks each owner once. One whom GitHub refuses is reported, and stops no other."""
    if not owners:
        return Requests()
    values, site = services.ledger.values, github.site(review.github)
    key = digest_of([site.id, review.branch, pull.number])
    shown: dict[str, bool] = values.find(_ASKED, key) or {}  # by owner, in lower case
    problems = {}
    for owner in (each for each in owners if each.lower() not in shown):
        organisation, is_team, _ = owner[1:].partition("/")
        if not owner.startswith("@"):
            problems[owner] = f"Cannot ask {owner}: GitHub takes no request by e-mail address."
        elif is_team and organisation.lower() != site.owner.lower():
            problems[owner] = f"Cannot ask {owner}: it is not a team of {site.owner}."
        else:
            try:
                github.request_review(review.github, pull.number, owner)
            except Refusal as refusal:
                problems[owner] = refusal.message
                continue
            awaited = github.awaited_reviewers(review.github, pull.number)
            shown[owner.lower()] = owner.lower() in awaited
            values.put(_ASKED, {key: shown})
    for owner in owners:
        if shown.get(owner.lower()) is False:
            problems[owner] = (
                f"GitHub took the request for {owner} but does not show it: the name may be "
                "unknown, or a team may have passed it on to its members."
            )
    return Requests(tuple(o for o in owners if o not in problems), tuple(problems.values()))
