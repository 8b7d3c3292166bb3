"""Migrations as a terminal shows them."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from remediation_defs.model.consumer import EXPOSED, Finding, Verdict
from remediation_defs.model.effect import Status
from remediation_defs.model.migration import Migration, State
from remediation_defs.model.plan import Delivery, Gate
from remediation_defs.model.stages import Step, Verification
from remediation_defs.report.diff import released_patches
from remediation_defs.report.escape import one_line, printable
from remediation_defs.report.status import (
    RUNS_TITLE,
    MigrationStatus,
    approvers,
    blind_spots,
    by_word,
    describe_step,
    fetch_lines,
    notes,
    place,
    run_lines,
    steps_title,
    tally,
    undecided,
    with_verdict,
)

_FOLD_AFTER = 8
_NAMED_IN_STEP = 12
_WIDEST_COLUMN = 44
_WIDEST_TEXT = 120
_STYLES: dict[str, str] = {
    Verdict.REPAIRED: "green",
    Verdict.UNAFFECTED: "dim",
    Verdict.HELD: "yellow",
    EXPOSED: "magenta",
    Status.SUCCEEDED: "green",
    Status.FAILED: "red",
    Status.OUTCOME_UNKNOWN: "yellow",
    State.NEEDS_APPROVAL: "yellow",
    State.COMMITTED: "green",
    State.ABORTED: "dim",
}


def print_migrations(console: Console, migrations: Sequence[Migration]) -> None:
    """A line each, never wrapped, so that an ID can be copied."""
    width = max(len(migration.id) for migration in migrations)
    for each in migrations:
        state = (f"{each.state:<14}", _STYLES.get(each.state, ""))
        rest = f"  {each.created_at:%Y-%m-%d}  {one_line(each.request.title)}"
        console.print(Text.assemble(f"{each.id:<{width}}  ", state, rest), soft_wrap=True)


def print_status(
    console: Console, status: MigrationStatus, *, plan: bool = True, everything: bool = False
) -> None:
    """Without `plan`, only what has come of it. With `everything`, long lists are not folded."""
    page, migration = _Page(console, everything), status.migration
    console.print(Text(one_line(migration.request.title), "bold"))
    state = (migration.state.value, _STYLES.get(migration.state, ""))
    console.print(Text.assemble(f"{migration.id}  ", state), soft_wrap=True)
    if delivery := status.delivery:
        if plan:
            _print_consumers(page, delivery)
            _print_held(page, delivery)
            verification = delivery.plan.verification
            page.bullets(RUNS_TITLE, page.shortened(run_lines(verification)))
            _print_steps(page, steps_title(verification), verification, verification.steps)
            _print_steps(page, "Rebuild", verification, verification.rebuild)
            page.bullets("Not covered", blind_spots(delivery.plan))
            page.bullets("Notes", notes(delivery.plan))
            _print_effects(page, delivery)
        _print_receipts(page, delivery)
        page.bullets("Verification failed", delivery.plan.verification.blockers)
    if status.gate and migration.state is not State.ABORTED:
        _print_gate(page, status.gate)
    page.bullets("The last run failed", [status.failure] if status.failure else [])
    _print_next(page, status)


def print_verdicts(console: Console, delivery: Delivery, held: Sequence[Finding]) -> None:
    """The result of `verify`. `held` are the consumers that the fix leaves held."""
    page, migration_id = _Page(console, everything=False), delivery.migration.id
    console.print(Text(one_line(delivery.migration.request.title), "bold"))
    _print_consumers(page, delivery)
    _print_held(page, delivery)
    page.bullets("Notes", delivery.plan.verification.notes)
    page.heading(f"Still held: {len(held)}" if held else "Nothing is held")
    if repaired := with_verdict(delivery.plan, Verdict.REPAIRED):
        page.text(f"This code still lacks the patches for {len(repaired)} repaired consumers.")
    page.text("Nothing was recorded. Once the fix is committed, run:")
    page.code(f"remediate plan again {migration_id}")


class _Page:
    def __init__(self, console: Console, everything: bool) -> None:
        self._console, self.everything = console, everything

    def folds(self, items: Sequence[object]) -> bool:
        return len(items) > _FOLD_AFTER and not self.everything

    def shortened(self, lines: list[str]) -> list[str]:
        more = f"And {len(lines) - _FOLD_AFTER} more. `show --all` lists them."
        return [*lines[:_FOLD_AFTER], more] if self.folds(lines) else lines

    def heading(self, text: str) -> None:
        self._console.print(Text(f"\n{one_line(text)}", "bold"))

    def text(self, text: str, indent: int = 2, bullet: str = "") -> None:
        width = min(max(self._console.width, 40), _WIDEST_TEXT)
        for paragraph in printable(text).split("\n"):
            wrapped = textwrap.fill(
                paragraph,
                width,
                initial_indent=" " * indent + bullet,
                subsequent_indent=" " * (indent + len(bullet)),
                break_long_words=False,
                break_on_hyphens=False,
            )
            self._console.print(Text(wrapped), soft_wrap=True)

    def code(self, text: str, indent: int = 2) -> None:
        """Never wrapped, so that it can be copied."""
        for line in printable(text).split("\n"):
            self._console.print(Text(" " * indent + line, "cyan"), soft_wrap=True)

    def bullets(self, heading: str, sentences: Sequence[str]) -> None:
        if sentences:
            self.heading(heading)
        for sentence in sentences:
            self.text(one_line(sentence), bullet="- ")

    def rows(self, rows: Iterable[Sequence[str]]) -> None:
        """Aligned, and never cut short: a name has to be typed back in a decision."""
        cells = [[one_line(cell) for cell in row] for row in rows]
        widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*cells, strict=True)]
        for row in cells:
            line = Text()
            for cell, width in zip(row, widths, strict=True):
                line.append("  ").append(cell.ljust(width), _STYLES.get(cell, ""))
            line.rstrip()
            self._console.print(line, soft_wrap=True)


def _print_consumers(page: _Page, delivery: Delivery) -> None:
    page.heading(tally(delivery))
    unaffected = with_verdict(delivery.plan, Verdict.UNAFFECTED)
    folded = page.folds(unaffected)
    shown = [
        finding
        for verdict in (Verdict.REPAIRED, Verdict.HELD, Verdict.UNAFFECTED)
        for finding in with_verdict(delivery.plan, verdict)
        if not (folded and verdict is Verdict.UNAFFECTED)
    ]
    page.rows(
        (f.word, f.consumer.name, f.consumer.kind, f.reason, " ".join(f.proofs)) for f in shown
    )
    for word, alike in by_word(unaffected if folded else ()).items():
        reasons = Counter(finding.reason for finding in alike).most_common()
        counted = ", ".join(f"{count} {reason}" for reason, count in reasons)
        page.text(f"{len(alike)} {word}: {counted}. `show --all` lists them.")
    limits = [f"{f.consumer.name}: {note}" for f in shown for note in f.notes]
    page.bullets("Limits of the evidence", page.shortened(limits))


def _print_held(page: _Page, delivery: Delivery) -> None:
    held = with_verdict(delivery.plan, Verdict.HELD)
    patched = {effect.condition for effect in delivery.plan.effects}
    if held:
        page.heading("Held")
    for finding in held:
        consumer, where = finding.consumer, place(finding)
        page.text(
            one_line(f"{consumer.name}: {finding.reason}" + (f" at {where}" if where else ""))
        )
        lines = [finding.detail, f"Owner: {', '.join(consumer.owners) or 'none known'}"]
        if decision := delivery.decisions.get(consumer.id):
            lines.append(f"Decided: {decision}")
        else:
            lines.append(finding.next_step and f"Next: {finding.next_step}")
            if consumer.id in patched and finding.shows_difference:
                lines.append("A verified patch for the change waits for `accept`.")
            elif consumer.id in patched and not finding.waits_for:
                lines.append("A verified patch waits for `apply`.")
        page.text("\n".join(filter(None, lines)), indent=4)


def _print_steps(
    page: _Page, title: str, verification: Verification, steps: Sequence[Step]
) -> None:
    if steps:
        page.heading(title)
    for number, step in enumerate(steps, 1):
        described = describe_step(verification, step, None if page.everything else _NAMED_IN_STEP)
        page.text(one_line(described), bullet=f"{number}. ")
        for statement in (*step.sql, *step.commands):
            page.code(statement, indent=5)
        if step.rollback and page.everything:
            # As comments, so that pasting the step does not also undo it.
            page.code("\n".join(("-- To undo:", *step.rollback)).replace("\n", "\n-- "), indent=5)
        for note in step.notes:
            page.text(note, indent=5)
    if not page.everything and any(step.rollback for step in steps):
        page.text("`show --all` adds the SQL that undoes each step.")


def _print_effects(page: _Page, delivery: Delivery) -> None:
    if delivery.migration.state.ended:
        return
    done = {(receipt.effect, receipt.target) for receipt in delivery.receipts}
    approved = delivery.migration.state is State.PREPARED
    effects = [e for e in delivery.plan.effects if not approved or (e.kind, e.target) not in done]
    lines = []
    for (kind, conditional, deferred), group in groupby(
        effects, lambda effect: (effect.kind, bool(effect.condition), effect.deferred)
    ):
        when = " (if decided `apply`)" if conditional else ""
        if deferred:
            when += " (once the gate opens)"
        summaries = [effect.summary + when for effect in group]
        if page.folds(summaries):
            summaries[1:] = [f"And {len(summaries) - 1} more of {kind}. `show --all` lists them."]
        lines += summaries
    page.bullets("Still to write" if approved else "An approval will", lines)


def _print_receipts(page: _Page, delivery: Delivery) -> None:
    if not delivery.receipts:
        return
    names = approvers(delivery)
    page.heading(f"Receipts, approved by {names}" if names else "Receipts of an earlier plan")
    for (kind, status), group in groupby(delivery.receipts, lambda r: (r.effect, r.status)):
        receipts = list(group)
        if status is Status.SUCCEEDED and page.folds(receipts):
            page.rows([(status, kind, f"{len(receipts)} targets")])
            continue
        for receipt in receipts:
            page.rows([(status, kind, receipt.target)])
            if receipt.detail:
                page.text(receipt.detail, indent=4)
            if receipt.link:
                page.code(receipt.link, indent=4)


def _print_gate(page: _Page, gate: Gate) -> None:
    page.heading(f"Gate {'open' if gate.open else 'shut'}: {gate.summary}")
    for sentence in gate.waiting:
        page.text(one_line(sentence), bullet="- ")


def _print_next(page: _Page, status: MigrationStatus) -> None:
    migration, delivery = status.migration, status.delivery
    if migration.state.ended:
        return
    page.heading("Next")
    if delivery is None or delivery.plan.verification.blockers:
        page.code(f"remediate plan again {migration.id}")
        return
    approve = f"remediate approve {migration.id} --digest {migration.plan_digest} --as NAME"
    if status.must_sign:
        approve += " --key FILE"
    if migration.state is not State.PREPARED:
        patched = sorted({p.repository for p in released_patches(delivery.plan.verification)})
        for name in patched:
            option = f" --repo {name}" if len(patched) > 1 else ""
            page.code(f"remediate diff {migration.id}{option}")
        page.code(approve)
    else:
        for line in fetch_lines(delivery):
            page.code(line)
        if undecided(delivery):
            page.code(f"{approve} --decide CONSUMER=DECISION")
        elif any(receipt.status is Status.FAILED for receipt in delivery.receipts):
            page.code(approve)
        page.code(f"remediate settle {migration.id}")
    if held := {finding.consumer.id for finding in undecided(delivery)}:
        can_apply = any(effect.condition in held for effect in delivery.plan.effects)
        can_accept = any(finding.shows_difference for finding in undecided(delivery))
        offered = {"handled": True, "not_affected": True, "accept": can_accept, "apply": can_apply}
        *others, last = (word for word, possible in offered.items() if possible)
        page.text(f"Answer a held consumer with --decide CONSUMER={', '.join(others)} or {last}.")
