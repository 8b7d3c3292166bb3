"""Whether a project's manifest.json and catalog.json describe its committed code."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from remediation_defs.model.errors import BadInput
from resources.dbt.layout import resource_paths
from resources.dbt.origin import Origin
from resources.dbt.project import Project
from resources.git.checkout import locate
from resources.git.command import git
from resources.git.tree import is_under, normalise, read_blobs

REGENERATE = (
    "Run `dbt docs generate`, or with Fusion `dbt compile --write-catalog`, for the whole project,"
    " on the committed code."
)
_DEFINES = re.compile(r"\{%-?\s*(?:macro|test|materialization|snapshot)\s")

Stamped = tuple[Path, float]  # an artifact, and when dbt generated it


def plain_text(text: str) -> str:
    """The same on every system that the project is checked out on."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


class Code:
    """A project's committed SQL, Python and YAML."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.files = dict(origin.code())  # by path from the repository's root
        self.texts = {
            self._own(path): plain_text(data.decode(errors="replace"))
            for path, data in self.files.items()
            if not origin.own_files[path].is_link
        }

    def changed_since(self, moment: float) -> Iterator[str]:
        """Files committed later. One that was saved earlier, and only committed later, is not."""
        origin = self.origin
        folder = locate(origin.home, origin.repository, origin.commit)
        options = [f"--max-age={int(moment)}", "--name-only", "--format=", "-z"]
        options += ["--diff-merges=first-parent"]  # an old branch may have been merged since
        names = os.fsdecode(git(folder, "log", *options, origin.commit, "--")).split("\0")
        for path in sorted({name.strip("\n") for name in names} & self.files.keys()):
            saved = origin.checkout.root / path
            earlier = saved.is_file() and saved.stat().st_mtime <= moment
            same = earlier and saved.read_bytes().split() == self.files[path].split()
            if not (same or path.endswith(".md")):
                yield self._own(path)

    def defining(self) -> Iterator[str]:
        """The files in which dbt must have found a node or a macro."""
        from pathspec import GitIgnoreSpec

        origin = self.origin
        ignoring = normalise(origin.folder, ".dbtignore")
        listed = read_blobs({p: blob for p, blob in origin.own_files.items() if p == ignoring})
        lines = [line for _, data in listed for line in data.decode(errors="replace").splitlines()]
        ignored = GitIgnoreSpec.from_lines(lines)
        others = ("macro", "seed", "test", "snapshot", "analysis", "function", "docs")
        only_models = origin.config | {f"{name}-paths": [] for name in others}
        models = resource_paths(only_models, origin.settings.vars)
        test_paths = origin.config.get("test-paths", ["tests"])
        tests = resource_paths({**only_models, "test-paths": test_paths}, {})
        for path, text in self.texts.items():
            is_model = path.endswith((".sql", ".py")) and any(is_under(path, f) for f in models)
            is_test = any(is_under(path, folder) for folder in tests) and not (
                {"fixtures", "generic"} & set(path.split("/"))
            )
            defines = is_model or (path.endswith(".sql") and (is_test or _defines(text)))
            if defines and text.strip() and not ignored.match_file(path):
                yield path

    def _own(self, path: str) -> str:
        return os.path.relpath(path, self.origin.folder or ".")


def ensure_current(
    code: Code, project: Project, disabled: Collection[str], *, manifest: Stamped, catalog: Stamped
) -> None:
    """The manifest holds the SQL that it was made from. For the rest, only times can tell."""
    differing = [
        *_differences(code, project, disabled),
        *(path for path in code.changed_since(manifest[1]) if not path.endswith((".sql", ".py"))),
    ]
    file = manifest[0] if differing else catalog[0]
    if paths := sorted(set(differing or code.changed_since(catalog[1]))):
        more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
        raise BadInput(
            "stale_artifacts",
            f"{file} is older than the committed code, or was made from other code: "
            f"{', '.join(paths[:3])}{more}.",
            REGENERATE,
        )


def _defines(text: str) -> bool:
    return bool(_DEFINES.search(re.sub(r"\{#.*?#\}", "", text, flags=re.DOTALL)))


def _differences(code: Code, project: Project, disabled: Collection[str]) -> Iterator[str]:
    nodes = [node for node in project.nodes.values() if node.package == project.name]
    macros = [macro for macro in project.macros.values() if macro.package == project.name]
    known = {*disabled, *(node.path for node in nodes), *(macro.path for macro in macros)}
    yield from (path for path in code.defining() if path not in known)
    parts = [(macro.path, macro.code, False) for macro in macros]
    parts += [(node.path, node.code, node.resource_type != "snapshot") for node in nodes]
    for path, text, whole in parts:
        committed = code.texts.get(normalise(path))
        if committed is None:
            if normalise(code.origin.folder, path) not in code.origin.own_files and path.endswith(
                (".sql", ".py", ".yml", ".yaml")
            ):
                yield path
        elif path.endswith((".sql", ".py")) and (
            text.strip() != committed.strip() if whole else text.strip() not in committed
        ):
            yield path
