"""A template as it renders today, in every branch that matters, traced back to its pieces."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from remediation_defs.consumers.dbt import jinja
from remediation_defs.consumers.dbt.other_targets import SETTING_FROM_OUTSIDE
from remediation_defs.consumers.dbt.source_map import Printed, marked, read_marks
from remediation_defs.consumers.dbt.template import CODE, Key, Template, Variant
from remediation_defs.model.edit import Edit
from remediation_defs.model.relation import Relation
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import Binding, Span
from remediation_defs.sql.names import STAR, word_pattern
from remediation_defs.sql.removal import tidied
from remediation_defs.sql.schemas import Schemas
from resources.dbt.project import Rendered, Rendering, missing_var, only_reads
from resources.engines.ddl.casts import is_widening

Render = Callable[[Sequence[Rendering]], list[Rendered]]

_SUFFIX = "zqzq"
_MOST_VARIANTS = 48
_ALIAS = re.compile(r" as \w+", re.IGNORECASE)
_ONLY_FOR_COLUMNS = re.compile(r"(?i)\blimit\s+0\b|\bwhere\s+(?:false|[01]\s*=\s*[02]|0\s*=\s*1)\b")
_CHOOSES = re.compile(r"""\b(?:if|else|or)\s+['"]|['"]\s+if\b""")
_NAMES_A_SETTING = re.compile(r"""\b(?:var|env_var|log)\s*\(\s*['"]$""")
# A branch can depend on a column without naming it.
_MAY_MATTER = re.compile(r"\*|\{\{|\bnatural\b", re.IGNORECASE)


@dataclass(frozen=True)
class Occurrence:
    """A changed name as a word in a piece: in its text, or in a Jinja string."""

    piece: Key
    span: Span
    word: str
    part: jinja.Part | None  # None in a var or a test's argument


@dataclass(frozen=True)
class Probe:
    """What became of an occurrence when it was altered."""

    positions: frozenset[int] = frozenset()  # where it lands in the SQL
    steers: bool = False  # it changes the rendering in some other way
    needed: bool = False  # nothing renders without it, as when a query names it

    def lands_in(self, token: Span) -> bool:
        return any(token[0] <= position < token[1] for position in self.positions)


@dataclass
class RenderedVariant:
    """The template in one view."""

    variant: Variant
    binding: Binding
    printed: list[Printed]
    probes: dict[Occurrence, Probe] = field(default_factory=dict)

    def in_text(self, start: int, end: int) -> Iterator[Printed]:
        return (p for p in self.printed if p.segment.is_text and p.start <= start <= end <= p.end)


class Unrenderable(Exception):
    """The template fails as it stands."""


class Trace:
    def __init__(
        self,
        template: Template,
        schemas: Schemas,
        render: Render,
        other_tables: Iterable[tuple[str, Relation]] = (),
        *,
        makes_up_vars: bool = False,
    ) -> None:
        """`other_tables` are sources, each with a table that it is under another target.

        `makes_up_vars` serves to compare two versions. It would not do for a repair, since the
        var's real value may name the column.
        """
        self._makes_up_vars = makes_up_vars
        self.template, self.schemas, self._render = template, schemas, render
        tables = [diff.relation.name for diff in schemas.diffs.values()]
        moved = [diff.relation.name for diff in schemas.diffs.values() if diff.name_goes]
        self._old = word_pattern([*schemas.old_names, *moved])
        self._columns = word_pattern([*schemas.old_names, *schemas.new_names])
        self._tables = word_pattern(tables)
        self._taken: set[tuple[Key, jinja.Branch]] = set()
        self.variants: list[RenderedVariant] = []
        self._failed: set[tuple[Key, jinja.Part]] = set()  # tags with an arm that does not render
        self.statements: set[str] = set()  # all that any view runs while it renders
        self.unread_statements: list[str] = []  # why those that may matter could not be parsed
        self._settings: list[tuple[Variant, tuple[str, str]]] = []
        resource = template.resource
        incremental = resource.node.materialized == "incremental"
        required = [Variant(), Variant(incremental=True)] if incremental else [Variant()]
        for variant in (*required, *(Variant(incremental, table=each) for each in other_tables)):
            if error := self._show(variant, required=True):
                raise Unrenderable(error)
        states = (False, True) if resource.may_store_history else (False,)
        if resource.may_store_history and not incremental:
            self._show(Variant(incremental=True))
        for other in resource.project.parsed.target.others if template.varies else ():
            for state in states:
                self._show(Variant(state, target=other["name"]))
        self._force_branches(incremental)

    @property
    def queries(self) -> list[RenderedVariant]:
        """The views of what it prints, without those of the statements that it runs."""
        return [each for each in self.variants if each.variant.statement is None]

    @cached_property
    def other_settings(self) -> list[tuple[str, str]]:
        """The strings that it gives to `config()` only in other branches, by setting."""
        own = {setting for variant, setting in self._settings if variant == Variant()}
        return list(dict.fromkeys(each for _, each in self._settings if each not in own))

    @cached_property
    def occurrences(self) -> list[Occurrence]:
        return [found for key in self.template.pieces for found in self._words(key, self._old)]

    def probe(self, rendered: RenderedVariant, occurrence: Occurrence) -> Probe:
        if occurrence not in rendered.probes:
            rendered.probes[occurrence] = self._printed_at(rendered, occurrence) or self._probe(
                rendered, occurrence
            )
        return rendered.probes[occurrence]

    def steering(self) -> list[Occurrence]:
        """Those that decide what is rendered, as in `except=[...]` or a compile-time query."""
        return [
            occurrence
            for occurrence in self.occurrences
            if any(self.probe(rendered, occurrence).steers for rendered in self.variants)
            and self.template.place(occurrence.piece)
        ]

    def unrendered(self, *, tables: bool = False) -> Occurrence | None:
        """A changed name that no view shows: of a column, or of a table."""
        for key in filter(self.template.is_jinja, self.template.pieces):
            for found in self._words(key, self._tables if tables else self._columns):
                part = found.part
                if (
                    part is not None
                    and self._may_be_unseen(key, part)
                    and all(self.probe(rendered, found) == Probe() for rendered in self.variants)
                ):
                    return found
        return None if tables else self._not_looked_up()

    def unrendered_code(self) -> list[str]:
        """The text of its own code that no view prints, as in a loop over an empty list."""
        text = self.template.pieces[CODE]
        visible = jinja.without_comments(text)
        parts = (part for part in jinja.scan(text) if part.kind == "text")
        unseen = (visible[p.start : p.end] for p in parts if self._may_be_unseen(CODE, p))
        return [each for each in unseen if re.search(r"\w", each)]

    def _not_looked_up(self) -> Occurrence | None:
        """A string that another run may pick, as `{'a': 'user_id'}[var('grain')]` does."""
        template = self.template
        texts = (text for key, text in template.pieces.items() if template.is_jinja(key))
        # What a query gives while it renders may be different tomorrow, too.
        varies = template.varies or bool(self.statements)
        looks_up = varies and any(map(jinja.looks_up_by_name, texts))
        for found in self.occurrences if varies else ():
            text, part = template.pieces[found.piece], found.part
            is_chosen = part and any(
                each.search(text, *part.inner) for each in (SETTING_FROM_OUTSIDE, _CHOOSES)
            )
            if (
                (looks_up or is_chosen)
                and (part is None or part.kind != "text")
                and not _NAMES_A_SETTING.search(text[: found.span[0]][-40:])
                and all(self.probe(rendered, found) == Probe() for rendered in self.variants)
            ):
                return found
        return None

    def _may_be_unseen(self, key: Key, part: jinja.Part) -> bool:
        if (key, part) in self._failed:
            return True
        branch = part.branch
        seen = (
            not branch.conditions or (key, branch) in self._taken or self._was_printed(key, branch)
        )
        return (part.looped or not seen) and not self._part_was_printed(key, part)

    def locate(self, rendered: RenderedVariant, rewrite: Edit) -> Edit[Key] | None:
        """The cut that makes this change to the SQL, in a piece that may be edited."""
        cuts = self._insertions if rewrite.start == rewrite.end else self._replacements
        return next((cut for cut in cuts(rendered, rewrite) if self.template.place(cut.path)), None)

    def where(self, rendered: RenderedVariant, offset: int) -> tuple[str, int | None]:
        """The file and line that printed this offset of the SQL."""
        for printed in reversed(rendered.printed):
            place = self.template.place(printed.segment.piece)
            if place and printed.start <= offset < printed.end:
                return place.path, place.line(printed.segment.span[0])
        return self.template.resource.node.path, None

    def _show(self, variant: Variant, *, required: bool = False) -> str:
        """Add a view, or say why it cannot be shown."""
        (result,) = self._render([self.template.rendering({}, variant)])
        self._settings += [(variant, setting) for setting in result.settings]
        name = missing_var(result.error) if self._makes_up_vars and not required else ""
        if name and name not in variant.vars:
            return self._show(replace(variant, vars=(*variant.vars, name)))
        if result.error:
            return result.error
        ran = {sql: n for n, sql in enumerate(result.statements) if sql not in self.statements}
        is_new = all(rendered.binding.text != result.sql for rendered in self.queries)
        # A view that prints nothing new still has to render afterwards, if it asks something new.
        if is_new or any(map(only_reads, ran)):
            binding = bind(result.sql, self.schemas)
            if binding.problem and is_new and not required:
                return binding.problem
            self._add(variant, binding)
        self.statements.update(ran)
        for sql, number in ran.items():
            # Where nothing is printed, as in an on-run hook, no SQL shows what a query gave.
            is_unseen = not result.sql.strip() and self._old.search(sql)
            if not only_reads(sql) or is_unseen or self._fetches_by_star(sql):
                self._show_statement(replace(variant, statement=number), sql)
        return ""

    def _fetches_by_star(self, sql: str) -> bool:
        """Jinja may take a value from such a row by name or position, once there is a row."""
        if not STAR.search(sql) or _ONLY_FOR_COLUMNS.search(sql):
            return False
        origins = {each.origin for each in bind(sql, self.schemas).outputs}
        return any(
            (key, name) in origins
            for key, diff in self.schemas.diffs.items()
            for name in (*diff.outputs, *diff.restored, *diff.using, *_not_widened(diff))
        )

    def _show_statement(self, variant: Variant, sql: str) -> None:
        """What a statement writes shows in no rendering, so it is bound as a hook would be."""
        binding, diffs = bind(sql, self.schemas), self.schemas.diffs
        moved = word_pattern(diff.relation_after.name for diff in diffs.values() if diff.moved_to)
        if not binding.problem:
            if any(read.key in diffs for read in binding.reads) or moved.search(sql):
                self._add(variant, binding)
        elif self._tables.search(sql) and (self._old.search(sql) or "*" in sql):
            self.unread_statements.append(binding.problem)

    def _add(self, variant: Variant, binding: Binding) -> None:
        self.variants.append(RenderedVariant(variant, binding, self._map(variant, binding.text)))

    def _force_branches(self, incremental: bool) -> None:
        def error_in(key: Key, conditions: Iterable[tuple[int, bool]]) -> str:
            return self._show(Variant(incremental, tuple((key, n, a) for n, a in conditions)))

        branches = dict.fromkeys((*self._branches(), *self._other_branches()))
        for key, branch in list(branches)[:_MOST_VARIANTS]:
            if not self._was_printed(key, branch) and not error_in(key, branch.conditions):
                self._taken.add((key, branch))
        for count, (key, part, number) in enumerate(self._inline_conditions()):
            arms = ((*part.branch.conditions, (number, answer)) for answer in (True, False))
            if count >= _MOST_VARIANTS or [arm for arm in arms if error_in(key, arm)]:
                self._failed.add((key, part))

    def _other_branches(self) -> Iterator[tuple[Key, jinja.Branch]]:
        """Any branch may join a table, add a column or run a macro, without naming what changes."""
        for key in self._varying_pieces():
            text = jinja.without_comments(self.template.pieces[key])
            for part in jinja.scan(self.template.pieces[key]):
                if part.branch.conditions and re.search(r"[\w*]", text[part.start : part.end]):
                    yield key, part.branch

    def _inline_conditions(self) -> Iterator[tuple[Key, jinja.Part, int]]:
        for key in self._varying_pieces():
            text = self.template.pieces[key]
            for number, (part, span) in jinja.inline_conditions(text).items():
                if "loop." not in text[slice(*span)]:
                    yield key, part, number

    def _varying_pieces(self) -> Iterable[Key]:
        return filter(self.template.is_jinja, self.template.pieces if self.template.varies else ())

    def _map(self, variant: Variant, sql: str) -> list[Printed]:
        pieces = {k: text for k, text in self.template.pieces.items() if self.template.is_jinja(k)}
        # Marks spoil a macro whose result is compared or run; the template's own are enough.
        for chosen in (pieces, {CODE: pieces[CODE]})[: len(pieces)]:
            texts, segments = marked(chosen, captured=variant.statement is not None)
            (rendered,) = self._render([self.template.rendering(texts, variant)])
            if (printed := read_marks(rendered.sql, sql, segments, chosen)) is not None:
                return printed
        return []

    def _branches(self) -> Iterator[tuple[Key, jinja.Branch]]:
        for key in filter(self.template.is_jinja, self.template.pieces):
            text = jinja.without_comments(self.template.pieces[key])
            # As SQL or as a string: `column.name` in Jinja is not the column `name`.
            words = (*self._words(key, self._columns), *self._words(key, self._tables))
            naming = {found.part for found in words}
            for part in jinja.scan(self.template.pieces[key]):
                may_matter = key == CODE and _MAY_MATTER.search(text, part.start, part.end)
                if part.branch.conditions and (part in naming or may_matter):
                    yield key, part.branch

    def _was_printed(self, key: Key, branch: jinja.Branch) -> bool:
        parts = jinja.scan(self.template.pieces[key])
        return any(self._part_was_printed(key, part) for part in parts if part.branch == branch)

    def _part_was_printed(self, key: Key, part: jinja.Part) -> bool:
        return any(
            printed.segment.piece == key and part.start <= printed.segment.span[0] < part.end
            for rendered in self.variants
            for printed in rendered.printed
        )

    def _words(self, key: Key, pattern: re.Pattern[str]) -> Iterator[Occurrence]:
        text = self.template.pieces[key]
        if not self.template.is_jinja(key):
            yield from (Occurrence(key, m.span(), m[0], None) for m in pattern.finditer(text))
            return
        visible = jinja.without_comments(text)
        for part in jinja.scan(text) if pattern.search(visible) else ():
            if not jinja.is_config(text, part):
                for span in [part.inner] if part.kind == "text" else jinja.strings(text, part):
                    matches = pattern.finditer(visible, *span)
                    yield from (Occurrence(key, m.span(), m[0], part) for m in matches)

    def _printed_at(self, rendered: RenderedVariant, occurrence: Occurrence) -> Probe | None:
        start = occurrence.span[0]
        positions = frozenset(
            printed.start + start - printed.segment.span[0]
            for printed in rendered.printed
            if printed.segment.is_text
            and printed.segment.piece == occurrence.piece
            and printed.segment.span[0] <= start < printed.segment.span[1]
        )
        return Probe(positions) if positions else None

    def _probe(self, rendered: RenderedVariant, occurrence: Occurrence) -> Probe:
        """Flip its letter case, which survives `name | lower in columns`; or else add a suffix."""

        def rendered_with(word: str) -> str:
            texts = self.template.edited([Edit(occurrence.piece, *occurrence.span, word)])
            return self._render([self.template.rendering(texts, rendered.variant)])[0].sql

        sql, flipped = rendered.binding.text, rendered_with(occurrence.word.swapcase())
        if flipped != sql and flipped.lower() == sql.lower() and len(flipped) == len(sql):
            pairs = enumerate(zip(sql, flipped, strict=True))
            return Probe(frozenset(position for position, (was, now) in pairs if was != now))
        suffixed, marks = (
            rendered_with(occurrence.word + _SUFFIX),
            re.compile(_SUFFIX, re.IGNORECASE),
        )
        if marks.sub("", suffixed) != sql:
            return Probe(steers=True, needed=not suffixed)
        found = enumerate(marks.finditer(suffixed))
        return Probe(frozenset(mark.start() - n * len(_SUFFIX) - 1 for n, mark in found))

    def _insertions(self, rendered: RenderedVariant, rewrite: Edit) -> Iterator[Edit[Key]]:
        position = rewrite.start
        for printed in rendered.printed:
            segment, edge = printed.segment, printed.end if rewrite.closes else printed.start
            inside = segment.is_text and printed.start < position < printed.end
            if inside or (position == edge and printed.start < printed.end):
                offset = segment.span[0] + position - printed.start
                offset = offset if segment.is_text else segment.span[rewrite.closes]
                yield Edit(segment.piece, offset, offset, rewrite.text)
        # A statement is often written as one Jinja string, in which an alias can follow its name.
        in_string = rendered.variant.statement is not None and _ALIAS.fullmatch(rewrite.text)
        for found in self.occurrences if in_string else ():
            if self.probe(rendered, found).lands_in((position - 1, position)):
                yield Edit(found.piece, found.span[1], found.span[1], rewrite.text)

    def _replacements(self, rendered: RenderedVariant, rewrite: Edit) -> Iterator[Edit[Key]]:
        # Segments leave out the white space at the ends of lines, so a span may touch them only.
        for first in rendered.in_text(rewrite.start, rewrite.start):
            for last in rendered.in_text(rewrite.end, rewrite.end):
                key, text = first.segment.piece, self.template.pieces[first.segment.piece]
                start = first.segment.span[0] + rewrite.start - first.start
                end = last.segment.span[0] + rewrite.end - last.start
                same = (
                    text[start:end].replace("\r", "")
                    == rendered.binding.text[rewrite.start : rewrite.end]
                )
                if last.segment.piece == key and same:
                    span = (start, end) if rewrite.text else tidied(text, start, end)
                    yield Edit(key, *span, rewrite.text)
        token = rendered.binding.text[rewrite.start : rewrite.end]
        for occurrence in self.occurrences if rewrite.name else ():
            if occurrence.word.lower() == token.strip('"`').lower() and self.probe(
                rendered, occurrence
            ).lands_in((rewrite.start, rewrite.end)):
                plain = token[0] in '"`' or rewrite.text.lower() == rewrite.name.lower()
                yield Edit(
                    occurrence.piece, *occurrence.span, rewrite.name if plain else rewrite.text
                )


def _not_widened(diff: TableDiff) -> Iterator[str]:
    return (name for name, new in diff.retyped.items() if not is_widening(diff.type_of(name), new))
