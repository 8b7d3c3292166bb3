"""Finding a relation's columns in the pieces of SQL that YAML and config hold."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from remediation_defs.model.edit import Edit
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.sql.binding import span_of
from remediation_defs.sql.names import RESERVED
from resources.engines.registry import engine_for

JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
_THIS = re.compile(r"\{\{-?\s*this\s*-?\}\}")
_QUOTED = re.compile(r'"((?:[^"]|"")+)"|`([^`]+)`')
# sqlglot reserves these too, but every engine with a sandbox takes them as bare column names.
_RESERVED = RESERVED - {"between", "columns", "generated", "map", "struct", "try_cast", "tuple"}


@dataclass(frozen=True)
class Mention:
    column: str  # today's spelling
    start: int
    end: int
    certain: bool = True  # False inside Jinja, or where it may be another table's


def unquoted(name: str) -> str:
    match = _QUOTED.fullmatch(name.strip())
    return (match[2] or match[1].replace('""', '"')) if match else name


def needs_quotes(name: str, adapter: str) -> bool:
    case_sensitive = engine_for(adapter).rules.case_sensitive
    pattern = r"[a-z_][a-z0-9_]*" if case_sensitive else r"[^\W\d]\w*"
    return not re.fullmatch(pattern, name) or name.lower() in _RESERVED


def masked(sql: str) -> str:
    """The same length of plain SQL: a name for `{{ }}`, spaces for other Jinja."""

    def mask(match: re.Match[str]) -> str:
        if not match[0].startswith("{{"):
            return " " * len(match[0])
        return ("__this" if _THIS.fullmatch(match[0]) else "").ljust(len(match[0]), "_")

    return JINJA.sub(mask, sql).replace("\ufeff", " ")


@dataclass(frozen=True)
class Names:
    """Matches and writes the names of one changed relation's columns, as its engine does."""

    diff: TableDiff
    adapter: str

    @property
    def dialect(self) -> Dialect:
        return (Dialect.get(self.adapter) or Dialect)()

    def column(self, written: str, *, exact: bool = False) -> str:
        """Today's spelling of the column that a name means, or nothing."""
        name = unquoted(written)
        if name == written and not exact and engine_for(self.adapter).rules.case_sensitive:
            name = name.lower()
        return self.diff.column(name) or ""

    def needs_quotes(self, name: str) -> bool:
        return needs_quotes(name, self.adapter)

    def sql(self, name: str, like: str = "") -> str:
        """A name as SQL, quoted if it must be or if the text that it replaces was."""
        quoted = self.needs_quotes(name) or unquoted(like) != like
        return exp.to_identifier(name, quoted=quoted).sql(self.dialect)

    def superseded(self, column: str, beside: Sequence[str]) -> bool:
        """Whether a list of names already has the column's new name, which is there to stay."""
        new = self.diff.renamed.get(column, "").lower()
        return bool(new) and any(
            unquoted(name).lower() == new and self.column(name) not in self.diff.outputs
            for name in beside
        )

    def leaves(self, column: str, beside: Sequence[str]) -> bool:
        """Whether the column is taken out of a list of names: it is dropped, or superseded."""
        return column in self.diff.dropped or self.superseded(column, beside)

    def appearing_in(self, text: str) -> list[str]:
        """The changing columns whose names are anywhere in the text, even inside a word."""
        return [name for name in self.diff.outputs if name.lower() in text.lower()]

    def renames(self, sql: str, mentions: Sequence[Mention]) -> list[Edit]:
        return [
            Edit.in_text(
                m.start, m.end, self.sql(self.diff.renamed[m.column], sql[m.start : m.end])
            )
            for m in mentions
        ]

    def mentions(self, sql: str, *, in_jinja: bool = True) -> list[Mention]:
        """Where a name, an expression or a query over the relation names a changing column."""
        outputs = self.diff.outputs
        if not self.appearing_in(sql):
            return []
        if column := self.column(sql):
            return [Mention(column, 0, len(sql))] if column in outputs else []
        found = [
            Mention(column, start, end, certain)
            for start, end, certain in self._places(masked(sql))
            if (column := self.column(sql[start:end])) in outputs
        ]
        for tag in JINJA.finditer(sql) if in_jinja else ():
            found += [
                Mention(name, *tag.span(), certain=False)
                for name in outputs
                if not tag[0].startswith("{#")
                and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", tag[0], re.IGNORECASE)
            ]
        return sorted(found, key=lambda mention: mention.start)

    def columns_in(self, sql: str) -> set[str]:
        """Every column of the relation that the text names, changing or not."""
        places = [(0, len(sql), True), *self._places(masked(sql))] if sql.strip() else []
        return {self.column(sql[start:end]) for start, end, _ in places} - {""}

    def _places(self, sql: str) -> list[tuple[int, int, bool]]:
        prefix = "" if re.match(r"\s*(select|with)\b", sql, re.IGNORECASE) else "select "
        try:
            tokens = self.dialect.tokenize(sql)
        except SqlglotError:
            return [(*word.span(), False) for word in re.finditer(r"\w+", sql)]
        try:
            (tree,) = self.dialect.parse(prefix + sql)
        except (SqlglotError, ValueError):
            tree = None
        # Keywords such as `default a` can parse, wrongly, as a name with an alias.
        if not isinstance(tree, exp.Query) or (prefix and any(s.alias for s in tree.selects)):
            return list(_by_token(tokens))
        places = []
        for column in tree.find_all(exp.Column):
            span, ours = span_of(self._named_by(column)), self._reads_relation(column)
            if span and ours is not False:
                places.append((span[0] - len(prefix), span[1] - len(prefix), bool(ours)))
        return places

    def _named_by(self, column: exp.Column) -> exp.Expr:
        """In `address.city` the column is the first part, if that is a struct."""
        first = column.parts[0]
        types = {c.name: c.type.lower() for c in self.diff.columns}
        nested = types.get(self.column(first.name), "").startswith(("struct", "json", "record"))
        return first if nested else column.parts[-1]

    def _reads_relation(self, column: exp.Column) -> bool | None:
        """None where only a full binding could tell."""
        select = column.find_ancestor(exp.Select)
        clauses = [select.args.get("from_"), *select.args.get("joins", [])] if select else []
        tables = [table for clause in filter(None, clauses) for table in clause.find_all(exp.Table)]
        if not tables:
            return True
        ctes = {cte.alias for cte in column.root().find_all(exp.CTE)}
        if any(table.name in ctes for table in tables):
            tables = [t for t in column.root().find_all(exp.Table) if t.name not in ctes]
        tables = [t for t in tables if t.alias_or_name == column.table] or tables
        own = self.diff.relation.name.lower()
        ours = {t.name.startswith("__this") or t.name.lower() == own for t in tables}
        if ours == {False} and any(t.alias_or_name == column.table for t in tables):
            return False
        return True if ours == {True} else None


def _by_token(tokens: Sequence[Token]) -> Iterator[tuple[int, int, bool]]:
    kinds = [None, *(token.token_type for token in tokens), None]
    certain = TokenType.SELECT not in kinds
    for before, token, after in zip(kinds, tokens, kinds[2:], strict=False):
        is_type = before in (TokenType.DCOLON, TokenType.ALIAS) or after == TokenType.STRING
        if not is_type and after not in (TokenType.L_PAREN, TokenType.DOT):
            yield token.start, token.end + 1, certain
