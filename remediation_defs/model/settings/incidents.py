"""Which incidents are acted on, and with which grants."""

from remediation_defs.model.values import Value


class IncidentSettings(Value):
    priority: int = 1
