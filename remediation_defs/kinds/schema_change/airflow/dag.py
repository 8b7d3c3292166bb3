"""What one DAG file, or one file of configuration, does with the tables that change."""

import re
from collections.abc import Iterable, Iterator

from remediation_defs.kinds.schema_change.airflow.columns import HEADER_KEY, Tables, labelled
from remediation_defs.kinds.schema_change.airflow.data_files import ENDINGS
from remediation_defs.kinds.schema_change.airflow.jinja import render
from remediation_defs.kinds.schema_change.airflow.program import Program
from remediation_defs.kinds.schema_change.airflow.values import (
    Call,
    Pairs,
    Value,
    parts_of,
    texts_in,
)
from remediation_defs.kinds.schema_change.files.codes import Code
from remediation_defs.kinds.schema_change.files.reading import Estate, Hold, Reader, Reading, stem
from remediation_defs.kinds.schema_change.files.statements import add_script, looks_like_sql
from remediation_defs.kinds.schema_change.files.traced import (
    HOLE,
    Spot,
    Traced,
    made_up,
    unescaped,
    written_at,
)
from remediation_defs.kinds.schema_change.sql.bind import bind
from remediation_defs.model.relation import Relation

_PROSE = re.compile(r"doc(_\w+)?|description|tags|\w+_id|owner|subject|html_content|(in|out)lets")
_LABELS = {"Dataset", "Asset", "DAG", "dag", "TaskGroup", "Label", "xcom_pull", "xcom_push"}
_WRITERS = {"writerow", "DictWriter", "to_csv", "DataFrame", "dump", "dumps", "zip", "write"}
_SHELL_SQL = re.compile(
    r"""(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|<<-?\s*'?(\w+)'?\n(.*?)\n\s*\3)""", re.S
)
_SQL_FILE = re.compile(rf"[\w./{HOLE}-]+\.(?:sql(?:\.j2)?|sh)\b")
_INCLUDE = re.compile(r"""\{%-?\s*include\s+['"]([^'"]+)['"]\s*-?%\}""")
_FIELD = re.compile(r"(?<!\{)\{\w*\}")


class Dag:
    def __init__(self, reader: Reader, program: Program, estate: Estate, reading: Reading) -> None:
        self.reader, self._program, self._estate, self._reading = reader, program, estate, reading
        self._facts = program.facts[reader.path]
        self._lineage = set(reader.reads)
        self._tables = Tables(reader, estate, estate.texts[reader.path])
        self.covered: set[Spot] = set()  # the text that is read as SQL
        self._headers: list[Value] = list(self._facts.exported)
        self._others: list[Value] = list(self._facts.loose)
        data = sorted(path for path in self._facts.files if path.endswith(ENDINGS))
        self._named = [*self._facts.named, *((stem(path), program.data(path)) for path in data)]

    def read_calls(self) -> None:
        """SQL and table names that are handed to operators, hooks and libraries."""
        shared = self._shared_params()
        for call in self._facts.calls:
            if call.name not in _LABELS:
                self._read_call(call, shared)

    def read_leftovers(self, covered: set[Spot]) -> None:
        """SQL that reaches no call that we can see, and configuration that no code explains."""
        for text in sorted(self._strings(), key=lambda each: -len(each.text)):
            if looks_like_sql(text.text) and not _within(text, covered | self.covered):
                self._add_sql(text.sub(_FIELD, lambda match: HOLE), self._shared_params())
        for holder in self._dicts():
            keywords = holder.by_name()
            tables = [table for _, table, _ in self._tables.table_in(keywords)]
            if any(not _within(t, covered | self.covered | self._tables.used) for t in tables):
                self._tables.add_call(Call("", [], keywords, self.reader.path, 0))

    def read_names(self, covered: set[Spot]) -> None:
        """Lists and mappings that only lineage, or a table's name nearby, ties to the change."""
        tables, estate = self._tables, self._estate
        queried = self._queried_names()
        nearby = [t for t in self._strings() if "." in t.text and not _within(t, covered)]
        named = {key: text for text in nearby if (key := tables.resolve(text))}
        for key in sorted((self._lineage | tables.tied | set(named)) & estate.changed):
            table, found = named.get(key) or made_up(key.sql), False
            for names, _ in labelled(self._named):
                spots = {spot for name in names.all for spot in name.spots}
                results = all(name.text.lower() in queried for name in names.sides[0])
                results = results or any(n.text.lower() in queried for n in self._old(names.all))
                if results or spots & (covered | tables.used) or HEADER_KEY.fullmatch(names.label):
                    continue
                if len(names.all) > 1 or not queried:
                    found |= tables.add_names(names, table, key, wholly=True)
            if found or key in named:
                tables.add_table(table, key)
            if not found and not self._explained(key):
                tables.opaque.append(table.spot())

    def finish(self, covered: set[Spot]) -> None:
        """Hold what may still touch the change, and pin the text that has other uses."""
        tables, estate = self._tables, self._estate
        exported = {spot for text in texts_in(self._headers) for spot in text.spots}
        loose = [text for text in texts_in(self._others) if not looks_like_sql(text.text)]
        listed = tables.edited - covered
        self._reading.pinned |= exported | {s for text in loose for s in text.spots} - listed
        known = covered | tables.used
        twins = (twin for at, each in self._reading.twins.items() if at in known for twin in each)
        known = known | {spot for twin in twins for spot in twin.spots}
        strays = [t for t in loose if not _within(t, known) and not re.match(r"\w+://", t.text)]
        for text in strays:
            if estate.mentioned(text.text) & estate.changed and self._is_command(text):
                self._hold("It names the table in text that is not plain SQL.", text.spot())
        if tables.tied & estate.changed and (tables.used or tables.opaque):
            queried = self._queried_names()
            for text in self._old([*strays, *self._facts.attributes]):
                if text.text.lower() not in queried and not text.spots & exported:
                    self._hold(
                        f"It uses {text.text} in a way that cannot be followed.", text.spot()
                    )
        for spot in tables.opaque:
            self._hold("It uses the table through code that names no columns.", spot)

    def _read_call(self, call: Call, shared: dict[str, Value]) -> None:
        own = call.keywords.get("params")
        params = {**shared, **(own.by_name() if isinstance(own, Pairs) else {})}
        given = {
            k: v for k, v in call.keywords.items() if not _PROSE.fullmatch(k) and k != "params"
        }
        values = [*call.arguments, *given.values()]
        for text in texts_in(values):
            for script in self._scripts(text, call.path):
                self._add_sql(script, params)
                self.covered |= text.spots if script is not text else set()
        self._tables.add_call(Call(call.name, call.arguments, given, call.path, call.offset))
        self._others += values
        headers = [value for key, value in given.items() if HEADER_KEY.fullmatch(key)]
        self._headers += values if call.name in _WRITERS else headers

    def _scripts(self, text: Traced, near: str, depth: int = 2) -> Iterator[Traced]:
        """The SQL that an argument is, names the file of, or gives to a shell command."""
        if looks_like_sql(text.text):
            yield text
            return
        for match in _SQL_FILE.finditer(text.text) if depth else ():
            if path := self._program.find(match[0], near):
                script = self._file(path)
                yield from (
                    self._scripts(script, near, depth - 1) if path.endswith("sh") else [script]
                )
        for match in _SHELL_SQL.finditer(text.text):
            group = next(n for n in (1, 2, 4) if match[n] is not None)
            if looks_like_sql(match[group]):
                inner = unescaped(text.cut(*match.span(group)), re.compile(r'\\["$`]'))
                yield inner.sub(re.compile(r"\$\{?\w+\}?"), lambda variable: HOLE)

    def _file(self, path: str) -> Traced:
        self._facts.files.add(path)
        return written_at(self._estate.texts[path], path)

    def _add_sql(self, script: Traced, params: dict[str, Value]) -> None:
        def included(match: re.Match[str]) -> Traced | None:
            path = self._program.find(match[1], self.reader.path)
            return self._file(path) if path else None

        self.covered |= script.spots
        names = {"params": Pairs([(made_up(key), value) for key, value in params.items()])}
        for text in render(script.sub(_INCLUDE, included), names):
            self.covered |= text.spots
            add_script(self.reader, text, self._estate, self._lineage)

    def _shared_params(self) -> dict[str, Value]:
        params: dict[str, Value] = {}
        for call in self._facts.calls:
            defaults = call.keywords.get("default_args")
            inherited = defaults.by_name().get("params") if isinstance(defaults, Pairs) else None
            for each in (inherited, call.keywords.get("params")):
                if call.name in ("DAG", "dag") and isinstance(each, Pairs):
                    params.update(each.by_name())
        return params

    def _strings(self) -> list[Traced]:
        return [*self._facts.strings, *texts_in([value for _, value in self._named])]

    def _dicts(self) -> Iterator[Pairs]:
        values = [*(value for _, value in self._named), *self._others]
        return (part for part in parts_of(values) if isinstance(part, Pairs))

    def _old(self, texts: Iterable[Traced]) -> list[Traced]:
        return [text for text in texts if self._estate.old_words.search(text.text)]

    def _queried_names(self) -> set[str]:
        """The names in its queries' results, which stay, so that Python may go on using them."""
        schemas = self._estate.scene.schemas
        queries = (query.sql.text for query in self.reader.queries if not query.fragment)
        return {output.name.lower() for sql in queries for output in bind(sql, schemas).outputs}

    def _explained(self, key: Relation) -> bool:
        """Whether SQL, or a call with the table's name, accounts for its use of the table."""
        whole = (query.sql.text for query in self.reader.queries if not query.fragment)
        in_sql = any(key in self._estate.mentioned(sql) or HOLE in sql for sql in whole)
        return in_sql or key in self._tables.called

    def _is_command(self, text: Traced) -> bool:
        words = re.search(r"(?i)\b(from|join|into|update|psql|pg_dump)\b|--table|-t ", text.text)
        return bool(words or self._estate.old_words.search(text.text))

    def _hold(self, detail: str, spot: Spot | None) -> None:
        self.reader.reads |= self._estate.mentioned(self._estate.texts[self.reader.path])
        self.reader.holds.append(Hold(Code.DYNAMIC_CODE, detail, spot))


def _within(text: Traced, covered: set[Spot]) -> bool:
    """Whether most of it is there. Templates lose their fields on the way."""
    spots = text.spots
    return 2 * len(spots & covered) > len(spots) or not spots
