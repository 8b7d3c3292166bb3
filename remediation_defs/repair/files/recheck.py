"""Checking later commits, which a reviewer may have edited, against the changed schema."""

from collections.abc import Iterator

from remediation_defs.model.consumer import Verdict
from remediation_defs.model.stages import Verification
from remediation_defs.repair.files.proposals import METHODS, propose
from remediation_defs.repair.files.scan import FileConsumer, Query, RepoFiles, Scan
from remediation_defs.repair.files.statements import without_comments
from remediation_defs.repair.files.trial import clones_for, run, sets_up
from remediation_defs.repair.reasons import Hold, Reason


def recheck_repository(planned: RepoFiles, later: RepoFiles, plan: Verification) -> Iterator[str]:
    """Consumers that the plan held are left out: their owners answer for them."""
    verdicts = {finding.consumer.id: finding.verdict for finding in plan.findings}
    scan, stale = later.scan(), _statements_patched(planned, plan)
    for consumer in scan.consumers:
        if verdicts.get(later.id_of(consumer.key)) is Verdict.HELD:
            continue
        problems = _problems(consumer, scan, later, stale.get(consumer.key, set()))
        if hold := next(problems, None):
            place = f"{hold.path}, line {hold.line}" if hold.path else consumer.path
            yield f"{consumer.name} ({later.repository.name}, {place}): {hold.detail}"


def _statements_patched(repo: RepoFiles, plan: Verification) -> dict[str, set[str]]:
    """By consumer, the statements that the plan replaces. Some would still run, but wrongly."""
    patched = {p.path: p.after for p in plan.patches if p.repository == repo.repository.name}
    if not patched:
        return {}
    old, new = (
        {each.key: set(map(_plain, each.queries)) for each in version.scan().consumers}
        for version in (repo, repo.with_texts({**repo.texts, **patched}))
    )
    return {key: statements - new.get(key, set()) for key, statements in old.items()}


def _problems(
    consumer: FileConsumer, scan: Scan, repo: RepoFiles, stale: set[str]
) -> Iterator[Hold]:
    for query in consumer.queries:
        if _plain(query) in stale:
            yield repo.hold(Reason.NO_SAFE_EDIT, "It lacks the planned edit.", query.sql.spot())
    # Proposals take the text for today's, so only what could not be read at all counts here.
    judged = (Reason.NO_SAFE_EDIT, Reason.USED_IN_LOGIC)
    yield from consumer.holds
    yield from (
        h for h in propose(consumer, scan, repo, METHODS[0]).holds if h.reason not in judged
    )
    queries = dict(enumerate(consumer.queries))
    relevant = {n for n, query in queries.items() if repo.table_words.search(query.sql.text)}
    if not relevant:
        return
    script = {n: query for n, query in queries.items() if n in relevant or sets_up(query)}
    today, changed = clones_for(repo, script.values(), repo.changed)
    after = run(changed, script)
    failed = [number for number in sorted(relevant) if after[number].error]
    before = run(today, script) if failed else {}
    for number in failed:
        # The same failure on both sides is a gap in the sandbox, unless it is about the column.
        error = after[number].error
        if before[number].error != error or "column" in error.lower():
            detail = f"It fails against the changed schema: {error}"
            yield repo.hold(Reason.BUILD_FAILS, detail, queries[number].sql.spot())


def _plain(query: Query) -> str:
    return " ".join(without_comments(query.sql.text).split())
