"""dbt for several projects over one sandbox, so that they build as one chain."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from remediation_defs.consumers.dbt.graph import Graph, Member, Unit
from remediation_defs.repair.edits import ReadFile
from resources.dbt.project import Outcome, Project
from resources.dbt.session import DbtSession
from resources.engines.interface import Sandbox
from resources.services import Services


class Runner:
    def __init__(self, services: Services, sandbox: Sandbox) -> None:
        self._services, self._sandbox = services, sandbox
        self._sessions: dict[tuple[str, str], DbtSession] = {}
        self._checkouts: dict[Unit, Mapping[str, str]] = {}
        self._hookless: set[Unit] = set()
        self._ran_python = False
        self.notes: list[str] = []

    @property
    def stamped(self) -> bool:
        """Whether what has run could read only commits and tables that the stamp covers."""
        files = any(session.data_files.named for session in self._sessions.values())
        return self._sandbox.stamped and not (files or self._ran_python)

    def session(self, project: Project) -> DbtSession:
        """Started on first use; the worker then loads the project while we do other work."""
        key = (project.repository, project.folder)
        if key not in self._sessions:
            self._sessions[key] = DbtSession(self._services, project, self._sandbox)
        return self._sessions[key]

    def reader(self, unit: Unit) -> ReadFile:
        return self.session(unit.project).read

    def checkout(self, unit: Unit, files: Mapping[str, str]) -> Project:
        project = self.session(unit.project).checkout(files)
        self._checkouts[unit] = files
        return project

    def restore(self) -> None:
        """Go back to the committed code in every project."""
        for unit in [unit for unit, files in self._checkouts.items() if files]:
            self.checkout(unit, {})

    def build(
        self,
        graph: Graph,
        members: Collection[Member],
        *,
        full_refresh: bool = True,
        config: Mapping[str, Mapping[str, Any]] | None = None,
        added: Mapping[Unit, Sequence[str]] | None = None,
    ) -> dict[str, Outcome]:
        """Outcomes by key. `config` overrides by key; `added` are models that a patch creates."""
        outcomes: dict[str, Outcome] = {}
        self._ran_python |= any(member.node.language == "python" for member in members)
        for unit, batch in _batches(graph, members):
            ids = {member.node.unique_id: member.key for member in batch}
            results = self.session(unit.project).build(
                [*ids, *(added or {}).get(unit, ())],
                full_refresh=full_refresh,
                after=_edges(graph, unit, batch),
                overrides={i: (config or {}).get(key, {}) for i, key in ids.items()},
                hooks=unit not in self._hookless,
            )
            outcomes |= {key: results[unique_id] for unique_id, key in ids.items()}
            for unique_id, outcome in results.items():
                if unique_id.startswith("operation."):
                    self._hook_failed(unit, outcome)
        return outcomes

    def test(self, unit: Unit, ids: Collection[str]) -> dict[str, Outcome]:
        return self.session(unit.project).test(ids, hooks=unit not in self._hookless)

    def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def _hook_failed(self, unit: Unit, outcome: Outcome) -> None:
        """Such hooks often expect the whole project, and we build only a part."""
        if unit not in self._hookless:
            self._hookless.add(unit)
            self.notes.append(
                f"An on-run hook of {unit.project.name} fails in the sandbox, so later builds ran "
                f"without those hooks: {brief(outcome.message)}"
            )


def brief(message: str) -> str:
    text = " ".join(message.split())
    return text if len(text) <= 300 else f"{text[:297]}..."


def _batches(graph: Graph, members: Collection[Member]) -> list[tuple[Unit, list[Member]]]:
    """As few dbt commands as the order across projects allows."""
    batches: list[tuple[Unit, list[Member]]] = []
    for level in graph.levels({member.key for member in members}):
        current = batches[-1][0] if batches else None
        for member in sorted(
            level, key=lambda m: (m.unit is not current, graph.units.index(m.unit))
        ):
            if not batches or batches[-1][0] is not member.unit:
                batches.append((member.unit, []))
            batches[-1][1].append(member)
    return batches


def _edges(graph: Graph, unit: Unit, batch: Sequence[Member]) -> dict[str, list[str]]:
    """The order that dbt does not know of, among these members and their ancestors."""
    edges = {}
    for relation in graph.upstream(member.relation for member in batch if member.relation):
        member = graph.builder(relation)
        if member and member.unit is unit:
            parents = (graph.members[key] for key in graph.parents[member.key])
            ids = {parent.node.unique_id for parent in parents if parent.unit is unit}
            if unknown := ids - set(member.node.parents):
                edges[member.node.unique_id] = sorted(unknown)
    return edges
