"""The costly checks, which run only when nothing else keeps the gate shut."""

import time
from collections.abc import Mapping
from typing import Protocol

from remediation_defs.model.consumer import Decision, Verdict
from remediation_defs.model.plan import Delivery, Plan
from remediation_defs.model.values import digest_of
from resources.services import Services

_RECHECKS = "gate_rechecks"
# A failure may be the warehouse's doing, which no commit would mend.
_FAILURE_KEPT_SECONDS = 900


class Inspector(Protocol):
    def recheck(
        self, plan: Plan, commits: Mapping[str, str], decisions: Mapping[str, Decision]
    ) -> tuple[str, ...]:
        """Problems, if the code at these commits does not verify against the changed schema."""

    def new_readers(self, plan: Plan) -> tuple[str, ...]:
        """A sentence for each reader that a fresh read of code and catalog adds to the plan."""


def as_decided(delivery: Delivery) -> Plan:
    """A held consumer whose patch was applied counts as repaired."""
    verification = delivery.plan.verification
    findings = tuple(
        finding.model_copy(update={"verdict": Verdict.REPAIRED})
        if delivery.decisions.get(finding.consumer.id) is Decision.APPLY
        else finding
        for finding in verification.findings
    )
    decided = verification.model_copy(update={"findings": findings})
    return delivery.plan.model_copy(update={"verification": decided})


def recheck(
    services: Services, delivery: Delivery, inspector: Inspector, commits: Mapping[str, str]
) -> tuple[str, ...]:
    """It runs dbt, so the answer is kept for as long as the commits and decisions stay."""
    values, key = services.ledger.values, delivery.migration.id
    question = digest_of([delivery.plan.digest, delivery.decisions, commits])
    kept = values.find(_RECHECKS, key) or {}
    known = kept.get("question") == question
    if known and (not kept["problems"] or time.time() - kept["at"] < _FAILURE_KEPT_SECONDS):
        return tuple(kept["problems"])
    services.progress("Verifying the code that would ship")
    problems = inspector.recheck(delivery.plan, commits, delivery.decisions)
    values.put(_RECHECKS, {key: {"question": question, "problems": problems, "at": time.time()}})
    return problems
