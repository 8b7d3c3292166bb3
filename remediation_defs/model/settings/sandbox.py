"""Limits of the sandbox."""

from remediation_defs.model.values import Value


class SandboxSettings(Value):
    timeout_seconds: int = 900  # for one dbt command or one query
