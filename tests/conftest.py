"""Keeps every test away from the developer's own state, tokens and git configuration."""

import os

import pytest

_PRIVATE = ("DBT_", "DAGSTER_", "DATAHUB_", "GITHUB_TOKEN", "GIT_CONFIG", "REMEDIATION_")


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(_PRIVATE):
                patch.delenv(name)
        patch.setenv("HOME", str(folder))
        patch.setenv("REMEDIATION_HOME", str(folder / ".remediation"))
        patch.setenv("DO_NOT_TRACK", "1")
        patch.setenv("DATAHUB_TELEMETRY_ENABLED", "false")
        for role in ("AUTHOR", "COMMITTER"):
            patch.setenv(f"GIT_{role}_NAME", "test")
            patch.setenv(f"GIT_{role}_EMAIL", "test@example.com")
        yield
