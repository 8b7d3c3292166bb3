"""Chooses between DataHub and the embedded catalog. A failing server changes nothing here."""

import os
from pathlib import Path

from remediation_defs.model.errors import BadInput
from remediation_defs.model.home import Home
from remediation_defs.model.settings import Settings
from remediation_defs.model.text import read_text
from resources.catalog.port import Catalog, Json

URL_VARIABLE = "DATAHUB_GMS_URL"
TOKEN_VARIABLE = "DATAHUB_GMS_TOKEN"


def open_catalog(home: Home, settings: Settings) -> Catalog:
    connection = _connection(settings)
    if connection is None:
        from resources.catalog.embedded.store import EmbeddedCatalog

        return EmbeddedCatalog(home.catalog_file)
    from resources.catalog.datahub.client import DataHubCatalog

    return DataHubCatalog(connection, settings.catalog)


def datahub_url(settings: Settings) -> str:
    """The server in use. Empty for the embedded catalog."""
    connection = _connection(settings)
    return str(connection["server"]) if connection else ""


def _connection(settings: Settings) -> Json | None:
    """The SDK's client configuration. It may hold a token: never store or log it."""
    chosen = settings.catalog
    if chosen.backend == "embedded":
        return None
    exported = os.environ.get(URL_VARIABLE, "").strip().rstrip("/")
    try:
        saved = _saved_connection()
    except BadInput:
        if not (chosen.url or exported):
            raise
        saved = {}
    url = chosen.url or exported or saved.get("server")
    if not url:
        if chosen.backend == "datahub":
            raise BadInput(
                "no_datahub_url",
                "catalog.backend is datahub, but no server is named.",
                f"Set catalog.url in remediation.yml, or {URL_VARIABLE}.",
            )
        return None
    # A token goes only to the server that it was given with.
    connection = saved if saved.get("server") == url else {"server": url}
    # DataHub shows a new token inside a sample header, and people copy the scheme with it.
    token = os.environ.get(TOKEN_VARIABLE, "").strip().removeprefix("Bearer ")
    if token and exported in ("", url):
        return {**connection, "token": token, "auth": None}
    return connection


def _saved_connection() -> Json:
    """What `datahub init` wrote."""
    path = Path("~/.datahubenv").expanduser()
    if os.environ.get("DATAHUB_SKIP_CONFIG", "").lower() in ("true", "1") or not path.is_file():
        return {}
    import yaml

    try:
        saved = yaml.safe_load(read_text(path))["gms"]
        return {**saved, "server": saved["server"].rstrip("/")}
    except (yaml.YAMLError, TypeError, KeyError, AttributeError):
        # The parser's message would quote the file, token and all.
        raise BadInput(
            "bad_datahubenv",
            f"{path} is not YAML with a gms.server.",
            "Run `datahub init` again, or set catalog.backend to embedded in remediation.yml.",
        ) from None
