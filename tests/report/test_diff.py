import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from remediation_defs.model.patch import FilePatch, Splice
from remediation_defs.report.diff import unified_diff
from tests.support.repos import git, make_repo

TEXT = st.lists(
    st.sampled_from(
        ["a", "é", " ", "\n", "\n", "\r\n", "\r", "\f", "\u2028", "\ufeff", "-- ", "\\"]
    )
).map("".join)


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return make_repo(tmp_path_factory.mktemp("repo"), {})


def applied(repo, path, before, after):
    file = repo / path
    file.parent.mkdir(exist_ok=True)
    file.unlink(missing_ok=True)
    if before is not None:
        file.write_bytes(before.encode())
    splice = Splice(start=0, end=len(before or ""), text=after)
    diff = unified_diff([FilePatch(repository="r", path=path, before=before, splices=[splice])])
    git(repo, "apply", "--allow-empty", stdin=diff.encode())
    return file.read_bytes()


@settings(deadline=None, derandomize=True, max_examples=200)
@given(before=st.none() | TEXT, after=TEXT)
def test_git_applies_any_edit_byte_for_byte(repo, before, after):
    assert applied(repo, "model.sql", before, after) == after.encode()


@pytest.mark.parametrize("before", [None, "old\n"])
@pytest.mark.parametrize(
    "path", ["my models/a b.sql", "café.sql", 'say "hi".sql', "tab\t.sql", "b/new\nline", "-x\\y "]
)
def test_git_applies_it_to_an_odd_path(repo, path, before):
    assert applied(repo, path, before, "new\n") == b"new\n"
