"""DataHub's incidents, and the activations that migrations answer."""

from collections.abc import Collection
from dataclasses import dataclass

from remediation_defs.kinds.incident.window import Window, stored_window
from remediation_defs.model.errors import BadInput
from remediation_defs.model.migration import Migration
from remediation_defs.model.settings.incidents import PRIORITIES
from remediation_defs.model.values import Value, digest_of
from resources.catalog.port import Catalog, Entities, Json
from resources.catalog.urns import entity_type, short_name
from resources.controls.wire import LONGEST_INCIDENT_ID

INFO = "incidentInfo"
NO_ACTION = "NO_ACTION_REQUIRED"  # the stage of a false alarm


@dataclass(frozen=True)
class Incident:
    urn: str
    info: Json

    @property
    def entities(self) -> tuple[str, ...]:
        return tuple(sorted(set(self.info.get("entities") or ())))

    @property
    def title(self) -> str:
        place = ", ".join(map(short_name, self.entities[:3])) or "nothing"
        return " ".join((self.info.get("title") or "").split()) or f"on {place}"

    @property
    def window(self) -> Window:
        return stored_window(self.info)

    @property
    def priority(self) -> int:
        """0 is critical. One with no priority counts as low."""
        low, given = len(PRIORITIES) - 1, self.info.get("priority")
        return low if given is None else min(int(given), low)

    @property
    def active(self) -> bool:
        """Neither resolved nor withdrawn. Fixing the data does not undo what it caused."""
        return (self.info.get("status") or {}).get("state") == "ACTIVE" and not self.withdrawn

    @property
    def withdrawn(self) -> bool:
        return (self.info.get("status") or {}).get("stage") == NO_ACTION


class Activation(Value):
    """One spell of an incident being active: the body of a migration's request."""

    incident: str
    number: int = 1

    @classmethod
    def of(cls, migration: Migration) -> "Activation":
        return cls.model_validate(migration.request.body)

    @property
    def incident_id(self) -> str:
        """As receivers see it. Under the first spell's ID, a later one would get its receipt."""
        name = self.incident if self.number == 1 else f"{self.incident}#{self.number}"
        return name if len(name) <= LONGEST_INCIDENT_ID else f"sha256:{digest_of(name.encode())}"


def incidents_in(entities: Entities) -> dict[str, Incident]:
    return {urn: Incident(urn, each[INFO].value) for urn, each in entities.items() if INFO in each}


def read_incidents(catalog: Catalog, urns: Collection[str]) -> dict[str, Incident]:
    """From primary storage. A deleted one is left out."""
    return incidents_in(catalog.get(urns, [INFO])) if urns else {}


def read_incident(catalog: Catalog, urn: str) -> Incident:
    found = read_incidents(catalog, [urn] if entity_type(urn) == "incident" else [])
    if urn not in found:
        raise BadInput(
            "unknown_incident",
            f"The catalog has no incident {urn!r}.",
            "Give its URN, such as urn:li:incident:ID, or use `remediate incident raise`.",
        )
    return found[urn]
