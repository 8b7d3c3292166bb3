"""A template as it renders today, in every branch that matters, traced back to its pieces."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from remediation_defs.consumers.dbt import jinja
from remediation_defs.consumers.dbt.source_map import Printed, marked, read_marks
from remediation_defs.consumers.dbt.template import CODE, Key, Template, Variant
from remediation_defs.model.edit import Edit
from remediation_defs.sql.bind import bind
from remediation_defs.sql.binding import Binding, Span
from remediation_defs.sql.names import word_pattern
from remediation_defs.sql.removal import tidied
from remediation_defs.sql.schemas import Schemas
from resources.dbt.project import Rendered, Rendering

Render = Callable[[Sequence[Rendering]], list[Rendered]]

_SUFFIX = "zqzq"
_MOST_VARIANTS = 48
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
    def __init__(self, template: Template, schemas: Schemas, render: Render) -> None:
        self.template, self.schemas, self._render = template, schemas, render
        tables = [diff.relation.name for diff in schemas.diffs.values()]
        moved = [diff.relation.name for diff in schemas.diffs.values() if diff.moved_to]
        self._old = word_pattern([*schemas.old_names, *moved])
        self._columns = word_pattern([*schemas.old_names, *schemas.new_names])
        self._tables = word_pattern(tables)
        self._taken: set[tuple[Key, jinja.Branch]] = set()
        self.variants: list[RenderedVariant] = []
        incremental = template.resource.node.materialized == "incremental"
        for variant in [Variant(), Variant(incremental=True)] if incremental else [Variant()]:
            if error := self._show(variant, required=True):
                raise Unrenderable(error)
        for key, branch in list(dict.fromkeys(self._branches()))[:_MOST_VARIANTS]:
            answers = tuple((key, number, answer) for number, answer in branch.conditions)
            if not self._was_printed(key, branch) and not self._show(Variant(incremental, answers)):
                self._taken.add((key, branch))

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
                if part is None or not (part.branch.conditions or part.looped):
                    continue
                if (key, part.branch) in self._taken and not part.looped:
                    continue
                if self._was_printed(key, part.branch) and not part.looped:
                    continue
                if not self._part_was_printed(key, part) and all(
                    self.probe(rendered, found) == Probe() for rendered in self.variants
                ):
                    return found
        return None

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
        if result.error or any(rendered.binding.text == result.sql for rendered in self.variants):
            return result.error
        binding = bind(result.sql, self.schemas)
        if binding.problem and not required:
            return binding.problem
        self.variants.append(RenderedVariant(variant, binding, self._map(variant, result.sql)))
        return ""

    def _map(self, variant: Variant, sql: str) -> list[Printed]:
        pieces = {k: text for k, text in self.template.pieces.items() if self.template.is_jinja(k)}
        # Marks spoil a macro whose result is compared or run; the template's own are enough.
        for chosen in (pieces, {CODE: pieces[CODE]})[: len(pieces)]:
            texts, segments = marked(chosen)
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
