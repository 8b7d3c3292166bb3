"""Where an erasure starts, how far it reaches, and where its evidence goes."""

from urllib.parse import urlsplit

from pydantic import field_validator

from remediation_defs.model.values import Value


class ErasureSettings(Value):
    anchor: str = ""  # RELATION.COLUMN that holds the subject
    identifiers: tuple[str, ...] = ()  # more columns of the anchor that identify one person
    links: dict[str, str] = {}  # a child's RELATION.COLUMN -> its parent's
    mask: tuple[str, ...] = ()  # RELATION.COLUMN: cleared, while its row stays
    anonymise: dict[str, tuple[str, ...]] = {}  # a relation whose rows stay -> its personal columns
    placeholders: dict[str, str | int] = {}  # RELATION.COLUMN -> what it is cleared to, if not NULL
    manual: tuple[str, ...] = ()  # relations that a person deals with
    schemas: tuple[str, ...] = ()  # to search, besides those that dbt uses
    # Names of tags and glossary terms. Case and punctuation are ignored.
    personal_labels: tuple[str, ...] = ("pii", "contains_pii", "personal_data")
    hold_labels: tuple[str, ...] = ("legal_hold",)
    evidence_folder: str = "evidence"  # from the state folder
    evidence_repository: str = ""  # a git URL or path, which gets a branch for each case
    evidence_url: str = ""  # where people read the evidence; `{path}` and `{branch}` are filled in

    @field_validator("evidence_repository", "evidence_url")
    @classmethod
    def _holds_no_secret(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.password or (parts.username and parts.scheme.startswith("http")):
            raise ValueError("must not hold credentials")
        return url

    @field_validator("evidence_url")
    @classmethod
    def _is_a_template(cls, url: str) -> str:
        if url and not (url.startswith(("http://", "https://")) and "{path}" in url):
            raise ValueError("must start with http:// or https://, and contain {path}")
        return url
