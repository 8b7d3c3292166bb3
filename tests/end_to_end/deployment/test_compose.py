"""docker-compose.yml against the variables that the product reads."""

import pytest
import yaml

from tests.support.needs import CHECKOUT

COMPOSE = yaml.safe_load((CHECKOUT / "docker-compose.yml").read_text())
PASSED_ON = {
    "DATAHUB_GMS_TOKEN",
    "DATAHUB_GMS_URL",
    "GITHUB_APP_PRIVATE_KEY",
    "GITHUB_TOKEN",
    "REMEDIATION_ERASURE_KEY",
    "REMEDIATION_POSTGRES_PASSWORD",
    "REMEDIATION_POSTGRES_USER",
    "REMEDIATION_WEBHOOK_URL",
}


@pytest.mark.parametrize("service", ["worker", "daemon", "webserver"])
def test_exported_variables_reach_each_process(service):
    # Compose takes a variable with no value from the shell, and leaves it unset if that has none.
    environment = COMPOSE["services"][service]["environment"]
    assert {name for name, value in environment.items() if value is None} >= PASSED_ON


def test_the_file_has_no_version_for_compose_to_warn_about():
    assert "version" not in COMPOSE
