import pytest
from pydantic import ValidationError

from remediation_defs.model.errors import BadInput
from remediation_defs.model.settings.github import GitHubSettings
from remediation_defs.model.settings.repositories import RepositorySettings
from resources.github.address import full_name, pull_address

ENTERPRISE = GitHubSettings(api_url="https://git.example.com/api/v3/")


@pytest.mark.parametrize(
    "text",
    [
        "https://git.example.com/data/app/pull/12",
        " https://Git.Example.com/Data/App/pull/12/files?w=1#diff ",
        "data/app#12",
    ],
)
def test_a_pull_request_has_one_spelling(text):
    assert str(pull_address(text, ENTERPRISE)) == "https://git.example.com/data/app/pull/12"


def test_the_site_of_a_hosted_api_is_its_domain():
    hosted = GitHubSettings(api_url="https://api.example.com")
    assert str(pull_address("data/app#1", hosted)) == "https://example.com/data/app/pull/1"


@pytest.mark.parametrize(
    "text",
    [
        "12",
        "https://git.example.com/data/app/issues/12",
        "https://git.example.com/data/../pull/12",
        "https://other.example.com/data/app/pull/12",
        "https://me:secret@git.example.com/data/app/pull/12",
    ],
)
def test_anything_else_is_refused_without_repeating_it(text):
    with pytest.raises(BadInput) as raised:
        pull_address(text, ENTERPRISE)
    assert "secret" not in str(raised.value)


def test_a_repository_is_named_by_owner_and_name():
    with pytest.raises(BadInput, match="owner/name"):
        full_name(RepositorySettings(name="app", location=".", github="app"))


@pytest.mark.parametrize(
    "url", ["git.example.com", "http://git.example.com/api/v3", "https://token@git.example.com"]
)
def test_an_api_address_that_would_expose_the_token_is_refused(url):
    with pytest.raises(ValidationError):
        GitHubSettings(api_url=url)
