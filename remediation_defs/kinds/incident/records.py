"""What is recorded of each control, and when an open one is repeated."""

from collections.abc import Iterable

from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.model.effect import Receipt, Status
from remediation_defs.model.migration import KindName, Migration
from remediation_defs.model.settings.incidents import IncidentSettings
from remediation_defs.model.values import Value
from resources.services import Services

CONTROL = "control"  # the effect's kind
OPEN = (Status.ACCEPTED, Status.OUTCOME_UNKNOWN)
_LONGEST_WAIT_SECONDS = 3600


class Record(Value):
    """The `data` of a control's receipt. The defaults describe one cut off by a crash."""

    incident_id: str = ""
    target_urn: str = ""
    entity_type: str = ""
    business_action: str = ""
    endpoint: str = ""  # without its query
    status: Status = Status.OUTCOME_UNKNOWN
    http_status: int | None = None
    external_receipt_id: str | None = None
    error: str = ""
    idempotency_key: str = ""
    attempts: int = 0
    attempted_at: float = 0
    stopped: bool = False  # the incident is over, so only a decision closes it

    @classmethod
    def of(cls, receipt: Receipt) -> "Record":
        known = {"target_urn": receipt.target, "status": receipt.status}
        return cls.model_validate({**receipt.data, **known})

    def receipt(self) -> Receipt:
        facts = (
            self.external_receipt_id and f"Receipt {self.external_receipt_id}.",
            self.http_status and f"HTTP {self.http_status}.",
            self.error,
        )
        return Receipt(
            effect=CONTROL,
            target=self.target_urn,
            status=self.status,
            detail=" ".join(fact for fact in facts if fact),
            data=self.model_dump(mode="json"),
        )

    def exhausted(self, settings: IncidentSettings) -> bool:
        return self.stopped or self.attempts >= settings.attempts

    def is_due(self, settings: IncidentSettings, now: float) -> bool:
        """Whether to repeat it now. The first repeat does not wait."""
        wait = settings.backoff_seconds * 2 ** (self.attempts - 2) if self.attempts > 1 else 0
        ready = now >= self.attempted_at + min(wait, _LONGEST_WAIT_SECONDS)
        return self.status in OPEN and not self.exhausted(settings) and ready


def latest_records(receipts: Iterable[Receipt]) -> dict[str, Record]:
    """By target URN."""
    return {each.target: Record.of(each) for each in receipts if each.effect == CONTROL}


def migrations_of(services: Services, incident: str) -> list[Migration]:
    """Of all its activations, oldest first."""
    migrations = services.ledger.migrations.list(KindName.INCIDENT)
    return [each for each in migrations if Activation.of(each).incident == incident]


def history(services: Services, migration: Migration) -> list[Record]:
    """Every outcome that the migration's controls have had, oldest first."""
    events = services.ledger.events.list(migration.id, "receipt", "withdrawal")
    receipts = (Receipt.model_validate(event.detail) for event in events)
    return [Record.of(receipt) for receipt in receipts if receipt.effect == CONTROL]
