"""The protocol that every kind of migration implements."""

from collections.abc import Mapping
from typing import Protocol

from pydantic import JsonValue

from remediation_defs.model.effect import Effect, Receipt
from remediation_defs.model.migration import Migration, Request
from remediation_defs.model.plan import Delivery, Gate, Plan
from remediation_defs.model.stages import Impact, Preparation, Verification


class Performer(Protocol):
    """Carries out one kind of effect. Only the outbox calls it."""

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        """What the write depends on besides the effect, such as decisions or the state.

        The outbox performs a succeeded effect again only when this changes.
        """

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        """Write, then read back. Must be safe to repeat after a crash at any point."""

    def withdraw(self, effect: Effect, delivery: Delivery) -> Receipt | None:
        """On abort, take back or mark what was written. None if there is nothing to do."""


class Kind(Protocol):
    def resolve(self, body: Mapping[str, JsonValue]) -> Request:
        """Check a request and put it in canonical form, before any migration exists."""

    def impact(self, migration: Migration) -> Impact: ...

    def prepare(self, migration: Migration, impact: Impact) -> Preparation: ...

    def verify(
        self, migration: Migration, impact: Impact, preparation: Preparation
    ) -> Verification: ...

    def effects(
        self, migration: Migration, impact: Impact, verification: Verification
    ) -> tuple[Effect, ...]: ...

    def performers(self) -> Mapping[str, Performer]:
        """By effect kind."""

    def stale(self, plan: Plan) -> tuple[str, ...]:
        """What has changed in ways that the plan did not predict, a sentence for each."""

    def standing(self, approver: str, effect: Effect) -> bool:
        """Whether a grant lets this `policy:*` approver authorise the effect right now."""

    def settle(self, delivery: Delivery) -> Gate:
        """Read outside systems and say whether the migration is finished. Writes to none."""

    def close(self) -> None:
        """Stop workers and remove sandboxes. Called at the end of every run."""
