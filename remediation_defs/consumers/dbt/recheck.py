"""Verifying later commits, which a reviewer may have edited, in place of the plan's patches."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.findings import files_read, patches_of
from remediation_defs.consumers.dbt.graph import Graph
from remediation_defs.consumers.dbt.runner import Files, Runner
from remediation_defs.consumers.dbt.verify import Verifier
from remediation_defs.model.consumer import Finding, Verdict
from remediation_defs.repair.draft import Draft, Repair
from remediation_defs.repair.reasons import Hold
from resources.dbt.project import Project
from resources.dbt.reader import open_projects
from resources.git.checkout import read_files
from resources.services import Services


def files_at(
    services: Services, commits: Mapping[str, str], draft: Draft, graph: Graph, runner: Runner
) -> Files:
    """What the plan read or wrote, and the macros, which a reviewer's edit may call."""
    pinned = {project.parsed.repository: project.parsed.commit for project in graph.projects}
    later = open_projects(services, {**pinned, **commits})
    read = files_read(draft.repairs, graph, runner)
    paths = {(name, path) for name, files in read.items() for path in files}
    paths |= {(patch.repository, patch.path) for patch in patches_of(draft.repairs, graph, runner)}
    return {
        project: _read(services, now, [path for name, path in paths if name == now.repository])
        for project in graph.projects
        for now in later
        if (now.repository, now.folder) == (project.parsed.repository, project.parsed.folder)
    }


def recheck_draft(
    verifier: Verifier, draft: Draft, files: Files, decided: Collection[Finding]
) -> dict[str, Hold]:
    """The failures, but for those of consumers whose owners answer for them."""
    answered = {finding.consumer.id for finding in decided if finding.verdict is Verdict.HELD}
    # Rows are not pinned, so a consumer that the plan cleared may be held by now.
    if held := {k: r.hold for k, r in draft.repairs.items() if r.hold and k not in answered}:
        return held
    repairs = dict(draft.repairs)
    while True:
        failures = verifier.verify_files(replace(draft, repairs=repairs), files).failures
        excused = {key: hold for key, hold in failures.items() if key in answered}
        if not excused:
            return failures
        # A failure stops the later checks, so they run again without the excused consumers.
        answered -= excused.keys()
        repairs |= {key: Repair(hold.reason, hold) for key, hold in excused.items()}


def _read(services: Services, project: Project, paths: Collection[str]) -> dict[str, str]:
    prefix = project.folder and f"{project.folder}/"
    macros = (macro.path for macro in project.macros.values() if macro.package == project.name)
    wanted = {*paths, *map(project.in_repository, macros)}
    own = sorted(path for path in wanted if path.startswith(prefix))
    repository = services.settings.repository(project.repository)
    found = read_files(services.home, repository, project.commit, own) if own else {}
    return {p.removeprefix(prefix): data.decode(errors="replace") for p, data in found.items()}
