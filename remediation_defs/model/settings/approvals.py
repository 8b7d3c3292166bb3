"""Who may approve."""

from remediation_defs.model.values import Value


class ApprovalSettings(Value):
    approvers: tuple[str, ...] = ()  # with none, any name may approve
