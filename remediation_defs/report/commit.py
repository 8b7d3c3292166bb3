"""The message of a review commit. The same plan and decisions always give the same one."""

import textwrap
from collections.abc import Sequence

from remediation_defs.model.patch import FilePatch, patched_consumers
from remediation_defs.model.plan import Delivery
from remediation_defs.report.escape import one_line
from remediation_defs.report.status import describe_step


def commit_message(delivery: Delivery, patches: Sequence[FilePatch]) -> str:
    plan = delivery.plan
    edited = patched_consumers(patches)
    reasons = [
        f"- {one_line(finding.consumer.name)}: {finding.reason}"
        + (f" ({', '.join(finding.proofs)})" if finding.proofs else "")
        for finding in plan.verification.findings
        if finding.consumer.id in edited
    ]
    order = [
        textwrap.fill(
            f"{number}. {one_line(describe_step(plan.verification, step))}",
            72,
            subsequent_indent="   ",
        )
        for number, step in enumerate(plan.verification.steps, 1)
    ]
    title = one_line(plan.request.title)
    paragraphs = [
        title[:1].upper() + title[1:],
        "Approved for review, not for merge.",
        "\n".join(reasons),
        "\n".join(order),
        f"Migration: {plan.migration_id}\nPlan-Digest: {plan.digest}",
    ]
    return "\n\n".join(filter(None, paragraphs)) + "\n"
