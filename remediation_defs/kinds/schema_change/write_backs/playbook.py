"""The words of the playbook: what changed, what was found, and what people decided."""

import json
from collections import Counter
from collections.abc import Sequence

from remediation_defs.delivery.catalog.documents import MOST_BYTES, fit_lines
from remediation_defs.kinds.schema_change.write_backs.effects import evidence_of
from remediation_defs.model.change import SchemaChange
from remediation_defs.model.consumer import Verdict
from remediation_defs.model.migration import State
from remediation_defs.model.plan import Delivery
from remediation_defs.report.escape import markdown
from remediation_defs.report.markdown import bullets
from remediation_defs.report.status import blind_spots

# The table leaves room for the sections after it. Held consumers come first, so they are kept.
_TABLE_BYTES = MOST_BYTES * 2 // 3


def decision_text(delivery: Delivery, state: State) -> str:
    names = ", ".join(dict.fromkeys(approval.approver for approval in delivery.approvals))
    approved = f"Approved for review, not for merge, by {names}."
    if state is State.ABORTED:
        return f"Aborted. Nothing that was merged has been rolled back. Earlier: {approved}"
    return approved


def review_links(delivery: Delivery) -> dict[str, str]:
    """The web addresses in the receipts of the review effects, with their targets."""
    return {
        receipt.link: receipt.target
        for receipt in delivery.receipts
        if receipt.link.startswith(("https://", "http://"))
        and not receipt.effect.startswith("catalog_")
    }


def playbook_facts(delivery: Delivery, state: State, patterns: Sequence[str]) -> dict[str, str]:
    """What a later migration recalls."""
    findings = delivery.plan.verification.findings
    counts = Counter(finding.verdict for finding in findings)
    decisions = {
        f"{finding.consumer.name} (held for {finding.reason})": delivery.decisions[consumer_id]
        for finding in findings
        if (consumer_id := finding.consumer.id) in delivery.decisions
    }
    return {
        "migration_id": delivery.migration.id,
        "state": state.value,
        "plan_digest": delivery.plan.digest,
        "patterns": "; ".join(patterns),
        "verdicts": ", ".join(f"{counts[verdict]} {verdict}" for verdict in Verdict),
        "decisions": json.dumps(decisions, ensure_ascii=False),
    }


def playbook_text(delivery: Delivery, state: State) -> str:
    plan, verification = delivery.plan, delivery.plan.verification
    request = SchemaChange.model_validate(plan.request.body)
    changes = [
        f"{c} (a guess, confirmed by the approval)" if c.guessed else str(c)
        for c in request.changes
    ]
    steps = (f"1. {markdown(s.name)}: {markdown(s.description)}" for s in verification.steps)
    links = (f"- {markdown(name)}: <{url}>" for url, name in review_links(delivery).items())
    sections = {
        "Change": bullets(changes),
        "Consumers": "\n".join(_consumer_table(delivery)),
        f"Rollout: {verification.rollout}": "\n".join(steps),
        "Review": "\n".join(links),
        "What could not be seen": bullets(blind_spots(plan)),
    }
    blocks = [
        f"**{state}.** {markdown(decision_text(delivery, state))}",
        f"Migration `{plan.migration_id}`, plan `{plan.digest}`, strategy `{request.strategy}`.",
        *(f"## {title}\n\n{body}" for title, body in sections.items() if body),
    ]
    return "\n\n".join(blocks)


def _consumer_table(delivery: Delivery) -> list[str]:
    findings = sorted(delivery.plan.verification.findings, key=lambda f: f.verdict != Verdict.HELD)
    if not findings:
        return ["None was found."]
    lines = ["| Consumer | Kind | Evidence | Decision |", "|---|---|---|---|"]
    for finding in findings:
        consumer = finding.consumer
        waiting = "undecided" if finding.verdict is Verdict.HELD else ""
        decision = delivery.decisions.get(consumer.id, waiting)
        cells = (consumer.name, consumer.kind, evidence_of(finding), decision)
        lines.append(f"| {' | '.join(map(markdown, cells))} |")
    shown = fit_lines(lines, _TABLE_BYTES)
    if len(shown) < len(lines):
        shown += ["", f"`remediate show {delivery.migration.id}` lists all {len(findings)}."]
    return shown
