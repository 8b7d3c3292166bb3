"""Which catalog is used, and which server gets which token."""

import pytest

from remediation_defs.model.errors import BadInput, Failure
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.settings.catalog import CatalogSettings
from resources.catalog.choice import datahub_url, open_catalog
from tests.support.datahub.records import table_urn

ELSEWHERE = "https://datahub.example.com"  # only ever compared, never contacted


@pytest.fixture(autouse=True)
def saved(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".datahubenv"


def settings(**chosen):
    return Settings(catalog=CatalogSettings(**chosen))


def read(tmp_path, **chosen):
    return open_catalog(Home(tmp_path), settings(**chosen)).get([table_urn("t")], ["status"])


def test_the_setting_beats_the_environment_which_beats_the_saved_file(saved, monkeypatch):
    assert datahub_url(settings()) == ""
    saved.write_text(f"gms:\n  server: {ELSEWHERE}/saved/\n")
    assert datahub_url(settings()) == f"{ELSEWHERE}/saved"
    monkeypatch.setenv("DATAHUB_GMS_URL", f"{ELSEWHERE}/exported")
    assert datahub_url(settings()) == f"{ELSEWHERE}/exported"
    assert datahub_url(settings(url=ELSEWHERE)) == ELSEWHERE
    assert datahub_url(settings(backend="embedded")) == ""


def test_the_saved_token_is_used_for_its_own_server(saved, stand_in, tmp_path):
    saved.write_text(f"gms:\r\n  server: {stand_in.url}\r\n  token: {stand_in.token}\r\n", "utf-16")
    assert read(tmp_path) == {}
    assert stand_in.requests


def test_a_token_may_be_copied_with_its_scheme(stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", f"Bearer {stand_in.token}\n")
    assert read(tmp_path, url=stand_in.url) == {}


def test_the_address_of_one_api_is_refused_with_the_right_one(stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", stand_in.token)
    with pytest.raises(Failure, match="port 8080"):
        read(tmp_path, url=f"{stand_in.url}/api/graphql")


def test_a_token_given_with_another_server_is_not_sent(saved, stand_in, tmp_path, monkeypatch):
    saved.write_text(f"gms:\n  server: {ELSEWHERE}\n  token: {stand_in.token}\n")
    monkeypatch.setenv("DATAHUB_GMS_URL", ELSEWHERE)
    monkeypatch.setenv("DATAHUB_GMS_TOKEN", stand_in.token)
    with pytest.raises(Failure) as raised:
        read(tmp_path, url=stand_in.url)
    assert raised.value.code == "datahub_unauthorized"
    assert not Home(tmp_path).catalog_file.exists()


def test_a_broken_saved_file_matters_only_when_it_would_choose_the_server(saved):
    saved.write_text("gms: {token: hunter2\n")
    with pytest.raises(BadInput) as raised:
        datahub_url(settings())
    assert "hunter2" not in str(raised.value)
    assert datahub_url(settings(url=ELSEWHERE)) == ELSEWHERE


def test_asking_for_datahub_without_a_usable_address_is_bad_input(tmp_path, monkeypatch):
    with pytest.raises(BadInput, match="no server is named"):
        open_catalog(Home(tmp_path), settings(backend="datahub"))
    monkeypatch.setenv("DATAHUB_GMS_URL", "datahub.example.com:8080")
    with pytest.raises(BadInput, match="http://"):
        open_catalog(Home(tmp_path), settings())
