"""The token for a repository: GITHUB_TOKEN, or one that a GitHub App gets for its installation."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

from remediation_defs.model.errors import BadInput
from remediation_defs.model.settings.github import GitHubSettings
from resources.github.calls import NotFound, call, connection_options

if TYPE_CHECKING:
    from github import GithubIntegration
    from github.InstallationAuthorization import InstallationAuthorization

KEY_VARIABLE = "GITHUB_APP_PRIVATE_KEY"
# A token lasts an hour. PyGithub would use it until its last 20 seconds, but git holds one for a
# whole fetch or push. Renewing early also soon replaces one that was revoked.
_LEAST_LIFE = timedelta(minutes=45)
# By API address, app and installation. A sensor would otherwise ask for several at every tick.
_tokens: dict[tuple[str, str, int], "InstallationAuthorization"] = {}


class NotInstalled(BadInput):
    """The app has no installation that covers a repository."""


@dataclass(frozen=True)
class Installation:
    id: int
    permissions: Mapping[str, str]


class Access:
    """Contacts nothing until it is asked. A `repository` is `owner/name`."""

    def __init__(self, settings: GitHubSettings) -> None:
        self._settings = settings
        self._installations: dict[str, Installation] = {}

    def token(self, repository: str) -> str:
        settings = self._settings
        if not settings.app_id:
            return _plain_token()
        installation = self.installation(repository).id
        key = (settings.api_url, str(settings.app_id), installation)
        if key not in _tokens or _tokens[key].expires_at - datetime.now(UTC) < _LEAST_LIFE:
            _tokens[key] = call(
                settings,
                f"get the app's token for {repository}",
                lambda: self._app().get_access_token(installation),
            )
        return _tokens[key].token

    def installation(self, repository: str) -> Installation:
        """Each owner installs an app separately, and a repository can pass to another owner."""

        def read() -> Installation:
            found = self._app().get_repo_installation(*repository.split("/")).raw_data
            return Installation(found["id"], found["permissions"])

        if repository not in self._installations:
            try:
                doing = f"find the app's installation for {repository}"
                self._installations[repository] = call(self._settings, doing, read)
            except NotFound:
                raise NotInstalled(
                    "app_not_installed",
                    f"The GitHub App {self._settings.app_id} is not installed on {repository}.",
                    "Check the name, and ask the repository's owner to install the app on it.",
                ) from None
        return self._installations[repository]

    def _app(self) -> "GithubIntegration":
        from github import Auth, GithubIntegration

        auth = Auth.AppAuth(str(self._settings.app_id), _private_key())
        return GithubIntegration(auth=auth, **connection_options(self._settings))


def token_for_git(settings: GitHubSettings, repository: str) -> str:
    """Nothing where we have none: the repository may be public, or git may have a helper."""
    if not settings.app_id:
        return _variable("GITHUB_TOKEN")
    try:
        return Access(settings).token(repository) if repository and _variable(KEY_VARIABLE) else ""
    except NotInstalled:
        return ""


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _plain_token() -> str:
    token = _variable("GITHUB_TOKEN")
    # An HTTP library would quote a token that cannot go in a header in its error.
    if not token or not token.isascii() or not token.isprintable():
        raise BadInput(
            "no_github_token",
            "GITHUB_TOKEN is not set." if not token else "GITHUB_TOKEN is not a token.",
            "Set it to one that can write contents, pull requests and commit statuses.",
        )
    return token


def _private_key() -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
    from cryptography.hazmat.primitives.serialization import load_pem_private_key

    # A file of variables can hold a key only on one line, with its line ends written as \n.
    key = _variable(KEY_VARIABLE).replace("\\n", "\n")
    try:
        # The library that signs with it validates it, which is too slow to do twice.
        loaded = load_pem_private_key(key.encode(), None, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        loaded = None
    if not isinstance(loaded, RSAPrivateKey):
        raise BadInput(
            "no_app_key",
            f"github.app_id is set, but {KEY_VARIABLE} is not {'an RSA key' if key else 'set'}.",
            "Set it to the contents of the .pem file that GitHub made for the app.",
        )
    return key
