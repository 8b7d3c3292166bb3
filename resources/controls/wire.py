"""Version 1 of the wire contract: the request, the receipt, and what a response means."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from typing import Any, NoReturn

from remediation_defs.model.effect import Status

LARGEST_RECEIPT = 65_536  # bytes
LONGEST_INCIDENT_ID = 128
_LONGEST_RECEIPT_ID = 256


@dataclass(frozen=True)
class ControlRequest:
    namespace: str
    incident_id: str
    target_urn: str
    business_action: str

    @property
    def key(self) -> str:
        """The idempotency key. Each part follows its length, so no two requests run together."""
        parts = (self.incident_id, self.target_urn, self.business_action)
        framed = b"".join(len(part).to_bytes(8, "big") + part for part in map(str.encode, parts))
        return f"{self.namespace}-{hashlib.sha256(framed).hexdigest()}"

    @property
    def body(self) -> bytes:
        if not 1 <= len(self.incident_id) <= LONGEST_INCIDENT_ID:
            raise ValueError("an incident ID has 1 to 128 characters")
        fields = {
            "incident_id": self.incident_id,
            "target_urn": self.target_urn,
            "action": "REVERT_STATE",
            "business_action": self.business_action,
        }
        return json.dumps(fields).encode()


@dataclass(frozen=True)
class Outcome:
    status: Status
    error: str = ""  # fixed text: never a body, nor an exception's message
    http_status: int | None = None
    receipt_id: str | None = None


def is_clean(value: object) -> bool:
    """Whether it is text that is not empty, not padded, and free of Unicode category C."""
    return (
        isinstance(value, str)
        and value == value.strip() != ""
        and not any(unicodedata.category(character)[0] == "C" for character in value)
    )


def judge(code: int, body: bytes | None) -> Outcome:
    """What a response means. `body` is None if it was too large, compressed or cut off."""
    said, receipt_id = _receipt(body) if body else ("", None)
    if 300 <= code < 500 and code != 408:
        cause = "redirected, which is not followed" if code < 400 else "refused the request"
        refusal_id = receipt_id if said == "failed" else None
        return Outcome(Status.FAILED, f"The receiver {cause}.", code, refusal_id)
    if body is None:
        error = "The response was too large, compressed or cut off."
        return Outcome(Status.OUTCOME_UNKNOWN, error, code)
    if said == "succeeded":
        return Outcome(Status.SUCCEEDED, "", code, receipt_id)
    if said == "failed":
        return Outcome(Status.FAILED, "The receiver reported a failure.", code, receipt_id)
    if code == 202 or (said and 200 <= code < 300):
        return Outcome(Status.ACCEPTED, "", code, receipt_id)
    return Outcome(Status.OUTCOME_UNKNOWN, "The response held no final receipt.", code, receipt_id)


def _receipt(body: bytes) -> tuple[str, str | None]:
    """Its status and ID, or nothing if it is not a valid receipt."""
    try:
        fields = json.loads(body.decode(), object_pairs_hook=_unique, parse_constant=_not_json)
    except (ValueError, RecursionError):
        return "", None
    valid = (
        isinstance(fields, dict)
        and type(fields.get("receipt_version")) is int
        and fields["receipt_version"] == 1
        and fields.get("status") in ("succeeded", "failed", "accepted", "pending")
        and is_clean(fields.get("receipt_id"))
        and len(fields["receipt_id"]) <= _LONGEST_RECEIPT_ID
    )
    return (fields["status"], fields["receipt_id"]) if valid else ("", None)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        raise ValueError("a key is repeated")
    return fields


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")
