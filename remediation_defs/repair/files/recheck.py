"""Checking later commits, which a reviewer may have edited, against the changed schema."""

from collections.abc import Iterator

from remediation_defs.model.consumer import Verdict
from remediation_defs.model.plan import Plan
from remediation_defs.model.settings.repositories import RepositorySettings
from remediation_defs.repair.context import AFTER, BEFORE, RepairContext
from remediation_defs.repair.files.findings import locate
from remediation_defs.repair.files.loading import load_files, scan_repository
from remediation_defs.repair.files.proposals import propose
from remediation_defs.repair.files.scan import FileConsumer, Hold, Query, RepoFiles, Scan
from remediation_defs.repair.files.statements import without_comments
from remediation_defs.repair.files.trial import run, sets_up, staged
from remediation_defs.repair.reasons import Reason
from resources.services import Services


def recheck_repository(
    services: Services,
    repository: RepositorySettings,
    plan: Plan,
    commit: str,
    context: RepairContext,
) -> Iterator[str]:
    """Consumers that the plan held are left out: their owners answer for them."""
    verdicts = {f.consumer.id: f.verdict for f in plan.verification.findings}
    repo = RepoFiles(
        repository, load_files(services, repository, commit).texts, context, plan.impact
    )
    scan = scan_repository(repo)
    stale = _statements_patched(services, repository, plan, context)
    for consumer in scan.consumers:
        if verdicts.get(f"{repository.name}:{consumer.key}") is Verdict.HELD:
            continue
        problems = _problems(consumer, scan, repo, stale.get(consumer.key, set()))
        if hold := next(problems, None):
            path, line = locate(hold.spot, consumer, repo, scan)
            place = f"{path}, line {line}" if line else path
            yield f"{consumer.name} ({repository.name}, {place}): {hold.detail}"


def _statements_patched(
    services: Services, repository: RepositorySettings, plan: Plan, context: RepairContext
) -> dict[str, set[str]]:
    """By reader, the statements that the plan replaces. Some would still run, but wrongly."""
    patches = [patch for patch in plan.verification.patches if patch.repository == repository.name]
    if not patches:
        return {}
    texts = load_files(services, repository, plan.impact.commits[repository.name]).texts
    old, new = (
        {
            consumer.key: set(map(_plain, consumer.queries))
            for consumer in scan_repository(
                RepoFiles(repository, version, context, plan.impact)
            ).consumers
        }
        for version in (texts, {**texts, **{patch.path: patch.after for patch in patches}})
    )
    return {key: statements - new.get(key, set()) for key, statements in old.items()}


def _problems(
    consumer: FileConsumer, scan: Scan, repo: RepoFiles, stale: set[str]
) -> Iterator[Hold]:
    for query in consumer.queries:
        if _plain(query) in stale:
            yield Hold(Reason.NO_SAFE_EDIT, "It lacks the planned edit.", query.sql.spot())
    # Proposals take the text for today's, so only what could not be read at all counts here.
    judged = (Reason.NO_SAFE_EDIT, Reason.USED_IN_LOGIC)
    yield from consumer.holds
    yield from (h for h in propose(consumer, scan, repo).holds if h.reason not in judged)
    queries = dict(enumerate(consumer.queries))
    relevant = {n for n, query in queries.items() if repo.table_words.search(query.sql.text)}
    if not relevant:
        return
    script = {n: query for n, query in queries.items() if n in relevant or sets_up(query)}
    sandbox = staged(repo.context, script.values(), repo.changed)
    after = run(sandbox, AFTER, script)
    failed = [number for number in sorted(relevant) if after[number].error]
    before = run(sandbox, BEFORE, script) if failed else {}
    for number in failed:
        # The same failure on both sides is a gap in the sandbox, unless it is about the column.
        error = after[number].error
        if before[number].error != error or "column" in error.lower():
            detail = f"It fails against the changed schema: {error}"
            yield Hold(Reason.BUILD_FAILS, detail, queries[number].sql.spot())


def _plain(query: Query) -> str:
    return " ".join(without_comments(query.sql.text).split())
