import pytest

from tests.support.control_receiver import Receiver
from tests.support.datahub.fixtures import *  # noqa: F403
from tests.support.incidents import Shop, grant


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def shop(site, receiver):
    """One job with a playbook and a grant, downstream of an active incident."""
    shop = Shop(site.services)
    shop.configure(grant(f"{receiver.url}/undo"))
    shop.add_job(f"{receiver.url}/undo")
    shop.incident()
    return shop
