import pytest

from tests.support.datahub.fixtures import *  # noqa: F403


@pytest.fixture
def services(catalog_services):
    return catalog_services
