"""What each materialization shows in the UI."""

from collections import Counter
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote, urlencode

import dagster as dg
import yaml

from remediation_defs.delivery.planning import Packaged
from remediation_defs.model.consumer import Verdict
from remediation_defs.model.effect import Receipt
from remediation_defs.model.plan import Delivery, Gate, Plan
from remediation_defs.model.stages import Impact, Preparation, Verification
from remediation_defs.report import markdown
from remediation_defs.report.diff import released_patches
from remediation_defs.report.escape import fenced
from remediation_defs.report.picture import lineage_markdown
from remediation_defs.report.status import (
    approvers,
    blind_spots,
    fetch_lines,
    run_lines,
    tally,
    timing,
    withheld_patches,
)
from resources.dagster_wiring import LOCATION, PARTITION_TAG, approval_config

Metadata = dict[str, Any]


def of_impact(impact: Impact) -> Metadata:
    return {"consumer_count": len(impact.consumers)} | _texts(
        consumers=markdown.consumers_table(impact.consumers),
        commits=markdown.table(("Repository", "Commit"), impact.commits.items()),
        not_covered=markdown.bullets(impact.blind_spots),
        notes=markdown.bullets(impact.notes),
    )


def of_preparation(preparation: Preparation) -> Metadata:
    return {"file_count": len(preparation.patches)} | _texts(
        candidates=markdown.findings_table(preparation.findings),
        unproved_diff=markdown.diff_text(preparation.patches),
    )


def of_verdicts(verification: Verification) -> Metadata:
    counts = Counter(finding.verdict for finding in verification.findings)
    words = {finding.verdict: finding.word for finding in verification.findings}
    verdicts: Metadata = {words.get(each, each.value): counts[each] for each in Verdict}
    return {"passed": not verification.blockers, **verdicts} | _texts(
        blockers=markdown.bullets(verification.blockers)
    )


def of_verification(verification: Verification) -> Metadata:
    return of_verdicts(verification) | _texts(
        proofs=markdown.findings_table(verification.findings),
        evidence=markdown.evidence_text(verification.findings),
        steps=markdown.steps_text(verification),
        not_covered=markdown.bullets(verification.blind_spots),
        **_advice(verification),
    )


def of_package(packaged: Packaged, delivery: Delivery) -> Metadata:
    plan, migration = packaged.plan, packaged.migration
    approvable = not migration.state.ended and not plan.verification.blockers
    proofs = markdown.findings_table(plan.verification.findings)
    effects = [(e.summary, timing(e)) for e in plan.effects]
    facts: Metadata = {"state": migration.state.value, "summary": tally(delivery)}
    facts["plan_digest"] = plan.digest
    if packaged.previous_digest:
        facts["previous_digest"] = packaged.previous_digest
        facts["digest_changed"] = packaged.previous_digest != plan.digest
    return facts | _texts(
        # An entry of its own, because the UI folds long markdown away.
        approve=f"[Approve this plan]({approval_link(plan)})" if approvable else "",
        differences=markdown.bullets(packaged.differences),
        blockers=markdown.bullets(plan.verification.blockers),
        lineage=f"{lineage_markdown(delivery)}\n\n{proofs}",
        held=markdown.held_text(delivery),
        proofs=proofs,
        diff=markdown.diff_text(released_patches(plan.verification, delivery.decisions)),
        diff_awaiting_decisions=markdown.diff_text(withheld_patches(delivery)),
        effects=markdown.table(("Effect", "When"), effects),
        not_covered=markdown.bullets(blind_spots(plan)),
        **_advice(plan.verification),
        review=markdown.review_text(delivery),
    )


def of_delivery(delivery: Delivery) -> Metadata:
    fetch = "\n".join(fetch_lines(delivery))
    statuses = Counter(receipt.status.value for receipt in delivery.receipts)
    facts: Metadata = {
        "state": delivery.migration.state.value,
        "plan_digest": delivery.plan.digest,
        "approved_by": approvers(delivery),
        "summary": tally(delivery),
        **statuses,
    }
    return facts | _texts(
        links=markdown.links_text(delivery.receipts),
        fetch=fetch and fenced(fetch, "sh"),
        receipts=markdown.receipts_table(delivery.receipts),
        lineage=lineage_markdown(delivery),
        held=markdown.held_text(delivery),
    )


def of_read_back(receipts: Sequence[Receipt], doubtful: Sequence[Receipt]) -> Metadata:
    statuses: Metadata = dict(Counter(receipt.status.value for receipt in receipts))
    return statuses | _texts(not_read_back=markdown.receipts_table(doubtful))


def of_gate(gate: Gate) -> Metadata:
    facts: Metadata = {"open": gate.open, "summary": gate.summary}
    return facts | _texts(waiting_for=markdown.bullets(gate.waiting))


def approval_link(plan: Plan) -> str:
    """Opens the Launchpad with all but the approver's name filled in."""
    query = {
        "config": yaml.safe_dump(approval_config("", plan.digest, {}), sort_keys=False),
        "tags[0][key]": PARTITION_TAG,
        "tags[0][value]": plan.migration_id,
    }
    return f"/locations/{LOCATION}/jobs/apply/playground/setup?{urlencode(query, quote_via=quote)}"


def _advice(verification: Verification) -> dict[str, str]:
    return {
        "runs": markdown.bullets(run_lines(verification)),
        "rebuild": markdown.steps_text(verification, verification.rebuild),
    }


def _texts(**entries: str) -> Metadata:
    return {name: dg.MetadataValue.md(text) for name, text in entries.items() if text}
