import pytest

from tests.support.properties import FILES, parsed


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """The sample project, as dbt parses it."""
    return parsed(tmp_path_factory.mktemp("paperwork"), FILES)
