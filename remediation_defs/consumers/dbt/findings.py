"""A draft as the findings and patches that a plan shows."""

from collections.abc import Mapping

from remediation_defs.consumers.dbt.draft import Draft, Repair
from remediation_defs.consumers.dbt.graph import DbtResource, Graph
from remediation_defs.consumers.dbt.inactive_code import inactive_code
from remediation_defs.consumers.dbt.patches import file_patches
from remediation_defs.consumers.dbt.warehouse_views import view_findings
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.edit import line_of
from remediation_defs.model.patch import FilePatch
from remediation_defs.model.values import digest_of
from remediation_defs.repair.reasons import MEANINGS, NEXT_STEPS, Reason


def findings_of(bench: Workbench, draft: Draft) -> tuple[Finding, ...]:
    resources, found = bench.graph.resources, []
    for key, repair in draft.repairs.items():
        # A changed source is a consumer only as far as its own YAML goes.
        if resources[key].kind != "source" or repair.edits or repair.hold:
            found.append(_finding(bench, resources[key], repair))
    return (*view_findings(draft.views), *found, *inactive_code(bench, draft))


def patches_of(bench: Workbench, draft: Draft) -> tuple[FilePatch, ...]:
    return tuple(patch for _, _, patch in file_patches(bench, draft.repairs))


def files_read(bench: Workbench, draft: Draft) -> dict[str, dict[str, str]]:
    """The files that the verdicts rest on. A commit to any other leaves the plan fresh."""
    hashes: dict[str, dict[str, str]] = {}
    for key, repair in draft.repairs.items():
        resource = bench.graph.resources[key]
        project, node = resource.project, resource.node
        if resource.installed or not (
            repair.examined or repair.edits or repair.hold or repair.diff
        ):
            continue
        paths = {
            "dbt_project.yml",
            node.path,
            node.yaml_path,
            *(edit.path for edit in repair.edits),
        }
        paths.update(macro.path for macro in project.code.macros(project.code.own_text(node)))
        for path in sorted(paths - {""}):
            if (text := bench.runner.reader(project)(path)) is not None:
                known = hashes.setdefault(project.parsed.repository, {})
                known[project.parsed.in_repository(path)] = digest_of(text.encode())
    return hashes


def consumer_of(
    graph: Graph, downstream: Mapping[str, int], resource: DbtResource, name: str = ""
) -> Consumer:
    node, project = resource.node, resource.project.parsed
    source = node.details.get("source_name")
    return Consumer(
        id=resource.key,
        name=name or (f"{source}.{node.name}" if source else node.name),
        kind=resource.kind,
        unique_id=node.unique_id,
        hops=downstream.get(resource.key, 1),
        upstreams=tuple(sorted(key for key in graph.parents[resource.key] if downstream.get(key))),
        repository=project.repository,
        path="" if resource.installed else project.in_repository(node.path),
    )


def _finding(bench: Workbench, resource: DbtResource, repair: Repair) -> Finding:
    consumer = consumer_of(bench.graph, bench.downstream, resource, repair.name)
    hold, project = repair.hold, resource.project.parsed
    verdict = Verdict.HELD if hold else Verdict.REPAIRED if repair.edits else Verdict.UNAFFECTED
    produces = resource.built and resource.relation in bench.roots and verdict is Verdict.REPAIRED
    reason = Reason.PRODUCER_CHANGED if produces else repair.reason
    path, line = (hold.path, hold.line) if hold else ("", None)
    if repair.edits:
        first = min(repair.edits, key=lambda edit: (edit.path != resource.node.path, edit))
        path, line = (
            first.path,
            line_of(bench.runner.reader(resource.project)(first.path) or "", first.start),
        )
    uses_column = (
        repair.edits or repair.diff or repair.reason in (Reason.USED_IN_LOGIC, Reason.VALUES_CHANGE)
    )
    return Finding(
        consumer=consumer.model_copy(update={"evidence": "column" if uses_column else "table"}),
        verdict=verdict,
        reason=reason,
        detail=hold.detail if hold else MEANINGS[reason],
        next_step=NEXT_STEPS.get(reason, ""),
        proofs=() if hold else repair.proofs,
        file=project.in_repository(path) if path and not resource.installed else consumer.path,
        line=line,
        notes=repair.notes,
        outputs=repair.diff.outputs if repair.diff else {},
    )
