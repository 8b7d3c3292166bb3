import pytest

from tests.support.synced_shop import services_for


@pytest.fixture
def services(tmp_path):
    return services_for(tmp_path / "home")
