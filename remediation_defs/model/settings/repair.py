"""How schema changes are repaired."""

from remediation_defs.model.values import Value


class RepairSettings(Value):
    companion_yaml: bool = False  # document the column where a repaired model does not
