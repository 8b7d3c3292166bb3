"""Turning a script with parameters and holes into statements that can be bound."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.files.commands import (
    COPY,
    MAKES_A_TABLE,
    OPTIONS,
    command_of,
    copied_query,
    how_values_are_filled_in,
    places_of_parameters,
)
from remediation_defs.repair.files.definitions import (
    definition_queries,
    index_holds,
    upkeep_queries,
)
from remediation_defs.repair.files.jinja import render, template_names
from remediation_defs.repair.files.returning import split_at_returning
from remediation_defs.repair.files.routines.reading import Unfollowed, read_routine, trigger_queries
from remediation_defs.repair.files.scan import FileConsumer, Query, RepoFiles
from remediation_defs.repair.files.script_text import (
    COMMENT,
    STRUCTURE,
    TOKEN,
    without_comments,
    without_strings,
)
from remediation_defs.repair.files.tables import column_query, qualified, table_meant
from remediation_defs.repair.files.traced import HOLE, VALUE, Spot, Traced, joined
from remediation_defs.repair.files.values import Value
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.sql.bind import bind
from remediation_defs.sql.names import UNNAMED, word_pattern
from resources.engines.ddl.casts import widens_integer

_LEADING = re.compile(rf"(?:[\s\ufeff]|{COMMENT})*", re.DOTALL)
_BEFORE_VALUE = re.compile(
    r"(?:[=<>]|\s[-+/]|\b(?:limit|offset|between|interval|i?like)|\bin\s*\(?"
    r"|\bbetween\s+\S+\s+and|\bvalues\s*(?:\((?:[^()]*,)?)?)\s*$",
    re.IGNORECASE,
)
_BEFORE_TABLE = re.compile(r"\b(?:from|join|into|update|table)\s+$", re.IGNORECASE)
_STARTS = re.compile(
    r"[(\s]*(?:select\s|with\s+(?:recursive\s+)?\S+\s*(?:\([^)]*\)\s*)?as\b|insert\s+(?:or|into)\b"
    r"|update\s+\S+\s+(?:\w+\s+){0,2}set\b|delete\s+from\b|merge\s+into\b|truncate\s"
    r"|(?:create|drop|alter)\s+(?:\w+\s+){0,3}(?:table|view|index|schema)\b|unload\s*\("
    r"|create\s+(?:\w+\s+){0,3}(?:function|procedure|macro)\s+\S+\s*\(|do\s+\$"
    r"|\\?copy\s+(?:\(|\S+\s*(?:\(|from\b|to\b))|begin\s*(?:transaction)?;|set\s+\w+\s*(?:=|to\b)"
    r"|(?:analyze|vacuum(?:\s+analyze)?)\s+[\w.\"]+\s*(?:;|$)|grant\s+select\b"
    r"|lock\s+table\s|refresh\s+materialized\s)",
    re.IGNORECASE,
)
_MACRO_CALL = re.compile(r"\{(?:\{|%-?\s*(?:call|do))[-\s]*[\w.]+(\(.*?)[}%]\}", re.DOTALL)
_JINJA_DEFAULT = re.compile(r"""\{\{[^}]*?(?:\.get\([^(),]*,|\bdefault\(|\bor\b)\s*['"](\w+)['"]""")
_SEARCH_PATH = re.compile(
    r"(?:set\s+(?:(?:local|session)\s+)?(?:search_path|schema)\s*(?:to\b|=)?|use\b)(.*)",
    re.IGNORECASE | re.DOTALL,
)
# A variable of a shell or a migration tool, or one of psql's that stands for a schema or a table.
_VARIABLE = re.compile(
    r'\$\{(\w+)\}|(?<=\s):"?(\w+)"?(?=\.)|(?<=(?:from|join|into) ):"?(\w+)"?', re.I
)


def looks_like_sql(text: str) -> bool:
    text = re.sub(r"\{#.*?#\}|\{%.*?%\}", " ", text, flags=re.DOTALL)
    return bool(_STARTS.match(text, _code_start(text)))


def add_script(
    consumer: FileConsumer,
    script: Traced,
    repo: RepoFiles,
    tied: Collection[Relation],
    *,
    nameless: bool = False,
) -> None:
    """Add each statement. `tied` are the relations that a bare table name may mean."""
    given = {k: v for k, v in repo.repository.variables.items() if isinstance(v, str)}
    script = script.sub(_VARIABLE, lambda match: given.get(match[match.lastindex or 0]))
    consumer.parameters += places_of_parameters(script.text, repo)
    consumer.parameters += how_values_are_filled_in(script.text)
    for statement in _split(with_values(script)):
        code = without_comments(statement.text)
        command = command_of(code, repo)
        if command or consumer.commands[-1:] != [""]:
            consumer.commands.append(command)
        if setting := _SEARCH_PATH.match(code):
            tied = repo.on_path(re.findall(r"\w+", setting[1].lower()))
            continue
        if _add_routine(consumer, statement, repo, tied):
            continue
        for query in _queries(statement, consumer, repo, tied):
            add_query(consumer, replace(query, nameless=nameless), repo, tied)


def _add_routine(
    consumer: FileConsumer, statement: Traced, repo: RepoFiles, tied: Collection[Relation]
) -> bool:
    """False for a statement that is not read as a routine."""
    try:
        read = read_routine(statement, repo, tied)
    except Unfollowed as error:
        consumer.holds.append(repo.hold(Reason.DYNAMIC_CODE, str(error), error.spot))
        return True
    if read:
        consumer.routines.append(read)
        own = [q for sql in read.statements for q in _queries(sql, consumer, repo, read.tied)]
        for query in (*own, *read.names):
            add_query(consumer, query, repo, read.tied)
    return bool(read)


def add_template(
    consumer: FileConsumer,
    template: Traced,
    names: Mapping[str, Value],
    repo: RepoFiles,
    tied: Collection[Relation],
    *,
    nameless: bool = False,
) -> set[Spot]:
    """Adds each script that the Jinja can render, and returns the text that went into them."""
    scripts = render(template, template_names(repo.repository, names))
    for script in scripts:
        add_script(consumer, script, repo, tied, nameless=nameless)
    rendered = {spot for script in scripts for spot in script.spots}
    for call in _MACRO_CALL.finditer(without_comments(template.text)):
        tables = repo.mentioned(call[1]) & repo.changed
        # SQL whose table the macro prints is then held, whichever columns it names.
        consumer.reads |= tables
        moved = any(repo.schemas.diffs[key].name_goes for key in tables)
        if tables and (moved or repo.old_words.search(call[1])):
            detail = "It hands the table's name to a macro."
            consumer.holds.append(
                repo.hold(Reason.DYNAMIC_CODE, detail, template.spot(call.start()))
            )
    if any(repo.mentioned(script.text) & repo.changed for script in scripts):
        for default in _JINJA_DEFAULT.finditer(template.text):
            if (
                repo.old_words.fullmatch(default[1])
                and template.spot(default.start(1)) not in rendered
            ):
                detail = "A value that a run may set has the column as its default."
                spot = template.spot(default.start(1))
                consumer.holds.append(repo.hold(Reason.DYNAMIC_CODE, detail, spot))
    return rendered


def add_query(
    consumer: FileConsumer, query: Query, repo: RepoFiles, tied: Collection[Relation]
) -> None:
    sql = qualified(query.sql, repo, tied)
    query = replace(query, sql=sql, dialect=repo.schemas.written_in)
    if query not in consumer.queries:
        consumer.queries.append(query)


def selecting(expression: Traced, source: Traced) -> Traced:
    """A query around an expression, which may end in a comment."""
    return joined(["select (", expression, f"\n) as {UNNAMED} from ", source])


def with_values(script: Traced) -> Traced:
    """Put a marked literal for each parameter, and for each hole where only a value fits."""

    def literal(match: re.Match[str]) -> Traced | str | None:
        before, kind = script.text[: match.start()][-300:], match.lastgroup
        if kind in ("comment", "quoted"):
            if HOLE not in match[0] or match[0][0] in '"$':
                return None
            return Traced(match[0].replace(HOLE, VALUE), script.cut(*match.span()).origins)
        glued = re.search(r"[\w.]", before[-1:] + script.text[match.end() :][:1])
        fits = _BEFORE_VALUE.search(before)
        if kind == "maybe" and not (fits or before.rstrip().endswith(("(", ","))):
            return None
        if match[0] == VALUE and glued:
            return "0"
        if match[0][0] == ":" and before.rstrip().endswith(("'", '"')):
            return None  # a struct's key
        if kind == "name":
            return HOLE  # psql puts a variable here as an identifier, which may be any column.
        if (kind == "hole" and (glued or not fits)) or _BEFORE_TABLE.search(before):
            return HOLE
        return f"('{VALUE}')" if re.search(r"(?i)\b(?:in|values)\s*$", before) else f"'{VALUE}'"

    return script.sub(TOKEN, literal)


def _code_start(text: str) -> int:
    leading = _LEADING.match(text)
    return leading.end() if leading else 0


def _split(script: Traced) -> Iterator[Traced]:
    cuts = [0]
    for match in STRUCTURE.finditer(script.text):
        if match[0] == ";":
            cuts += match.span()
        elif match[0].lstrip(" \t\ufeff").startswith("\\"):  # psql's commands end with their line
            cuts += [match.start(), match.start(), match.end(), match.end()]
    for start, end in zip(cuts[::2], [*cuts[1::2], len(script.text)], strict=True):
        statement = script.cut(start + _code_start(script.text[start:end]), end)
        if statement.text:
            yield statement


def _queries(
    statement: Traced, consumer: FileConsumer, repo: RepoFiles, tied: Collection[Relation]
) -> list[Query]:
    """COPY and upkeep cannot run in a sandbox, so their queries and names stand for them."""
    text = statement.text
    if span := copied_query(text):
        query = statement.cut(*span)
        if re.search(r"(?i)\bbinary\b", without_strings(text[span[1] :])):
            consumer.holds += _binary_holds(query, repo)
        return [Query(query, exported=True)]
    code = without_comments(text)
    consumer.holds += index_holds(statement, code, repo)
    if upkeep := upkeep_queries(statement, code) or trigger_queries(statement, repo):
        return upkeep
    if (defined := definition_queries(statement, code, consumer, repo, tied)) is not None:
        return defined
    copy = COPY.match(text)
    if not copy:
        if MAKES_A_TABLE.match(code):
            statement = statement.sub(OPTIONS, lambda option: "")
        return [Query(part) for part in split_at_returning(statement, repo)]
    table = statement.cut(*copy.span(1))
    items = re.finditer(r'"[^"]+"|[^\s,]+', copy[2] or "")
    names = [statement.cut(copy.start(2) + m.start(), copy.start(2) + m.end()) for m in items]
    consumer.holds += _copy_holds(copy, statement, repo, tied)
    if not names and (key := table_meant(copy[1], repo, tied)):
        consumer.copied_whole.add(key)
    return [column_query(table, name) for name in (None, *names)]


def _binary_holds(query: Traced, repo: RepoFiles) -> Iterator[Hold]:
    """Even a wider type is written in another way."""
    if any(repo.schemas.old_type(each) for each in bind(query.text, repo.schemas).origins):
        yield repo.hold(Reason.VALUES_CHANGE, "The binary file's layout may change.", query.spot())


def _copy_holds(
    copy: re.Match[str], statement: Traced, repo: RepoFiles, tied: Collection[Relation]
) -> Iterator[Hold]:
    key = table_meant(copy[1], repo, tied)
    diff = repo.schemas.diffs.get(key) if key else None
    if not diff:
        return
    listed = {diff.column(name.strip().strip('"')) for name in (copy[2] or "").split(",")}
    copied = listed if copy[2] else {column.name for column in diff.columns}
    exports = copy[3].lower() == "to"
    if option := word_pattern(diff.old_names).search(without_strings(without_comments(copy[4]))):
        spot = statement.spot(copy.start(4) + option.start())
        yield repo.hold(Reason.NO_SAFE_EDIT, "An option of its COPY names the column.", spot)
    elif copied & {*diff.dropped, *_printed_otherwise(diff, copy[4])}:
        yield repo.hold(Reason.USED_IN_LOGIC, "The file's layout would change.", statement.spot())
    elif copied & set(diff.renamed) and _has_names(copy[4], repo, exports=exports):
        detail = "The file's header would change." if exports else "It may load columns by name."
        yield repo.hold(Reason.EXPORTED_NAME, detail, statement.spot())


def _printed_otherwise(diff: TableDiff, options: str) -> Iterator[str]:
    """The retyped columns, but for the wider integers in a text file."""
    is_text = not re.search(r"(?i)binary|parquet|\.(?!csv|tsv|txt)\w+'", options)
    for name, new in diff.retyped.items():
        if not is_text or name in diff.using or not widens_integer(diff.type_of(name), new):
            yield name


def _has_names(options: str, repo: RepoFiles, *, exports: bool) -> bool:
    """Whether column names matter to the file that a COPY writes or loads."""
    options = without_comments(options).lower()
    if re.search(r"parquet|json|\bheader\s+match\b", options):
        return True
    if not exports or re.search(r"\bheader\s+'?(?:false|off|0)\b", options):
        return False
    return "header" in options or repo.schemas.rules.copy_writes_header
