"""What a consumer may rely on that comparing each statement's rows does not show."""

import re
from collections.abc import Collection, Iterator

from remediation_defs.model.relation import Relation
from remediation_defs.repair.files.python.error_checks import line_checking_an_error
from remediation_defs.repair.files.scan import FileConsumer, RepoFiles, Scan, offset_of_line
from remediation_defs.repair.files.script_text import without_comments
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.repair.time_zones import shifted_column
from remediation_defs.sql.bind import bind
from remediation_defs.sql.lost_forms import lost_form, lost_in
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.null_failures import null_in_result

_PSQL_TAKES_A_RESULT = re.compile(r"\\g(?:set|exec)\b")
_LEAVES_THE_NAME_OPEN = re.compile(
    r"(?i)\bindex\s+(?:concurrently\s+)?on\b|\badd\s+(?:unique|check|foreign|exclude)\b"
)


def holds_beyond_rows(
    consumer: FileConsumer,
    tables: Collection[Relation],
    scan: Scan,
    repo: RepoFiles,
    *,
    retyped: bool,
) -> Iterator[Hold]:
    """`tables` are the changed ones that it reads. `retyped` says that it uses a retyped column."""
    renamed = [name for key in tables for name in repo.schemas.diffs[key].renamed]
    yield from _last_serial(consumer, tables, repo)
    if any(repo.schemas.diffs[key].nullable for key in tables):
        yield from _nulls_for_a_program(consumer, repo)
    if renamed:
        yield from _error_checks(consumer, renamed, scan, repo)
        yield from _generated_names(consumer, renamed, repo)
    if retyped:
        yield from _in_own_time_zone(consumer, tables, repo)
        yield from _lost_for_a_program(consumer, repo)


def _nulls_for_a_program(consumer: FileConsumer, repo: RepoFiles) -> Iterator[Hold]:
    """Python that fetches a NULL may fail on it, and so may a check operator or psql."""
    takes_results = _PSQL_TAKES_A_RESULT.search(repo.texts.get(consumer.path, ""))
    for query in consumer.queries if takes_results or consumer.is_python else ():
        if name := null_in_result(bind(query.sql.text, repo.schemas), repo.schemas):
            detail = f"{name} may now be NULL, and the code that takes this result was not run."
            yield repo.hold(Reason.NEEDS_NOT_NULL, detail, query.sql.spot())


def _lost_for_a_program(consumer: FileConsumer, repo: RepoFiles) -> Iterator[Hold]:
    """A driver makes a dict of a JSON value, with its keys in their stored order."""
    schemas, code = repo.schemas, repo.texts.get(consumer.path, "")
    for query in consumer.queries if consumer.is_python else ():
        origins = (each.origin for each in bind(query.sql.text, schemas).outputs if each.origin)
        for key, name in filter(schemas.old_type, origins):
            form = lost_form(schemas.old_type((key, name)), schemas.diffs[key].retyped[name])
            if form and form.read_by_python and (use := re.search(form.read_by_python, code)):
                detail = lost_in(f"It fetches {name}, and `{use[0]}`", form)
                yield repo.hold(Reason.VALUES_CHANGE, detail, (consumer.path, use.start()))


def _generated_names(
    consumer: FileConsumer, columns: Collection[str], repo: RepoFiles
) -> Iterator[Hold]:
    """An index or a constraint that is given no name is named after its columns."""
    for query in consumer.queries:
        code = without_comments(query.sql.text)
        unnamed, column = _LEAVES_THE_NAME_OPEN.search(code), word_pattern(columns).search(code)
        if not (unnamed and column):
            continue
        name = re.compile(
            rf"(?i)\b\w+_{re.escape(column[0])}_(?:\w+_)?(?:idx|f?key|check|excl)\d*\b"
        )
        if used := next(filter(None, map(name.search, repo.texts.values())), None):
            detail = f"What it creates would get another name, and code uses {used[0]}."
            yield repo.hold(Reason.NO_SAFE_EDIT, detail, query.sql.spot(unnamed.start()))


def _last_serial(
    consumer: FileConsumer, tables: Collection[Relation], repo: RepoFiles
) -> Iterator[Hold]:
    """`lastval()` is that of whichever sequence an insert drew from, and a drop may take that."""
    diffs = [repo.schemas.diffs[key] for key in tables]
    if any("int" in diff.type_of(name).lower() for diff in diffs for name in diff.dropped):
        for query in consumer.queries:
            if call := re.search(r"(?i)\blastval\s*\(", without_comments(query.sql.text)):
                detail = "The sequence behind lastval() may go with the column."
                yield repo.hold(Reason.DYNAMIC_CODE, detail, query.sql.spot(call.start()))


def _error_checks(
    consumer: FileConsumer, columns: Collection[str], scan: Scan, repo: RepoFiles
) -> Iterator[Hold]:
    detail, names = "It may look for a column's name in an error.", word_pattern(columns)
    for path in sorted(consumer.paths):
        cells = scan.code.get(path) if path.endswith(".ipynb") else None
        code = cells.text if cells else repo.texts.get(path, "") if path.endswith(".py") else ""
        if line := line_checking_an_error(code, names):
            start = offset_of_line(code, line)
            yield repo.hold(
                Reason.DYNAMIC_CODE, detail, cells.spot(start) if cells else (path, start)
            )


def _in_own_time_zone(
    consumer: FileConsumer, tables: Collection[Relation], repo: RepoFiles
) -> Iterator[Hold]:
    code = "\n".join(repo.texts.get(path, "") for path in sorted(consumer.paths))
    if name := shifted_column(code, (repo.schemas.diffs[key] for key in sorted(tables))):
        detail = f"It sets a time zone, which may shift {name}."
        yield Hold(Reason.VALUES_CHANGE, detail, consumer.path)
