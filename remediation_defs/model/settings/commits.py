"""Whose name and signature our commits carry."""

import re
from typing import Self

from pydantic import field_validator, model_validator

from remediation_defs.model.values import Value

_BREAKS_A_COMMIT = re.compile(r"[<>\x00-\x1f\x7f-\x9f\u2028\u2029]")


class CommitSettings(Value):
    author_name: str = "Remediation Graph"
    author_email: str = "remediation-graph@localhost"
    ssh_key: str = ""  # a file, from the state folder; a public key's if ssh-agent has the other
    gpg_key: str = ""  # a fingerprint or an address in gpg's keyring

    @field_validator("author_name", "author_email")
    @classmethod
    def _fits_a_commit(cls, text: str) -> str:
        if not text.strip() or _BREAKS_A_COMMIT.search(text):
            raise ValueError("should be one line of text, without < or >")
        return text.strip()

    @field_validator("ssh_key", "gpg_key")
    @classmethod
    def _is_no_secret(cls, text: str) -> str:
        if "PRIVATE KEY" in text:
            raise ValueError("should name the key, not hold it")
        return text.strip()

    @model_validator(mode="after")
    def _has_one_key(self) -> Self:
        if self.ssh_key and self.gpg_key:
            raise ValueError("should have ssh_key or gpg_key, not both")
        return self
