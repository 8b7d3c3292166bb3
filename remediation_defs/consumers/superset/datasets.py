"""A dataset's SQL. Its columns keep their names, so that what is built on it needs no edit."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import yaml

from remediation_defs.model.edit import Edit
from remediation_defs.model.relation import Relation
from remediation_defs.repair.files.jinja import render
from remediation_defs.repair.files.python.data_files import load_data
from remediation_defs.repair.files.scan import FileConsumer, Query, RepoFiles, Slot, Unreadable
from remediation_defs.repair.files.statements import add_query, add_template, selecting, with_values
from remediation_defs.repair.files.tables import column_query
from remediation_defs.repair.files.traced import Mode, Traced, made_up, unescaped, written_at
from remediation_defs.repair.files.values import Pairs, Value, elements, named_in
from remediation_defs.repair.reasons import Reason
from remediation_defs.sql.names import written

_NULL = ("", "null", "Null", "NULL", "~")
_METRIC = re.compile(r"\{\{-?\s*metric\([^{}]*\)\s*-?\}\}")  # read where it is defined
_EMPTY = re.compile(r"""(?:[ \t]+(?:null|Null|NULL|~|''|""))?""")


def text_in(fields: dict[str, Value], key: str) -> Traced | None:
    value = fields.get(key)
    is_given = isinstance(value, Traced) and value.text.strip() not in _NULL
    return value if isinstance(value, Traced) and is_given else None


def decoded(value: Value) -> Value:
    """Superset keeps some of its settings as JSON inside a string."""
    if not (isinstance(value, Traced) and value.text.lstrip().startswith("{")):
        return value
    try:
        return load_data("inner.json", value.text, value)
    except Unreadable:
        return value


@dataclass(eq=False)
class Dataset:
    """Or a saved query, which is like a virtual dataset."""

    path: str
    fields: dict[str, Value]
    repo: RepoFiles
    connection: frozenset[str]  # its database's name, if that was exported too
    on_path: Collection[Relation]  # the tables that bare names mean there

    @cached_property
    def columns(self) -> dict[str, dict[str, Value]]:
        listed = map(named_in, elements(self.fields.get("columns")))
        return {name.text: each for each in listed if (name := text_in(each, "column_name"))}

    @cached_property
    def table(self) -> Traced | None:
        """None for a virtual dataset."""
        name = text_in(self.fields, "table_name")
        if text_in(self.fields, "sql") or not name:
            return None
        table = self._identifier(name)
        for key in ("schema", "catalog"):
            if not (part := text_in(self.fields, key)):
                break
            table = self._identifier(part) + "." + table
        return table.marked(Mode.NAME)

    def read(self, consumer: FileConsumer) -> None:
        if sql := text_in(self.fields, "sql"):
            schema = text_in(self.fields, "schema")
            tied = self.repo.on_path([schema.text]) if schema else self.on_path
            add_template(consumer, sql, self._parameters, self.repo, tied)
        if self.table:
            add_query(consumer, column_query(self.table, None), self.repo, self.on_path)
        for name, column in self.columns.items():
            if sql := text_in(column, "expression"):
                self.add_expression(consumer, sql, name)
            elif self.table and self.repo.column_words.fullmatch(name):
                self.add_expression(consumer, self._implied(name, column), name)
        for metric in map(named_in, elements(self.fields.get("metrics"))):
            if (sql := text_in(metric, "expression")) and (own := text_in(metric, "metric_name")):
                self.add_expression(consumer, sql, f"metric {own.text}")
        if sql := text_in(self.fields, "fetch_values_predicate"):
            self.add_expression(consumer, sql, "fetch_values_predicate")

    def add_expression(self, consumer: FileConsumer, sql: Traced, label: str) -> None:
        """`consumer` is the dataset's own, or that of a chart or a dashboard on it."""
        repo = self.repo
        if not self.table:
            if repo.mentioned(sql.text) & repo.changed and "select" in sql.text.lower():
                detail = "A subquery reads the table beside the virtual dataset's own SQL."
                consumer.holds.append(repo.hold(Reason.DYNAMIC_CODE, detail, sql.spot()))
            return
        table = self.table if consumer.path == self.path else self.table.marked(Mode.BORROWED)
        sql = sql.marked(Mode.TEXT).sub(_METRIC, lambda match: "null")
        named = repo.column_words.search(sql.text) or repo.table_words.search(sql.text)
        for text in render(sql, self._parameters) if named or "{" in sql.text else ():
            query = Query(with_values(selecting(text, table)), fragment=True, label=label)
            add_query(consumer, query, repo, self.on_path)

    @cached_property
    def _parameters(self) -> dict[str, Value]:
        return named_in(decoded(self.fields.get("template_params")))

    def _identifier(self, name: Traced) -> Traced:
        """Superset quotes a name that needs it."""
        is_plain = written(name.text, self.repo.schemas.dialect) == name.text
        return name if is_plain else '"' + name + '"'

    def _implied(self, name: str, column: dict[str, Value]) -> Traced:
        """The expression that a column without one stands for. Edited, it is written out."""
        sql, text = self._identifier(made_up(name)).text, self.repo.texts[self.path]
        quote = "" if self._needs_no_quotes else '"'
        keys = self._keys[id(column["column_name"])]
        if key := keys.get("expression"):
            at = text.index(":", key) + 1
            end = empty.end() if (empty := _EMPTY.match(text, at)) else at
            opening, closing = f" {quote}", quote
            along = (Edit(self.path, at, end, ""),) if end > at else ()
        else:
            at = keys["column_name"]
            before = text[text.rfind("\n", 0, at) + 1 : at]
            line_end = re.compile(r"\r?\n|\Z").search(text, at)
            if "{" in before or not line_end:
                opening, closing, quote = 'expression: "', '", ', '"'
            else:
                at, newline = line_end.start(), line_end[0] or "\n"
                opening, closing = f"{newline}{' ' * len(before)}expression: {quote}", quote
            along = ()
        place = f"{self.path}#{name}"
        escaped = sql.replace('"', '\\"') if quote else sql
        self.repo.slots[place] = Slot((self.path, at), opening, escaped, closing, along)
        return unescaped(written_at(escaped, place, 0, quote or "r|"), re.compile(r'\\"'))

    @cached_property
    def _keys(self) -> dict[int, dict[str, int]]:
        """Where each column's keys are written."""
        return {
            id(column.by_name().get("column_name")): {
                key.text: spot[1]
                for key, _ in column.items
                if isinstance(key, Traced) and (spot := key.spot())
            }
            for column in elements(self.fields.get("columns"))
            if isinstance(column, Pairs)
        }

    @cached_property
    def _needs_no_quotes(self) -> bool:
        """Whether YAML reads whatever an edit may write as plain text."""
        schemas = self.repo.schemas
        names = schemas.old_names | schemas.new_names
        are_plain = all(written(n, schemas.dialect) == n == yaml.safe_load(n) for n in names)
        return are_plain and not any(diff.restored for diff in schemas.diffs.values())
