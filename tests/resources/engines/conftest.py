import pytest

from remediation_defs.model.home import Home
from remediation_defs.model.settings.sandbox import SandboxSettings
from resources.engines.registry import open_sandbox


@pytest.fixture
def sandboxes(tmp_path):
    """Opens sandboxes, and closes them after the test."""
    opened = []

    def start(*targets, **settings):
        opened.append(open_sandbox(targets, Home(tmp_path / "home"), SandboxSettings(**settings)))
        return opened[-1]

    yield start
    for sandbox in opened:
        sandbox.close()
