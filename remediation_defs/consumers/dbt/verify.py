"""Proving a draft: its patched files are parsed, bound again and really built."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from remediation_defs.consumers.dbt.builds import Builds
from remediation_defs.consumers.dbt.draft import Draft, Repair
from remediation_defs.consumers.dbt.graph import DbtProject, DbtResource
from remediation_defs.consumers.dbt.history import rehearse_history
from remediation_defs.consumers.dbt.patches import colliding, file_patches
from remediation_defs.consumers.dbt.project_tests import ProjectTests
from remediation_defs.consumers.dbt.runner import brief
from remediation_defs.consumers.dbt.template import Template
from remediation_defs.consumers.dbt.walk import Walk
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Proof
from remediation_defs.repair.reasons import Hold, Reason
from resources.dbt.session import ParseError

Files = Mapping[DbtProject, Mapping[str, str]]
_PATIENCE = 5  # rounds in which a failed repair may be replaced by another


def verify_draft(bench: Workbench, walk: Walk, draft: Draft) -> Draft:
    """Whatever fails is repaired another way or held, until all that is left passes together."""
    rounds, names = 0, dict[str, str]()
    while True:
        checked, failures = check_draft(bench, walk, draft)
        names |= {key: repair.name for key, repair in checked.items() if repair.name}
        if not failures:
            repairs = {
                key: replace(repair, name=names.get(key, "")) for key, repair in checked.items()
            }
            return replace(draft, repairs=repairs)
        rounds += 1
        for key, hold in failures.items():
            _rule_out(bench, walk, draft, key, hold, final=rounds > _PATIENCE)
        bench.services.progress(
            f"{len(failures)} did not verify; trying again without those repairs"
        )
        draft = walk.draft(draft.rejected)


def check_draft(
    bench: Workbench, walk: Walk, draft: Draft, files: Files | None = None
) -> tuple[dict[str, Repair], dict[str, Hold]]:
    """The entries with the evidence they earned, and what failed. Both are by member key.

    `files` stand in for the draft's own patches: the code as someone later merged it.
    """
    repairs, failures = dict(draft.repairs), dict[str, Hold]()
    own = files is None
    if files is None:
        files = _patched_files(bench, draft, failures)
    patched = {} if failures else _parsed(bench, draft, files, failures)
    if failures:
        return repairs, failures
    if own:
        failures |= _no_longer_equivalent(bench, walk, draft, patched)
    suite = ProjectTests(bench, draft, files, patched)
    builds = Builds(bench, draft, files, patched, suite.relations())
    builds.run(repairs, failures)
    if not failures:
        suite.run(repairs, failures)
    if not failures:
        rehearse_history(bench, draft, builds, repairs, failures)
    return repairs, failures


def _rule_out(
    bench: Workbench, walk: Walk, draft: Draft, key: str, hold: Hold, *, final: bool
) -> None:
    resource, repair, rejected = bench.graph.resources[key], draft.repairs.get(key), draft.rejected
    renames = (
        repair and repair.diff and repair.diff.renamed and resource.relation not in bench.roots
    )
    flowing = (
        {key}
        if renames
        else set()
        if resource.built
        else set(walk.renaming_parents(draft, resource))
    )
    tried = rejected.failed.setdefault(key, {})
    method = walk.method(key)
    if flowing - rejected.contained and not final:
        rejected.contained |= flowing
    elif resource.kind in ("model", "snapshot") and method and method not in tried and not final:
        tried[method] = hold
    else:
        rejected.held[key] = next(iter(tried.values()), hold)


def _patched_files(bench: Workbench, draft: Draft, failures: dict[str, Hold]) -> Files:
    files = defaultdict[DbtProject, dict[str, str]](dict)
    for project, path, patch in file_patches(bench, draft.repairs):
        if keys := colliding(patch):
            hold = Hold(Reason.SHARED_DEFINITION, "Its edit overlaps another consumer's.", path)
            failures.update(dict.fromkeys(keys, hold))
        else:
            files[project][path] = patch.after
    return files


def _parsed(
    bench: Workbench, draft: Draft, files: Files, failures: dict[str, Hold]
) -> dict[DbtProject, DbtProject]:
    patched = {}
    for project in bench.graph.projects:
        try:
            patched[project] = (
                DbtProject.of(bench.runner.checkout(project, files[project]))
                if files.get(project)
                else project
            )
        except ParseError as error:
            hold = Hold(Reason.BUILD_FAILS, f"dbt cannot parse the patch: {brief(error.message)}")
            failures.update(dict.fromkeys(_unparsable(bench, draft, project, error.message), hold))
    return patched


def _unparsable(bench: Workbench, draft: Draft, project: DbtProject, message: str) -> list[str]:
    """The consumers whose edits stop dbt parsing; all of them, if none does so alone."""
    resources = bench.graph.resources
    edited = {
        key: repair
        for key, repair in draft.repairs.items()
        if repair.edits and resources[key].project is project
    }
    named = [key for key, repair in edited.items() if any(e.path in message for e in repair.edits)]
    culprits = []
    for key in named or edited:
        try:
            alone = file_patches(bench, {key: edited[key]})
            bench.runner.checkout(project, {path: patch.after for _, path, patch in alone})
        except ParseError:
            culprits.append(key)
    return (
        culprits
        or named
        or list(edited)
        or [key for key in draft.repairs if resources[key].project is project]
    )


def _no_longer_equivalent(
    bench: Workbench, walk: Walk, draft: Draft, patched: Mapping[DbtProject, DbtProject]
) -> Iterator[tuple[str, Hold]]:
    """Bind what dbt reads from the patched files, not what the repair believes that it wrote."""
    for key, repair in draft.repairs.items():
        resource = bench.graph.resources[key]
        project = patched[resource.project]
        if Proof.EQUIVALENT not in repair.proofs or resource.generic or project is resource.project:
            continue
        node = project.parsed.nodes.get(resource.node.unique_id)
        if (
            node
            and project.code.texts(node) == resource.project.code.texts(resource.node)
            and not repair.edits
        ):
            continue
        judge = walk.judge(key) if repair.examined else None
        if node and judge:
            template = Template(
                DbtResource(key, project, node, resource.relation),
                bench.runner.reader(resource.project),
            )
            if judge.rebind(template.pieces, template) is not None:
                continue
        elif node and project.code.texts(node) == resource.project.code.texts(resource.node):
            continue
        yield key, Hold(Reason.NO_SAFE_EDIT, "As patched, it no longer binds as it does today.")
