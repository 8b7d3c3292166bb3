"""What the webhook is told. Its URL is a secret, and comes from the environment."""

from typing import Literal

from pydantic import Field

from remediation_defs.model.values import Value


class NotificationSettings(Value):
    events: tuple[Literal["approval", "failure"], ...] = ("approval", "failure")
    ui_url: str = Field(default="", pattern=r"^(https?://[^\s<>|@]+)?$")  # for a link to the plan
    timeout_seconds: float = Field(default=5, gt=0, le=60)
