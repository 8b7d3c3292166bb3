import pytest

from remediation_defs.cli.doctor.github import github_results
from tests.support.github.chain import FILES, chain


@pytest.fixture
def one(tmp_path):
    with chain(tmp_path, files={"shop": FILES["shop"]}) as world:
        yield world


@pytest.fixture
def doctor():
    """The code of each GitHub check that is not in order."""
    return lambda world: {r.name: r.code for r in github_results(world.services) if r.code}
