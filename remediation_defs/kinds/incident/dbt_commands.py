"""dbt command lines, for a POSIX shell, that build exactly the given nodes."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from remediation_defs.model.settings import Settings
from resources.dbt.project import BUILT_TYPES, Node, Project
from resources.git.checkout import is_url
from resources.git.tree import normalise

# The shell fills in the time, so the command also covers batches that were built after the plan.
_NOW = '"$(date -u +%Y-%m-%dT%H:%M:%S)"'


class DbtCommands:
    def __init__(self, settings: Settings, project: Project) -> None:
        repository = next(each for each in settings.repositories if each.name == project.repository)
        own = next(each for each in repository.dbt if normalise(each.path) == project.folder)
        remote = is_url(repository.location)
        self._folder = f"./{project.folder}" if remote else str(project.target.folder)
        self.place = f"In {project.name}" + (
            f", from the root of a checkout of {repository.name}" if remote else ""
        )
        options = {
            "--profiles-dir": own.profiles_dir and str(Path(own.profiles_dir).expanduser()),
            "--target": own.target,
            "--vars": json.dumps(own.vars) if own.vars else "",
        }
        self._options = [word for pair in options.items() if pair[1] for word in pair]
        # dbt matches a bare name against nodes, packages and top-level folders alike.
        self._meanings = Counter(
            word
            for node in project.nodes.values()
            if node.resource_type in BUILT_TYPES
            for word in {node.name, *(part.split(".")[0] for part in _fqn(node)[:2])}
        )

    def line(self, arguments: Sequence[str], nodes: Sequence[Node]) -> str:
        """It runs in the project's folder, where a profile's relative paths start."""
        words = ["dbt", *arguments, *self._options, "--select", *map(self._selector, nodes)]
        command = " ".join(word if word is _NOW else shlex.quote(word) for word in words)
        return f"(cd {shlex.quote(self._folder)} && {command})"

    def _selector(self, node: Node) -> str:
        """A full refresh of one model too many loses data, so this matches no other node."""
        if re.fullmatch(r"\w+", node.name) and self._meanings[node.name] == 1:
            return node.name
        # A path with a wildcard must match in full. Without one it also selects a folder of
        # that name. dbt splits a selector at spaces and commas, so those become wildcards.
        path = re.sub(r"[^\w.-]", "?", ".".join(_fqn(node)))
        return f"fqn:{path}" if "?" in path else f"fqn:{path[:-1]}[{path[-1]}]"


def every_batch(node: Node) -> tuple[str, ...]:
    """The flags that make a microbatch model run from its `begin` to the moment of the run."""
    begin = datetime.fromisoformat(str(node.config["begin"])).strftime("%Y-%m-%dT%H:%M:%S")
    return "--event-time-start", begin, "--event-time-end", _NOW


def _fqn(node: Node) -> list[str]:
    return list(node.details.get("fqn") or (node.package, node.name))
