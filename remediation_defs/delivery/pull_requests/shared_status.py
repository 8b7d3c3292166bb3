"""What the producer's pull request should show, for all the migrations that name it."""

from collections.abc import Callable, Sequence

from remediation_defs.delivery.record import last_gate, load_delivery
from remediation_defs.model.change import SchemaChange
from remediation_defs.model.consumer import Decision, Verdict
from remediation_defs.model.migration import KindName, Migration, State
from remediation_defs.report.escape import one_line
from resources.github.client import CommitStatus
from resources.ledger.store import Ledger
from resources.services import Services

_DESCRIPTION_LIMIT = 140


def shared_status(services: Services, is_this_pull: Callable[[str], bool]) -> CommitStatus:
    """The worst of them, whichever one asks, so that none can hide another."""
    ledger = services.ledger
    named = [
        migration
        for migration in ledger.migrations.list(KindName.SCHEMA_CHANGE)
        if (address := migration.request.body.get("producer_pr")) and is_this_pull(str(address))
    ]
    live = [migration for migration in named if migration.state is not State.ABORTED]
    for migration in reversed(named):
        if migration.state is State.ABORTED and (not live or _blocks(ledger, migration, live)):
            return _status("failure", f"The migration was aborted: {migration.id}")
    if waiting := [migration for migration in live if not migration.state.ended]:
        whose = f"{waiting[0].id}: " if len(live) > 1 else ""
        return _status("pending", whose + _progress(services, waiting[0]))
    if len(live) > 1:
        return _status("success", f"All {len(live)} migrations are committed.")
    gate = last_gate(services, live[0])
    return _status("success", gate.summary if gate else "Every consumer is ready.")


def _blocks(ledger: Ledger, aborted: Migration, live: Sequence[Migration]) -> bool:
    """An approved one does, until others have taken its columns over."""
    if not ledger.approvals.list(aborted.id):
        return False
    end = _last_transition(ledger, aborted)
    successors = (m for m in live if not m.state.ended or _last_transition(ledger, m) > end)
    return bool(_subjects(aborted).difference(*map(_subjects, successors)))


def _last_transition(ledger: Ledger, migration: Migration) -> int:
    event = ledger.events.last(migration.id, "state")
    return event.id if event else 0


def _subjects(migration: Migration) -> set[tuple[str, str]]:
    changes = SchemaChange.model_validate(migration.request.body).changes
    return {(change.relation, change.column) for change in changes}


def _progress(services: Services, migration: Migration) -> str:
    if gate := last_gate(services, migration):
        return " ".join((gate.summary, *gate.waiting[:1]))
    delivery = load_delivery(services, migration)
    if delivery is None:
        return "It is being planned."
    if not delivery.approvals:
        return "Its plan is not approved."
    # Before any `settle`, only the consumers that need no merge are known to be ready.
    findings = delivery.plan.verification.findings
    ready = sum(
        finding.verdict is Verdict.UNAFFECTED
        or delivery.decisions.get(finding.consumer.id, Decision.APPLY) is not Decision.APPLY
        for finding in findings
    )
    return f"{ready} of {len(findings)} consumers ready."


def _status(state: str, description: str) -> CommitStatus:
    # GitHub refuses characters that take four bytes.
    text = "".join(c if ord(c) <= 0xFFFF else "?" for c in one_line(description))
    cut = text if len(text) <= _DESCRIPTION_LIMIT else f"{text[: _DESCRIPTION_LIMIT - 3]}..."
    return CommitStatus(state, cut)
