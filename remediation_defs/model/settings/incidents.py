"""Which incidents are acted on, and with which grants."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, field_validator

from remediation_defs.model.values import Value, digest_of

PRIORITIES = ("critical", "high", "medium", "low")  # DataHub stores the position


def _one_word(text: str) -> str:
    if not text or " " in text or not text.isprintable():
        raise ValueError("should be text with no whitespace or control character")
    return text


_Word = Annotated[str, AfterValidator(_one_word)]


def control_fingerprint(target_urn: str, entity_type: str, action: str, endpoint: str) -> str:
    """Stands for the four in a plan, which must not hold the endpoint's query."""
    return digest_of([target_urn, entity_type, action, endpoint])


class Grant(Value):
    """Permission to send one control to one endpoint. A playbook has to match it byte for byte."""

    target_urn: _Word
    entity_type: Literal["DATA_JOB", "ML_MODEL"]
    business_action: _Word
    endpoint: _Word
    standing: bool = False  # sent without waiting for a person
    token_env: str = ""  # the variable that holds a bearer token

    @field_validator("token_env")
    @classmethod
    def _names_a_variable(cls, name: str) -> str:
        if name and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise ValueError("should be the name of an environment variable, not the token")
        return name

    @property
    def fingerprint(self) -> str:
        return control_fingerprint(
            self.target_urn, self.entity_type, self.business_action, self.endpoint
        )


class IncidentSettings(Value):
    priority: int = 1  # the least urgent that the sensor acts on; by name too
    resolve: bool = False  # off, because the data itself may still be wrong
    grants: tuple[Grant, ...] = ()
    attempts: int = Field(default=8, ge=1, le=30)  # for one control, before a person is asked
    backoff_seconds: float = Field(default=30, ge=0)  # before the second repeat; then it doubles
    in_flight: int = Field(default=8, ge=1, le=64)
    timeout_seconds: float = Field(default=10, gt=0, le=600)  # for one request, start to end
    batch_seconds: float = Field(default=30, gt=0, le=3600)

    @field_validator("priority", mode="before")
    @classmethod
    def _by_name_or_number(cls, given: object) -> int:
        for number, name in enumerate(PRIORITIES):
            if str(given).lower() in (name, str(number)):
                return number
        raise ValueError(f"should be one of {', '.join(PRIORITIES)}, or 0 to 3")

    @field_validator("grants")
    @classmethod
    def _each_once(cls, grants: tuple[Grant, ...]) -> tuple[Grant, ...]:
        if not grants:
            raise ValueError("should not be an empty list; leave the key out")
        if len({grant.fingerprint for grant in grants}) < len(grants):
            raise ValueError("should not hold the same grant twice")
        return grants

    def grant(self, fingerprint: str) -> Grant | None:
        return next((each for each in self.grants if each.fingerprint == fingerprint), None)
