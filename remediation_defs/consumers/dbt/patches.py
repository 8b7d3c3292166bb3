"""A draft's edits, gathered by file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from remediation_defs.consumers.dbt.draft import Repair
from remediation_defs.consumers.dbt.graph import DbtProject
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.edit import Edit
from remediation_defs.model.patch import FilePatch, Splice


def file_patches(
    bench: Workbench, repairs: Mapping[str, Repair]
) -> Iterator[tuple[DbtProject, str, FilePatch]]:
    """Each edited file with its project, and its path in that project."""
    files = defaultdict[tuple[int, str], dict[Edit, list[str]]](dict)
    for key, repair in repairs.items():
        for edit in repair.edits:
            project = bench.graph.resources[key].project
            files[bench.graph.projects.index(project), edit.path].setdefault(edit, []).append(key)
    for (number, path), edits in sorted(files.items()):
        project = bench.graph.projects[number]
        splices = [
            Splice(start=edit.start, end=edit.end, text=edit.text, consumers=tuple(sorted(keys)))
            for edit, keys in sorted(edits.items())
        ]
        patch = FilePatch(
            repository=project.parsed.repository,
            path=project.parsed.in_repository(path),
            before=bench.runner.reader(project)(path),
            splices=tuple(splices),
        )
        yield project, path, patch


def colliding(patch: FilePatch) -> set[str]:
    """The consumers whose edits overlap another's."""
    pairs = zip(patch.splices, patch.splices[1:], strict=False)
    return {key for first, second in pairs if second.start < first.end for key in second.consumers}
