"""A repository on GitHub: its branches, and the pull requests of a review."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from remediation_defs.delivery.pull_requests.text import is_for
from remediation_defs.delivery.reviews import Review, branch_name
from remediation_defs.model.plan import Plan
from remediation_defs.model.settings.github import GitHubSettings
from remediation_defs.model.settings.repositories import RepositorySettings
from resources.git.checkout import credentials, is_url
from resources.git.remote import Remote
from resources.git.review_clone import ReviewClone
from resources.github.address import is_served_by, name_in_url
from resources.github.client import GitHub, Pull, PullState
from resources.services import Services


@dataclass(frozen=True)
class Hosted:
    """The remote as it was a moment ago. Its commits are in our clone."""

    remote: Remote
    base_branch: str
    tips: dict[str, str]
    is_location: bool  # otherwise plans read a checkout, a fork or a mirror

    @property
    def base(self) -> str:
        return self.tips[self.base_branch]

    def base_files(self, paths: list[str]) -> dict[str, bytes]:
        return self.remote.files(self.base, paths)


@dataclass(frozen=True)
class Round:
    """One branch of a review. A patch that is released after a merge needs a further one."""

    branch: str
    pulls: tuple[Pull, ...]  # newest first

    @property
    def pull(self) -> Pull | None:
        """The open one, or else the newest."""
        return min(self.pulls, key=lambda pull: pull.state is not PullState.OPEN, default=None)


def fetch_hosted(
    services: Services, github: GitHub, repository: RepositorySettings, name: str, migration_id: str
) -> Hosted:
    """From GitHub even if `location` is a copy, which may be behind or hold other work."""
    site = github.site(name)
    is_location = leads_to(repository.location, name, github, services.settings.github)
    url = repository.location if is_location else site.clone_url
    clone = ReviewClone.of(services.home, repository.name)
    remote = Remote(clone, url, credentials(url, services.settings.github))
    base = repository.branch or site.default_branch
    with services.ledger.leases.hold(f"the clone of {repository.name}"):
        return Hosted(remote, base, remote.fetch(base, branch_name(migration_id)), is_location)


def leads_to(location: str, name: str, github: GitHub, settings: GitHubSettings) -> bool:
    """Whether a location is the URL of this repository on GitHub, under any name it has had."""
    # Over SSH the host may be an alias from the user's configuration, so only the path can tell.
    is_ssh = is_url(location) and ("://" not in location or location.lower().startswith("ssh://"))
    if not (is_ssh or is_served_by(location, settings)):
        return False
    named = name_in_url(location)
    return bool(named) and github.is_same(name, named)


def rounds(github: GitHub, review: Review) -> Iterator[Round]:
    """Oldest first, up to the first branch that has never had a pull request."""
    for number in count(1):
        branch = review.branch if number == 1 else f"{review.branch}.{number}"
        pulls = tuple(github.pulls(review.github, branch))
        yield Round(branch, pulls)
        if not pulls:
            return


def current_round(github: GitHub, review: Review, plan: Plan) -> tuple[Round, list[Pull]]:
    """The branch to work on, and the pull requests that were merged before it.

    Closing a pull request rejects that plan. Only a new plan gets another.
    """
    merged: list[Pull] = []
    for each in rounds(github, review):
        pull = each.pull
        if pull is None or pull.state is PullState.OPEN:
            break
        if pull.state is PullState.MERGED:
            merged.append(pull)
        elif is_for(pull.body, plan):
            break
    return each, merged
