"""A draft as the findings and patches that a plan shows."""

from collections.abc import Mapping

from remediation_defs.consumers.dbt.draft import Draft, Entry
from remediation_defs.consumers.dbt.graph import Graph, Member
from remediation_defs.consumers.dbt.inactive_code import idle_code
from remediation_defs.consumers.dbt.patches import file_patches
from remediation_defs.consumers.dbt.warehouse_views import view_findings
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.patch import FilePatch
from remediation_defs.model.values import digest_of
from remediation_defs.repair.edits import line_of
from remediation_defs.repair.reasons import MEANINGS, NEXT_STEPS, Reason


def findings_of(bench: Workbench, draft: Draft) -> tuple[Finding, ...]:
    members, found = bench.graph.members, []
    for key, entry in draft.entries.items():
        # A changed source is a consumer only as far as its own YAML goes.
        if members[key].kind != "source" or entry.edits or entry.hold:
            found.append(_finding(bench, members[key], entry))
    return (*view_findings(draft.views), *found, *idle_code(bench, draft))


def patches_of(bench: Workbench, draft: Draft) -> tuple[FilePatch, ...]:
    return tuple(patch for _, _, patch in file_patches(bench, draft.entries))


def files_read(bench: Workbench, draft: Draft) -> dict[str, dict[str, str]]:
    """The files that the verdicts rest on. A commit to any other leaves the plan fresh."""
    hashes: dict[str, dict[str, str]] = {}
    for key, entry in draft.entries.items():
        member = bench.graph.members[key]
        unit, node = member.unit, member.node
        if member.installed or not (entry.examined or entry.edits or entry.hold or entry.shift):
            continue
        paths = {"dbt_project.yml", node.path, node.yaml_path, *(edit.path for edit in entry.edits)}
        paths.update(macro.path for macro in unit.code.macros(unit.code.own_text(node)))
        for path in sorted(paths - {""}):
            if (text := bench.runner.reader(unit)(path)) is not None:
                known = hashes.setdefault(unit.project.repository, {})
                known[unit.project.in_repository(path)] = digest_of(text.encode())
    return hashes


def consumer_of(graph: Graph, cone: Mapping[str, int], member: Member, name: str = "") -> Consumer:
    node, project = member.node, member.unit.project
    source = node.details.get("source_name")
    return Consumer(
        id=member.key,
        name=name or (f"{source}.{node.name}" if source else node.name),
        kind=member.kind,
        unique_id=node.unique_id,
        hops=cone.get(member.key, 1),
        upstreams=tuple(sorted(key for key in graph.parents[member.key] if cone.get(key))),
        repository=project.repository,
        path="" if member.installed else project.in_repository(node.path),
    )


def _finding(bench: Workbench, member: Member, entry: Entry) -> Finding:
    consumer = consumer_of(bench.graph, bench.cone, member, entry.name)
    hold, project = entry.hold, member.unit.project
    verdict = Verdict.HELD if hold else Verdict.REPAIRED if entry.edits else Verdict.UNAFFECTED
    produces = member.built and member.relation in bench.roots and verdict is Verdict.REPAIRED
    reason = Reason.PRODUCER_CHANGED if produces else entry.reason
    path, line = (hold.path, hold.line) if hold else ("", None)
    if entry.edits:
        first = min(entry.edits, key=lambda edit: (edit.path != member.node.path, edit))
        path, line = (
            first.path,
            line_of(bench.runner.reader(member.unit)(first.path) or "", first.start),
        )
    uses_column = (
        entry.edits or entry.shift or entry.reason in (Reason.USED_IN_LOGIC, Reason.VALUES_CHANGE)
    )
    return Finding(
        consumer=consumer.model_copy(update={"evidence": "column" if uses_column else "table"}),
        verdict=verdict,
        reason=reason,
        detail=hold.detail if hold else MEANINGS[reason],
        next_step=NEXT_STEPS.get(reason, ""),
        proofs=() if hold else entry.proofs,
        file=project.in_repository(path) if path and not member.installed else consumer.path,
        line=line,
        notes=entry.notes,
        outputs=entry.shift.outputs if entry.shift else {},
    )
