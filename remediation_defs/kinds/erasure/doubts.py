"""Signs of the subject that are too weak to act on, and too strong to pass over."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from remediation_defs.kinds.erasure.atlas import Atlas, Identifiers, Role, Table, is_text
from remediation_defs.kinds.erasure.blockers import blocker
from remediation_defs.kinds.erasure.dossier import Blocker
from remediation_defs.kinds.erasure.labels import Labels
from remediation_defs.kinds.erasure.queries import AS_WORD, Builder, unless
from remediation_defs.kinds.erasure.search import Searcher
from remediation_defs.kinds.erasure.subject import is_distinctive


@dataclass(frozen=True)
class Doubts:
    searcher: Searcher
    atlas: Atlas
    values: Identifiers

    def about(self, table: Table, labels: Labels) -> Iterator[Blocker]:
        if table.stores_rows:
            yield from self._of_rows(table, labels)
        if names := ", ".join(self.searcher.lookalikes(self.atlas, table, self.values)):
            yield blocker(
                "possible_match",
                f"Text in {names} has an identifier joined to more by punctuation. It may be "
                "someone else's, so the script leaves it.",
            )

    def _of_rows(self, table: Table, labels: Labels) -> Iterator[Blocker]:
        if names := self._shared(table, labels):
            yield blocker(
                "shared_rows",
                f"Rows that name the subject in {names} may be someone else's too, so only that "
                "is cleared.",
            )
        free = [name for name in table.columns if not table.holder(name)]
        build = Builder(self.atlas, table)
        alike = {
            n: build.holds(n, self._names[n.lower()]) for n in free if n.lower() in self._names
        }
        if names := self._met(build, alike):
            cause = f"Nothing links {names}, but its name and a value fit a key of the subject's."
            yield blocker("possible_link", cause)
        build = Builder(self.atlas, table)
        texts = [name for name in free if self._is_common and is_text(table.columns[name])]
        if names := self._met(build, {name: build.contains(name, AS_WORD) for name in texts}):
            cause = f"The subject is a word in {names}, but too common a one to act on."
            yield blocker("possible_match", cause)

    def _shared(self, table: Table, labels: Labels) -> str:
        """Masking a reference is not enough where more was copied, or said, about the person."""
        rest = [name for name in labels.personal_columns if not table.holder(name)]
        nobodys = not table.owners and (len(table.mentions) > 1 or bool(rest))
        build = Builder(self.atlas, table)
        doubtful = [h for h in table.mentions if h.role is Role.JOINED or nobodys]
        return self._met(build, {holder.column: build.any_of([holder]) for holder in doubtful})

    def _met(self, build: Builder, tests: dict[str, exp.Expr]) -> str:
        """The columns whose test some row meets, other than the rows that go anyway."""
        outside = [exp.and_(t, unless(build.any_of(build.table.owners))) for t in tests.values()]
        counts = build.counts(self.searcher.data, outside, self.values)
        return ", ".join(name for name, count in zip(tests, counts, strict=True) if count)

    @cached_property
    def _names(self) -> dict[str, str]:
        """Identities by the names that their columns go by."""
        names: dict[str, str] = {}
        for table in self.atlas.tables.values():
            for holder in table.owners:
                name = holder.column.lower()
                if name != "id":
                    names.setdefault(name, holder.identity)
                elif holder.resolved:
                    stem = table.relation.name.lower().removeprefix("raw_").removesuffix("s")
                    names.setdefault(f"{stem}_id", holder.identity)
        return names

    @cached_property
    def _is_common(self) -> bool:
        subject = self.values[self.atlas.subject][0]
        return sum(map(str.isalpha, subject)) >= 3 and not is_distinctive(subject)
