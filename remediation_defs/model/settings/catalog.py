"""Which catalog to use, and how it names datasets."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from remediation_defs.model.values import Value


class CatalogSettings(Value):
    # `auto` is DataHub if `url`, DATAHUB_GMS_URL or ~/.datahubenv names a server.
    backend: Literal["auto", "embedded", "datahub"] = "auto"
    url: str = ""
    timeout: float = Field(default=30, gt=0)  # seconds for one request
    retries: int = Field(default=3, ge=0, le=10)
    # These three mirror the ingestion recipes, and so decide which URN a relation has.
    env: str = "PROD"
    platform_instance: str = ""
    dbt_platform_instance: str = ""
    sunset_days: int = Field(default=90, ge=0)  # from deprecating a column to its planned removal

    @field_validator("url")
    @classmethod
    def _is_a_plain_address(cls, url: str) -> str:
        parts = urlsplit(url)
        if url and (parts.scheme not in ("http", "https") or not parts.hostname):
            raise ValueError("must start with http:// or https://")
        if parts.username or parts.password:
            raise ValueError("must not hold credentials; set DATAHUB_GMS_TOKEN")
        return url.rstrip("/")

    @field_validator("env")
    @classmethod
    def _as_urns_spell_it(cls, env: str) -> str:
        return env.upper()
