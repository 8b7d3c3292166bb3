"""What to do about a hold outside dbt."""

from remediation_defs.repair.reasons import NEXT_STEPS, Reason

_STEPS = NEXT_STEPS | {
    Reason.BASELINE_FAILS: "Make it run on the warehouse as it is today, or edit it yourself.",
    Reason.BUILD_FAILS: "Read the engine's message, and edit it yourself.",
}


def next_step(reason: str) -> str:
    return _STEPS[Reason(reason)]
