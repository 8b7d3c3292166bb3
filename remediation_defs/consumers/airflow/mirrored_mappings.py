"""Pairing the lists and mappings in Python with their copies in JSON and YAML."""

from collections.abc import Iterable, Iterator

from remediation_defs.consumers.airflow.columns import HEADER_KEY, TABLE_KEY, labelled
from remediation_defs.consumers.airflow.mappings import Names, resembles
from remediation_defs.consumers.airflow.program import Program
from remediation_defs.consumers.airflow.values import Pairs
from remediation_defs.repair.files.scan import Estate, Reading, stem
from remediation_defs.repair.files.traced import Traced


def pair_twins(program: Program, data: Iterable[str], estate: Estate, reading: Reading) -> None:
    """A twin becomes one of its Python file's own files, so that they change as one."""
    copies = [
        names
        for names, holder in labelled((stem(path), program.data(path)) for path in data)
        if any(estate.column_words.fullmatch(name.text) for name in names.all)
        and not HEADER_KEY.fullmatch(names.label)
        and not _of_another_table(holder, estate)
    ]
    for path, facts in program.facts.items() if copies else ():
        given = [item for call in facts.calls for item in call.keywords.items()]
        for names, holder in labelled([*facts.named, *given]):
            if not names.path.endswith(".py") or _of_another_table(holder, estate):
                continue
            for copy in copies:
                related = stem(copy.path) in estate.texts[path] or stem(path) in copy.path
                if names.content == copy.content and (related or len(names.all) > 1):
                    facts.files.add(copy.path)
                    for ours, theirs in _paired(names, copy):
                        _link(ours, theirs, reading)
                elif related and resembles(names, copy):
                    _mark_strays(names, copy, reading)


def _paired(names: Names, copy: Names) -> Iterator[tuple[Traced, Traced]]:
    for ours, theirs in zip(names.rows, copy.rows, strict=True):
        yield from zip(ours, theirs, strict=True)


def _link(first: Traced, second: Traced, reading: Reading) -> None:
    for one, other in ((first, second), (second, first)):
        if (spot := one.spot()) and other not in reading.twins.setdefault(spot, []):
            reading.twins[spot].append(other)


def _mark_strays(names: Names, copy: Names, reading: Reading) -> None:
    for name in names.all:
        for other in copy.all:
            ours, theirs = name.spot(), other.spot()
            if name.text == other.text and ours and theirs:
                reading.strays[ours] = theirs


def _of_another_table(holder: Pairs | None, estate: Estate) -> bool:
    entries = holder.by_name().items() if holder else ()
    tables = [v.text for k, v in entries if TABLE_KEY.fullmatch(k) and isinstance(v, Traced)]
    return bool(tables) and not any(map(estate.table_words.search, tables))
