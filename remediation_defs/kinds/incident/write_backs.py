"""Performers for what the catalog is told. Each reads its write back by URN."""

import uuid
from dataclasses import dataclass

from remediation_defs.delivery.catalog.documents import publish
from remediation_defs.delivery.catalog.writes import Write, write
from remediation_defs.kinds.incident.activations import end_inactive, still_active
from remediation_defs.kinds.incident.effects import incident_document
from remediation_defs.kinds.incident.incidents import Activation
from remediation_defs.kinds.incident.playbook_history import compose
from remediation_defs.kinds.incident.progress import overall, standings, summary
from remediation_defs.kinds.incident.status import set_status
from remediation_defs.model.effect import Effect, Receipt, Status
from remediation_defs.model.migration import State
from remediation_defs.model.plan import Delivery
from remediation_defs.model.values import digest_of
from resources.services import Services


@dataclass(frozen=True)
class DocumentPerformer:
    services: Services

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        if delivery.migration.state is State.COMMITTED:
            return uuid.uuid4().hex  # each replay reads it again, and restores what was lost
        return digest_of(compose(self.services, delivery))

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        """The read-back compares the whole text, the receipt IDs and every link."""
        document = compose(self.services, delivery)
        shown = Write(
            document.urn,
            "status",
            lambda stored: not stored.get("removed"),
            lambda stored: stored | {"removed": False},
        )
        namespace = self.services.settings.namespace
        write(self.services.catalog, [*publish(namespace, document, "Incident record"), shown])
        receipt = _receipt(effect, "Read back the document, its receipt IDs and its links.")
        return receipt.model_copy(update={"data": {"overall": overall(delivery)}})

    def withdraw(self, effect: Effect, delivery: Delivery) -> Receipt:
        return self.perform(effect, delivery)


@dataclass(frozen=True)
class StatusPerformer:
    services: Services

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        return _line(self.services, delivery)

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        if not still_active(self.services, Activation.of(delivery.migration)):
            detail = "This activation of the incident is over, so its status was left alone."
            return _receipt(effect, detail, Status.SKIPPED)
        stage = "WORK_IN_PROGRESS" if standings(delivery) else "INVESTIGATION"
        line = _line(self.services, delivery)
        write(self.services.catalog, [set_status(effect.target, stage, line)])
        return _receipt(effect, summary(delivery))

    def withdraw(self, effect: Effect, delivery: Delivery) -> Receipt:
        return self.perform(effect, delivery)


@dataclass(frozen=True)
class ClosingPerformer:
    """Stands between the last receipt and COMMITTED, so the record can never lag behind it."""

    services: Services

    def revision(self, effect: Effect, delivery: Delivery) -> str:
        return summary(delivery)

    def perform(self, effect: Effect, delivery: Delivery) -> Receipt:
        services = self.services
        if _keeps_documents(services):
            DocumentPerformer(services).perform(effect, delivery)
        StatusPerformer(services).perform(effect, delivery)
        activation = Activation.of(delivery.migration)
        if not (effect.intent["resolve"] and still_active(services, activation)):
            return _receipt(effect, "The record is final. The incident's state is unchanged.")
        line = _line(services, delivery)
        write(services.catalog, [set_status(effect.target, "FIXED", line, resolve=True)])
        end_inactive(services, [effect.target])
        return _receipt(effect, "The record is final, and the incident is resolved.")

    def withdraw(self, effect: Effect, delivery: Delivery) -> None:
        """The other two performers record an abort."""


def _line(services: Services, delivery: Delivery) -> str:
    migration = delivery.migration
    document = incident_document(services.settings.namespace, Activation.of(migration).incident)
    aborted = " was aborted" if migration.state is State.ABORTED else ""
    record = f" The record is {document}." if _keeps_documents(services) else ""
    return f"{migration.id}{aborted}. {summary(delivery)}{record}"


def _keeps_documents(services: Services) -> bool:
    """DataHub has them from v1.4 on."""
    return bool(services.catalog.aspects("document"))


def _receipt(effect: Effect, detail: str, status: Status = Status.SUCCEEDED) -> Receipt:
    return effect.receipt(status, detail)
