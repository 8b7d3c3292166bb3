"""Writing an incident's status without losing what people wrote there."""

from remediation_defs.delivery.catalog.writes import Write, audit_stamp
from remediation_defs.kinds.incident.incidents import INFO, Incident
from resources.catalog.port import Json

_OURS = "Remediation Graph: "  # starts our one line of the message


def set_status(urn: str, stage: str, line: str, *, resolve: bool = False) -> Write:
    """An incident that is no longer active is left alone, and one that stays active stays FIXED."""

    def wanted(stored: Json) -> Json:
        status: Json = stored["status"]
        lines = (status.get("message") or "").splitlines()
        theirs = [each for each in lines if not each.startswith(_OURS)]
        return status | {
            "state": "RESOLVED" if resolve else "ACTIVE",
            "stage": "FIXED" if status.get("stage") == "FIXED" and not resolve else stage,
            "message": "\n".join([*theirs, _OURS + " ".join(line.split())]),
        }

    return Write(
        urn,
        INFO,
        lambda stored: not Incident(urn, stored).active or stored["status"] == wanted(stored),
        lambda stored: stored | {"status": wanted(stored) | {"lastUpdated": audit_stamp()}},
    )
