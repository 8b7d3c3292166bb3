"""Outside writes: what a plan intends, and what came of it."""

from enum import StrEnum

from pydantic import JsonValue

from remediation_defs.model.values import Value


class Effect(Value):
    """One intended write. Kind and target identify it within a plan; the digest covers it all."""

    kind: str  # picks the performer
    target: str
    summary: str  # for people; no dates, counts of rows or absolute paths
    intent: dict[str, JsonValue] = {}
    condition: str = ""  # ID of a held consumer: performed only once it is decided `apply`
    deferred: bool = False  # performed by `settle`, once the gate is open

    def receipt(
        self, status: "Status", detail: str = "", link: str = "", **data: JsonValue
    ) -> "Receipt":
        return Receipt(
            effect=self.kind, target=self.target, status=status, detail=detail, link=link, data=data
        )


class Status(StrEnum):
    SUCCEEDED = "succeeded"
    ACCEPTED = "accepted"
    FAILED = "failed"
    SKIPPED = "skipped"
    OUTCOME_UNKNOWN = "outcome_unknown"


class Receipt(Value):
    """What the outside system showed when it was read back."""

    effect: str  # the effect's kind
    target: str
    status: Status
    detail: str = ""
    link: str = ""
    data: dict[str, JsonValue] = {}
