"""Code that dbt does not run for this target, but that names a changed table and column."""

import re
from collections.abc import Iterator, Mapping
from pathlib import PurePosixPath

from remediation_defs.consumers.dbt.graph import DbtProject, Graph
from remediation_defs.consumers.dbt.jinja import without_comments
from remediation_defs.consumers.dbt.runner import Runner
from remediation_defs.model.consumer import Consumer, Finding, Verdict
from remediation_defs.model.edit import line_of
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import NEXT_STEPS, Reason
from remediation_defs.sql.names import word_pattern
from resources.dbt.project import Macro, Node

_NEVER_ENABLED = re.compile(r"\benabled\s*=\s*[fF]alse\s*[,)]")
_STAR = re.compile(r"(?<![(\w])\*(?=\s*(?:,|from\b|exclude\b|replace\b))", re.IGNORECASE)
_WHY = {
    Reason.UNCALLED_MACRO: "No node calls it",
    Reason.DISABLED_NODE: "It is disabled for this target",
}


def inactive_code(
    graph: Graph, runner: Runner, diffs: Mapping[Relation, TableDiff]
) -> Iterator[Finding]:
    for project in graph.projects:
        parsed, read = project.parsed, runner.reader(project)
        pieces = [(Reason.UNCALLED_MACRO, m.name, m.path, m.code) for m in project.code.uncalled()]
        pieces += [
            (Reason.DISABLED_NODE, PurePosixPath(path).stem, path, read(path) or "")
            for path in _disabled(project)
        ]
        for reason, name, path, code in pieces:
            if found := _changed_name(
                graph, project, code, diffs, is_node=reason is Reason.DISABLED_NODE
            ):
                file, place = read(path) or "", parsed.in_repository(path)
                consumer = Consumer(
                    id=f"{parsed.repository}:{place}#{name}",
                    name=name,
                    kind="macro" if reason is Reason.UNCALLED_MACRO else "disabled",
                    evidence="column",
                    repository=parsed.repository,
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


def _disabled(project: DbtProject) -> list[str]:
    """The code files that dbt parsed, and that hold no enabled node and no macro."""
    parsed = project.parsed
    parts: list[Node | Macro] = [*parsed.nodes.values(), *parsed.macros.values()]
    used = {parsed.in_repository(part.path) for part in parts if part.package == parsed.name}
    idle = (path for path in parsed.hashes.keys() - used if path.endswith((".sql", ".py")))
    return sorted(path.removeprefix(f"{parsed.folder}/") for path in idle)


def _changed_name(
    graph: Graph,
    project: DbtProject,
    code: str,
    diffs: Mapping[Relation, TableDiff],
    *,
    is_node: bool,
) -> tuple[str, int] | None:
    called = {graph.key(node.relation) for _, node in project.calls(code) if node.relation}
    named = graph.mentions(code)
    words = [
        n
        for key in (called | named) & diffs.keys()
        for n in (*diffs[key].outputs, *diffs[key].retyped)
    ]
    words += [diffs[key].relation.name for key in named & diffs.keys() if diffs[key].moved_to]
    match = word_pattern(words).search(without_comments(code))
    if is_node and words and not match and not _NEVER_ENABLED.search(code):
        # Where it is enabled, a star passes the change on to its table and its readers.
        match = _STAR.search(without_comments(code))
    return (match[0], match.start()) if match else None
