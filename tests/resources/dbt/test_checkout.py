import base64

import pytest

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.home import Home
from remediation_defs.model.settings.github import GitHubSettings
from remediation_defs.model.settings.repositories import RepositorySettings
from resources.git.checkout import credentials, pin, read_files
from resources.git.tree import list_tree, write_tree
from tests.support.repos import commit, git, make_repo, snapshot


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


def at(location, **options):
    return RepositorySettings(name="shop", location=str(location), **options)


def test_a_pin_lists_uncommitted_files_and_writes_nothing(tmp_path, home):
    folder = make_repo(tmp_path / "shop", {"a.sql": "1", ".gitignore": "*.duckdb"})
    for name in ("a.sql", "néw one.sql", "x.duckdb"):
        (folder / name).write_text("2")
    before = snapshot(folder)

    pinned = pin(home, at(folder))

    assert (pinned.branch, pinned.uncommitted) == ("main", ("a.sql", "néw one.sql"))
    assert read_files(home, at(folder), pinned.commit, ["a.sql", "gone"]) == {"a.sql": b"1"}
    assert snapshot(folder) == before


def test_a_folder_gives_its_files_and_not_its_namesakes(tmp_path, home):
    folder = make_repo(tmp_path / "shop", {"m/[a].sql": "1", "m/x/b": "", "m2/c": "3"})
    found = read_files(home, at(folder), pin(home, at(folder)).commit, ["./m/"])
    assert found == {"m/[a].sql": b"1", "m/x/b": b""}


def test_a_written_tree_has_the_committed_bytes_whatever_the_attributes(tmp_path):
    files = {"a.sql": b"\xef\xbb\xbfx\r\n$Format:%H$", "b.sql": b"y\n"}
    files[".gitattributes"] = b"a.sql export-ignore export-subst\nb.sql text eol=crlf\n"
    folder = make_repo(tmp_path / "shop", files)
    write_tree(list_tree(folder, "HEAD"), tmp_path / "copy")
    assert snapshot(tmp_path / "copy") == files


def test_a_written_tree_keeps_only_links_that_stay_inside(tmp_path):
    folder = make_repo(tmp_path / "shop", {"d/a": "1"})
    links = {"in": "d/a", "up": "..", "absolute": str(tmp_path), "d/top": "..", "via": "d/top/.."}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    write_tree(list_tree(folder, commit(folder, {})), tmp_path / "copy")
    assert {path.name for path in (tmp_path / "copy").iterdir()} == {"d", "in"}


def test_a_submodule_is_read_at_its_recorded_commit(tmp_path, home):
    folder = make_repo(tmp_path / "shop", {"a": "1"})
    inner = make_repo(folder / "shared", {"m.sql": "recorded"})
    recorded = commit(folder, {})
    commit(inner, {"m.sql": "later"})
    assert read_files(home, at(folder), recorded, ["shared"]) == {"shared/m.sql": b"recorded"}


def test_a_partial_clone_is_read_without_filling_it(tmp_path, home):
    remote = make_repo(tmp_path / "remote", {"a": "1", "far/b": "2"})
    git(remote, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--filter=blob:none", "--sparse", remote.as_uri(), "shop")
    clone, before = at(tmp_path / "shop"), snapshot(tmp_path / "shop")
    assert read_files(home, clone, pin(home, clone).commit, ["a"]) == {"a": b"1"}
    with pytest.raises(Failure, match="lacks the content of far/b"):
        read_files(home, clone, pin(home, clone).commit, ["far"])
    assert snapshot(tmp_path / "shop") == before


def test_a_url_is_mirrored_and_fetched_on_each_pin(tmp_path, home):
    folder = make_repo(tmp_path / "shop", {"a": "1"})
    git(folder, "branch", "--move", "trunk")
    remote = at(folder.as_uri())
    assert pin(home, remote).folder.is_relative_to(home.cache)
    newest = commit(folder, {"a": "2"})
    assert (pin(home, remote).commit, pin(home, remote).branch) == (newest, "trunk")
    assert read_files(Home(tmp_path / "another"), remote, newest, ["a"]) == {"a": b"2"}


def test_what_cannot_be_pinned_says_why(tmp_path, home):
    folder = make_repo(tmp_path / "shop", {"a": "1"})
    git(tmp_path, "init", "--quiet", "empty")
    (tmp_path / "plain").mkdir()
    cases = {
        "unknown_branch": at(folder, branch="mian"),
        "no_commits": at(tmp_path / "empty"),
        "not_a_repository": at(tmp_path / "plain"),
        "repository_unreachable": at((tmp_path / "gone").as_uri()),
    }
    for code, repository in cases.items():
        with pytest.raises((BadInput, Failure)) as caught:
            pin(home, repository)
        assert caught.value.code == code


@pytest.mark.parametrize(
    ("api", "url", "sent"),
    [
        ("https://api.github.com", "https://github.com/team/shop.git", True),
        ("https://git.example.com/api/v3", "https://git.example.com/team/shop", True),
        ("https://git.example.com/api/v3", "https://github.com/team/shop", False),
        ("https://api.github.com", "http://github.com/team/shop", False),
        ("https://api.github.com", "https://github.com@example.com/team/shop", False),
    ],
)
def test_the_token_goes_only_to_the_configured_host(monkeypatch, api, url, sent):
    monkeypatch.setenv("GITHUB_TOKEN", "token")
    given = " ".join(credentials(url, GitHubSettings(api_url=api)).values())
    assert (base64.b64encode(b"x-access-token:token").decode() in given) == sent
