import pytest

from tests.support.word_kind import World


@pytest.fixture
def world(tmp_path):
    return World.create(tmp_path)
