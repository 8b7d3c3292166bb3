"""Secrets come from the environment, and stay there."""

import base64

import pytest

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.home import Home
from resources.redaction import without_secrets
from resources.runtime import Runtime
from resources.settings_file import load_settings
from tests.support.github.chain import FILES, chain
from tests.support.github.server import TOKEN
from tests.support.repos import snapshot


@pytest.mark.slow
def test_a_token_that_the_server_quotes_reaches_no_file_log_or_pull_request(tmp_path, capfd):
    from remediation_defs.cli.jobs import run_job
    from resources.dagster_wiring import approval_config

    with chain(tmp_path, files={"shop": FILES["shop"]}) as world:
        plan, world.kind.close = world.plan(), lambda: None
        apply = ("apply", plan.migration_id, approval_config("lead", plan.digest, {}))
        world.hub.fail("POST .*/pulls", 422, f"The proxy did not like: token {TOKEN}")
        with Runtime(world.services, lambda name, services: world.kind) as runtime:
            with pytest.raises(Failure, match=r"did not like: token \$GITHUB_TOKEN"):
                run_job(runtime, *apply)
            run_job(runtime, *apply)
        (pull,) = world["shop"].pulls
    stored = snapshot(world.home)
    assert {"ledger.db", "dagster", "clones"} <= {path.split("/")[0] for path in stored}
    stored |= {"output": "".join(capfd.readouterr()).encode(), "pull": pull.body.encode()}
    forms = (TOKEN.encode(), base64.b64encode(f"x-access-token:{TOKEN}".encode()))
    assert [name for name, data in stored.items() if any(form in data for form in forms)] == []
    assert world.home.stat().st_mode & 0o077 == 0


def test_only_secrets_are_taken_out_of_a_message(monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", "abcdefgh-1234\n")
    monkeypatch.setenv("USE_TOKEN", "true")
    said = "true: abcdefgh-1234 at postgresql://app:p@ss@db:5432/shop, http://db:80/a@b"
    assert without_secrets(said) == (
        "true: $DATAHUB_GMS_TOKEN at postgresql://app:***@db:5432/shop, http://db:80/a@b"
    )


@pytest.mark.parametrize(
    "text",
    [
        "repositories: [{name: shop, location: 'https://me:s3cret@git.example.com/shop'}]",
        "repositories: [{name: shop, location: 'https://ghp_s3cret@git.example.com/shop'}]",
        "github: {token: s3cret}",
        "github: {api_url: 'https://s3cret@git.example.com'}",
        "catalog: {url: 'https://me:s3cret@catalog.example.com'}",
        "erasure: {evidence_repository: 'https://me:s3cret@git.example.com/records'}",
        "github: {token: s3cret, token: s3cret}",
    ],
)
def test_a_secret_in_the_settings_is_refused_without_being_repeated(tmp_path, text):
    (tmp_path / "remediation.yml").write_text(f"version: 1\n{text}\n")
    with pytest.raises(BadInput, match="line 2") as refusal:
        load_settings(Home(tmp_path))
    assert "s3cret" not in str(refusal.value)
