"""A migration: one unit of remediation, and one Dagster partition."""

from datetime import datetime
from enum import StrEnum

from pydantic import JsonValue

from remediation_defs.model.values import Value


class KindName(StrEnum):
    SCHEMA_CHANGE = "schema_change"
    INCIDENT = "incident"
    ERASURE = "erasure"


class State(StrEnum):
    DETECTED = "DETECTED"
    PREPARING = "PREPARING"
    NEEDS_APPROVAL = "NEEDS_APPROVAL"
    PREPARED = "PREPARED"
    COMMITTED = "COMMITTED"
    ABORTED = "ABORTED"

    @property
    def ended(self) -> bool:
        return self in (State.COMMITTED, State.ABORTED)


class Request(Value):
    """What was asked for. Equal kinds and bodies are the same request."""

    kind: KindName
    slug: str  # free text; the ID keeps what fits its alphabet
    title: str
    body: dict[str, JsonValue]  # the kind's own value, dumped
    # Set by sensors: an incident activation or a schema version. One migration each, ever.
    trigger: str = ""


class Migration(Value):
    id: str
    request: Request
    state: State
    version: int  # rises with each transition, which must name the version it saw
    plan_digest: str | None = None
    created_at: datetime
