"""Code that dbt does not run for this target, but that names a changed table and column."""

from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from remediation_defs.consumers.dbt.draft import Draft
from remediation_defs.consumers.dbt.graph import Graph, Unit
from remediation_defs.consumers.dbt.jinja import without_comments
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import Shift
from remediation_defs.repair.edits import line_of
from remediation_defs.repair.reasons import NEXT_STEPS, Reason
from remediation_defs.sql.names import word_pattern
from resources.dbt.project import Macro, Node

_WHY = {
    Reason.UNCALLED_MACRO: "No node calls it",
    Reason.DISABLED_NODE: "It is disabled for this target",
}


def idle_code(bench: Workbench, draft: Draft) -> Iterator[Finding]:
    shifts = draft.shifts(bench.graph, bench.roots)
    for unit in bench.graph.units:
        project, read = unit.project, bench.runner.reader(unit)
        pieces = [(Reason.UNCALLED_MACRO, m.name, m.path, m.code) for m in unit.code.uncalled()]
        pieces += [
            (Reason.DISABLED_NODE, PurePosixPath(path).stem, path, read(path) or "")
            for path in _disabled(unit)
        ]
        for reason, name, path, code in pieces:
            if found := _changed_name(bench.graph, unit, code, shifts):
                file, place = read(path) or "", project.in_repository(path)
                consumer = Consumer(
                    id=f"{project.repository}:{place}#{name}",
                    name=name,
                    kind="macro" if reason is Reason.UNCALLED_MACRO else "disabled",
                    evidence="column",
                    repository=project.repository,
                    path=place,
                )
                yield Finding(
                    consumer=consumer,
                    verdict=Verdict.HELD,
                    reason=reason,
                    detail=f"{_WHY[reason]}, but it names a changed table and {found[0]}.",
                    next_step=NEXT_STEPS[reason],
                    file=place,
                    line=line_of(file, file.find(code) + found[1]),
                )


def _disabled(unit: Unit) -> list[str]:
    """The code files that dbt parsed, and that hold no enabled node and no macro."""
    project = unit.project
    parts: list[Node | Macro] = [*project.nodes.values(), *project.macros.values()]
    used = {project.in_repository(part.path) for part in parts if part.package == project.name}
    idle = (path for path in project.hashes.keys() - used if path.endswith((".sql", ".py")))
    return sorted(path.removeprefix(f"{project.folder}/") for path in idle)


def _changed_name(
    graph: Graph, unit: Unit, code: str, shifts: Mapping[Relation, Shift]
) -> tuple[str, int] | None:
    called = {graph.key(node.relation) for _, node in unit.calls(code) if node.relation}
    named = graph.mentions(code)
    words = [
        n
        for key in (called | named) & shifts.keys()
        for n in (*shifts[key].outputs, *shifts[key].retyped)
    ]
    words += [shifts[key].relation.name for key in named & shifts.keys() if shifts[key].moved_to]
    match = word_pattern(words).search(without_comments(code))
    return (match[0], match.start()) if match else None
