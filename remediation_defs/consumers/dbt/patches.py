"""A draft's edits, gathered by file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from remediation_defs.consumers.dbt.draft import Entry
from remediation_defs.consumers.dbt.graph import Unit
from remediation_defs.consumers.dbt.workbench import Workbench
from remediation_defs.model.patch import FilePatch, Splice
from remediation_defs.repair.edits import Edit


def file_patches(
    bench: Workbench, entries: Mapping[str, Entry]
) -> Iterator[tuple[Unit, str, FilePatch]]:
    """Each edited file with its project, and its path in that project."""
    files = defaultdict[tuple[int, str], dict[Edit, list[str]]](dict)
    for key, entry in entries.items():
        for edit in entry.edits:
            unit = bench.graph.members[key].unit
            files[bench.graph.units.index(unit), edit.path].setdefault(edit, []).append(key)
    for (number, path), edits in sorted(files.items()):
        unit = bench.graph.units[number]
        splices = [
            Splice(start=edit.start, end=edit.end, text=edit.text, consumers=tuple(sorted(keys)))
            for edit, keys in sorted(edits.items())
        ]
        patch = FilePatch(
            repository=unit.project.repository,
            path=unit.project.in_repository(path),
            before=bench.runner.reader(unit)(path),
            splices=tuple(splices),
        )
        yield unit, path, patch


def colliding(patch: FilePatch) -> set[str]:
    """The consumers whose edits overlap another's."""
    pairs = zip(patch.splices, patch.splices[1:], strict=False)
    return {key for first, second in pairs if second.start < first.end for key in second.consumers}
