"""Intents recorded before an outside write, and the receipts stored after it."""

from collections.abc import Iterable
from dataclasses import dataclass

from remediation_defs.model.effect import Effect, Receipt, Status
from remediation_defs.model.values import digest_of
from resources.ledger.database import Database, put
from resources.ledger.events import append
from resources.ledger.tables import outbox


@dataclass(frozen=True)
class Entry:
    effect: Effect  # as last attempted
    revision: str
    in_flight: bool  # begun, with no receipt since: running now, or cut off by a crash
    withdrawn: bool
    receipt: Receipt | None  # the latest; earlier ones are events

    @property
    def outcome(self) -> Receipt | None:
        """What is known of the write. The receipt does not tell that while it is in flight."""
        if not self.in_flight:
            return self.receipt
        unknown = self.effect.receipt(Status.OUTCOME_UNKNOWN, "Begun, and not yet read back.")
        return unknown.model_copy(update={"data": self.receipt.data}) if self.receipt else unknown


def effect_key(effect: Effect) -> str:
    return digest_of([effect.kind, effect.target])


@dataclass(frozen=True)
class Outbox:
    _database: Database

    def begin(self, migration_id: str, intents: Iterable[tuple[Effect, str]]) -> None:
        """Record that these effects, at these revisions, are about to be performed."""
        with self._database.write() as connection:
            for effect, revision in intents:
                key = {"migration_id": migration_id, "key": effect_key(effect)}
                row = {"effect": effect.model_dump(mode="json"), "revision": revision}
                put(connection, outbox, key, row | {"in_flight": True, "withdrawn": False})
                append(connection, migration_id, "intent", effect=effect.kind, target=effect.target)

    def finish(
        self, migration_id: str, effect: Effect, receipt: Receipt | None, *, withdrawn: bool = False
    ) -> None:
        """Store the outcome. With no receipt, the last one stays."""
        row: dict[str, object] = {"in_flight": False, "withdrawn": withdrawn}
        query = outbox.update().filter_by(migration_id=migration_id, key=effect_key(effect))
        with self._database.write() as connection:
            if receipt:
                row["receipt"] = body = receipt.model_dump(mode="json")
                append(connection, migration_id, "withdrawal" if withdrawn else "receipt", **body)
            connection.execute(query.values(row))

    def entries(self, migration_id: str) -> dict[str, Entry]:
        """By `effect_key`, in the order they were first attempted."""
        query = outbox.select().filter_by(migration_id=migration_id).order_by(outbox.c.id)
        return {
            row.key: Entry(
                Effect.model_validate(row.effect),
                row.revision,
                row.in_flight,
                row.withdrawn,
                Receipt.model_validate(row.receipt) if row.receipt else None,
            )
            for row in self._database.rows(query)
        }
