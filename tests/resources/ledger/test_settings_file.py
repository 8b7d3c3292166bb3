import pytest

from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.repositories import RepositorySettings
from resources.settings_file import load_settings, save_settings

TEXT = """\
# Ours.
namespace: acme  # keep this
repositories:
  # The main one.
  - name: shop
    location: "/srv/café shop"
    dbt:
      - path: .
        vars: {start: 2020-01-01, nothing: null, flag: true}
approvals:
"""


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_it_reads_the_same_however_it_was_saved(home, encoding, newline):
    home.settings_file.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    (repository,) = load_settings(home).repositories
    assert repository.location == "/srv/café shop"
    assert repository.dbt[0].vars == {"start": "2020-01-01", "nothing": None, "flag": True}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("namespace", "namspace", r"line 2: unknown key namspace\. Did you mean namespace\?"),
        (
            "location",
            "locaton",
            r"line 6: unknown key repositories\.locaton\. Did you mean location",
        ),
        ("vars", "zzz", r"line 9: .* The keys here are path, "),
        ("approvals:", "namespace: other", r'line 10: found duplicate key "namespace"\. Keep one'),
        (
            "approvals:",
            "approvals:\n  approvers: lead",
            "line 11: approvals.approvers should be a list",
        ),
        ("approvals:", "  - {name: Shop, location: x}", "line 10: a second repository is named"),
        ("approvals:", "  - name: other", "line 10: repositories.location is missing"),
        ("approvals:", "\tapprovals:", "line 10: "),
        ("approvals:", "commits: {gpg_key: 01234567}", "line 10: commits.gpg_key .* in quotes"),
        ("acme", "'a b'", "line 2: namespace: "),
        (TEXT, "- a list", "line 1: expected"),
    ],
)
def test_a_mistake_names_its_line(home, old, new, message):
    home.settings_file.write_text(TEXT.replace(old, new), encoding="utf-8")
    with pytest.raises(BadInput, match=message):
        load_settings(home)


def test_a_missing_file_says_to_run_init(home):
    with pytest.raises(BadInput, match="remediate init"):
        load_settings(home)


def test_saving_keeps_comments_and_layout(home):
    home.settings_file.write_text(TEXT, encoding="utf-8")
    settings = load_settings(home)
    more = (*settings.repositories, RepositorySettings(name="bi", location="/srv/bi"))
    settings = settings.model_copy(update={"repositories": more})
    save_settings(home, settings)
    added = "  - name: bi\n    location: /srv/bi\napprovals:"
    assert home.settings_file.read_text("utf-8") == TEXT.replace("approvals:", added)
    assert load_settings(home) == settings


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_keeps_the_permissions(home, mode):
    home.settings_file.write_text(TEXT, encoding="utf-8")
    home.settings_file.chmod(mode)
    save_settings(home, Settings(namespace="other"))
    assert load_settings(home).namespace == "other"
    assert home.settings_file.stat().st_mode & 0o777 == mode


def test_a_file_of_only_comments_keeps_them(home):
    home.settings_file.write_text("# To be filled in.")
    save_settings(home, Settings(namespace="acme"))
    assert home.settings_file.read_text() == "# To be filled in.\nversion: 1\nnamespace: acme\n"
