"""The commit status that shows the gate on the producer's pull request."""

from dataclasses import dataclass

from remediation_defs.delivery.record import last_gate, load_delivery
from remediation_defs.model.consumer import Decision, Verdict
from remediation_defs.model.effect import Effect, Receipt, Status
from remediation_defs.model.errors import RemediationError
from remediation_defs.model.migration import KindName, Migration, State
from remediation_defs.model.plan import Delivery
from remediation_defs.model.values import digest_of
from remediation_defs.report.escape import one_line
from resources.github.address import PullAddress
from resources.github.client import CommitStatus, GitHub, PullState, Unavailable
from resources.ledger.migrations import OPEN_STATES
from resources.services import Services

COMMIT_STATUS = "commit_status"
_DESCRIPTION_LIMIT = 140


def status_effect(namespace: str, pull: PullAddress) -> Effect:
    # The context names no migration, so that a branch rule can require it.
    context = f"{namespace}/producer-gate"
    return Effect(
        kind=COMMIT_STATUS,
        target=str(pull),
        summary=f"Keep the status {context} on {pull.repository}#{pull.number}",
        intent={"repository": pull.repository, "number": pull.number, "context": context},
    )


def is_followed(services: Services, migration: Migration) -> bool:
    """Whether the producer's pull request may yet get a head that lacks our status."""
    if not migration.request.body.get("producer_pr"):
        return False
    return any(
        entry.in_flight or not entry.receipt or entry.receipt.data.get("pull") in (None, "open")
        for entry in services.ledger.outbox.entries(migration.id).values()
        if entry.effect.kind == COMMIT_STATUS
    )


@dataclass(frozen=True)
class ProducerStatus:
    services: Services
    github: GitHub

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        try:
            pull = self.github.pull(*_address(effect))
        except RemediationError:
            return ""  # so `perform` runs, and its receipt has the cause
        status = self._wanted(effect, delivery.migration)
        return digest_of([pull.head, pull.state, status.state, status.description])

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        try:
            return self._show(effect, delivery.migration)
        except Unavailable as error:
            # Unlike a failure, this is retried by the next `settle`, without a person.
            status = Status.OUTCOME_UNKNOWN
            return Receipt(
                effect=COMMIT_STATUS, target=effect.target, status=status, detail=str(error)
            )

    def withdraw(self, effect: Effect, delivery: Delivery) -> Receipt | None:
        try:
            return self._show(effect, delivery.migration)
        except RemediationError:
            if self._was_shown(delivery.migration):
                raise
            return None  # a mistyped address must not make every abort fail

    def _was_shown(self, migration: Migration) -> bool:
        events = self.services.ledger.events.list(migration.id, "receipt")
        receipts = (event.detail for event in events)
        return any(r["effect"] == COMMIT_STATUS and r["status"] != Status.FAILED for r in receipts)

    def _show(self, effect: Effect, migration: Migration) -> Receipt:
        repository, number = _address(effect)
        pull, status = self.github.pull(repository, number), self._wanted(effect, migration)
        self.github.set_status(repository, pull.head, str(effect.intent["context"]), status)
        ended = f" The pull request is {pull.state}." * (pull.state is not PullState.OPEN)
        return Receipt(
            effect=COMMIT_STATUS,
            target=effect.target,
            status=Status.SUCCEEDED,
            detail=f"{pull.head[:12]} shows {status.state}: {status.description}{ended}",
            data={"commit": pull.head, "state": status.state, "pull": pull.state.value},
        )

    def _wanted(self, effect: Effect, own: Migration) -> CommitStatus:
        """Several migrations may name one pull request. The oldest open one speaks for them."""
        migrations = self.services.ledger.migrations.list(KindName.SCHEMA_CHANGE, OPEN_STATES)
        named = (m for m in migrations if m.request.body.get("producer_pr") == effect.target)
        migration = next(named, own)
        if migration.state is State.ABORTED:
            return _status("failure", f"The migration was aborted: {migration.id}")
        gate = last_gate(self.services, migration)
        if migration.state is State.COMMITTED:
            return _status("success", gate.summary if gate else "Every consumer is ready.")
        if gate:
            return _status("pending", " ".join((gate.summary, *gate.waiting[:1])))
        delivery = load_delivery(self.services, migration)
        return _status("pending", _at_first(delivery) if delivery else f"Planning {migration.id}")


def _at_first(delivery: Delivery) -> str:
    """Before any `settle`, only the consumers that need no merge are known to be ready."""
    findings = delivery.plan.verification.findings
    ready = sum(
        finding.verdict is Verdict.UNAFFECTED
        or delivery.decisions.get(finding.consumer.id, Decision.APPLY) is not Decision.APPLY
        for finding in findings
    )
    return f"{ready} of {len(findings)} consumers ready."


def _status(state: str, description: str) -> CommitStatus:
    # GitHub refuses characters that take four bytes.
    text = "".join(c if ord(c) <= 0xFFFF else "?" for c in one_line(description))
    cut = text if len(text) <= _DESCRIPTION_LIMIT else f"{text[: _DESCRIPTION_LIMIT - 3]}..."
    return CommitStatus(state, cut)


def _address(effect: Effect) -> tuple[str, int]:
    return str(effect.intent["repository"]), int(str(effect.intent["number"]))
