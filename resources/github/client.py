"""The few calls that we make to GitHub. None of them can merge."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from time import sleep, time
from typing import TYPE_CHECKING, TypeVar

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.settings.github import GitHubSettings

if TYPE_CHECKING:
    from github import Github, GithubException
    from github.PullRequest import PullRequest

_T = TypeVar("_T")
_ATTEMPTS = 4
_TIMEOUT_SECONDS = 30
_SECONDARY_LIMIT_SECONDS = 60  # GitHub's advice where it names no time


class Unavailable(Failure):
    """No answer, a server error or a rate limit. A write may or may not have happened."""


class PullState(StrEnum):
    OPEN = "open"
    CLOSED = "closed"
    MERGED = "merged"


@dataclass(frozen=True)
class Pull:
    number: int
    url: str
    state: PullState
    draft: bool
    title: str
    body: str
    head: str  # a commit


@dataclass(frozen=True)
class Site:
    """What git needs to know of a repository."""

    owner: str
    clone_url: str
    default_branch: str


@dataclass(frozen=True)
class CommitStatus:
    state: str
    description: str


class GitHub:
    """Connects to nothing until it is asked something. A `repository` is `owner/name`."""

    def __init__(self, settings: GitHubSettings, progress: Callable[[str], None]) -> None:
        self._settings, self._progress = settings, progress
        self._sites: dict[str, Site] = {}

    def site(self, repository: str) -> Site:
        def read() -> Site:
            found = self._api.get_repo(repository)
            return Site(found.owner.login, found.clone_url, found.default_branch)

        if repository not in self._sites:
            self._sites[repository] = self._call(f"read {repository}", read)
        return self._sites[repository]

    def pull(self, repository: str, number: int) -> Pull:
        return self._call(
            f"read {repository}#{number}",
            lambda: _pull(self._api.get_repo(repository).get_pull(number).complete()),
        )

    def pulls(self, repository: str, branch: str) -> list[Pull]:
        """Those ever opened from this branch, newest first."""
        # Without the owner, GitHub ignores the filter.
        head = f"{self.site(repository).owner}:{branch}"
        found = self._call(
            f"list the pull requests of {repository}",
            lambda: [*map(_pull, self._api.get_repo(repository).get_pulls("all", head=head))],
        )
        return sorted(found, key=lambda pull: -pull.number)

    def open_pull(self, repository: str, branch: str, base: str, title: str, body: str) -> Pull:
        """The branch's open pull request. A new one is a draft, if the repository has drafts."""

        def existing() -> Pull | None:
            pulls = self.pulls(repository, branch)
            return next((pull for pull in pulls if pull.state is PullState.OPEN), None)

        def create(draft: bool) -> Pull:
            # Each attempt looks first: one that got a server error may still have worked.
            return existing() or _pull(
                self._api.get_repo(repository).create_pull(
                    base, branch, title=title, body=body, draft=draft
                )
            )

        doing = f"open a pull request in {repository}"
        try:
            return self._call(doing, lambda: create(draft=True))
        except Failure as error:
            if "draft pull requests are not supported" in error.message.lower():
                return self._call(doing, lambda: create(draft=False))
            if pull := existing():
                return pull
            raise

    def describe(self, repository: str, number: int, body: str) -> Pull:
        self._call(
            f"update {repository}#{number}",
            lambda: self._api.get_repo(repository).get_pull(number).edit(body=body),
        )
        return self.pull(repository, number)

    def close(self, repository: str, number: int) -> Pull:
        self._call(
            f"close {repository}#{number}",
            lambda: self._api.get_repo(repository).get_pull(number).edit(state="closed"),
        )
        return self.pull(repository, number)

    def set_status(self, repository: str, commit: str, context: str, status: CommitStatus) -> None:
        """Writes only a change, since a commit takes 1,000 statuses a context. Reads it back."""

        def shown() -> CommitStatus | None:
            for each in self._api.get_repo(repository).get_commit(commit).get_statuses():
                if each.context.lower() == context.lower():
                    return CommitStatus(each.state, each.description or "")
            return None

        def write() -> CommitStatus | None:
            if shown() == status:
                return status
            self._api.get_repo(repository).get_commit(commit).create_status(
                status.state, description=status.description, context=context
            )
            return shown()

        if self._call(f"set a commit status in {repository}", write) != status:
            raise Unavailable(
                "read_back_failed", f"{repository} does not yet show the status that was set."
            )

    @cached_property
    def _api(self) -> "Github":
        from github import Auth, Github

        token = os.environ.get("GITHUB_TOKEN", "").strip()
        # An HTTP library would quote a token that cannot go in a header in its error.
        if not token or not token.isascii() or not token.isprintable():
            raise BadInput(
                "no_github_token",
                "GITHUB_TOKEN is not set." if not token else "GITHUB_TOKEN is not a token.",
                "Set it to one that can write contents, pull requests and commit statuses.",
            )
        # PyGithub's own retry would send a POST again after a server error.
        return Github(
            auth=Auth.Token(token),
            base_url=self._settings.api_url,
            timeout=_TIMEOUT_SECONDS,
            per_page=100,
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=self._settings.pause_seconds,
            lazy=True,
        )

    def _call(self, doing: str, action: Callable[[], _T]) -> _T:
        """Run an action that is safe to repeat, through rate limits and server errors."""
        from github import GithubException
        from requests import RequestException

        for attempt in range(_ATTEMPTS):
            wait = self._settings.pause_seconds * 2**attempt
            try:
                return action()
            except GithubException as error:
                if (limit := _rate_limit(error)) is not None:
                    wait, problem = limit, _limited(doing, limit)
                elif error.status >= 500:
                    problem = _unavailable(doing, f"it answered {error.status}")
                else:
                    raise _refusal(doing, error) from None
            except RequestException as error:
                cause = f"{self._settings.api_url} did not answer ({type(error).__name__})"
                problem = _unavailable(doing, cause)
            if attempt + 1 == _ATTEMPTS or wait > self._settings.max_wait_seconds:
                break
            self._progress(f"{problem.message} Trying again in {wait:.0f} s")
            sleep(wait)
        raise problem


def _pull(found: "PullRequest") -> Pull:
    # A list has `merged_at` but not `merged`, which would cost a request for each.
    state = PullState.MERGED if found.merged_at else PullState(found.state)
    body = (found.body or "").replace("\r\n", "\n")
    return Pull(found.number, found.html_url, state, found.draft, found.title, body, found.head.sha)


def _rate_limit(error: "GithubException") -> float | None:
    """Seconds to wait, or None if this is no rate limit."""
    headers: Mapping[str, str] = error.headers or {}
    if error.status not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdigit():
        return int(after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
        return max(int(reset) + 1 - time(), 0)
    limited = error.status == 429 or "rate limit" in _said(error).lower()
    return _SECONDARY_LIMIT_SECONDS if limited else None


def _limited(doing: str, seconds: float) -> Unavailable:
    return Unavailable(
        "github_rate_limit",
        f"Cannot {doing}: GitHub's rate limit is reached.",
        f"Retry in {seconds:.0f} seconds, or raise github.max_wait_seconds.",
    )


def _unavailable(doing: str, cause: str) -> Unavailable:
    return Unavailable("github_unavailable", f"Cannot {doing} on GitHub: {cause}.", "Retry later.")


def _refusal(doing: str, error: "GithubException") -> Failure:
    hints = {
        401: "Check GITHUB_TOKEN: it may have expired.",
        403: "GITHUB_TOKEN must be able to write contents, pull requests and commit statuses.",
        404: "Check the name, github.api_url, and that GITHUB_TOKEN can see the repository.",
    }
    message = f"Cannot {doing}: GitHub answered {error.status}. {_said(error)}"
    return Failure("github_refused", message, hints.get(error.status, ""))


def _said(error: "GithubException") -> str:
    data = error.data if isinstance(error.data, dict) else {}
    parts = [data.get("message") or ""]
    for each in data.get("errors") or ():
        known = isinstance(each, dict)
        parts.append(each.get("message") or " ".join(map(str, each.values())) if known else each)
    return " ".join(f"{str(part).rstrip('.')}." for part in parts if part)
