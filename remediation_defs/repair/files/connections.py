"""Which warehouse a consumer's SQL is sent to, as far as the settings say."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from remediation_defs.model.relation import Relation
from remediation_defs.repair.files.scan import FileConsumer, Query, RepoFiles, Scan
from remediation_defs.repair.files.script_text import without_comments, without_strings
from remediation_defs.repair.files.tables import is_cte, name_parts, table_meant, table_spans
from remediation_defs.repair.files.traced import HOLE, Spot, Traced
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.sql.names import STAR, word_pattern

_Use = tuple[FileConsumer, Collection[str], Spot | None]
_SETS_PATH = re.compile(
    rf"""(?i)search_path['"]?\s*(?:=|%3D|,|to\b)\s*((?:[\w"'$%{{}}{HOLE}]+\s*,?\s*)+)"""
)


def search_paths_in(texts: Iterable[Traced]) -> set[tuple[str, ...]]:
    """As a connection's options, a URL or a SET statement give them."""
    settings = (match[1].lower() for text in texts for match in _SETS_PATH.finditer(text.text))
    return {tuple(re.findall(rf"\w+|[{HOLE}{{%]", each)) for each in settings}


class Connections:
    """Each method takes the names of all the connections that some SQL may use."""

    def __init__(self, repo: RepoFiles) -> None:
        self._repo, self._known = repo, repo.repository.connections
        self._uses: defaultdict[Relation, list[_Use]] = defaultdict(list)

    def are_elsewhere(self, names: Collection[str]) -> bool:
        known = self._known
        return bool(names) and all(name in known and not known[name].warehouse for name in names)

    def tables(self, names: Collection[str]) -> set[Relation]:
        """Those that a bare name means, if the connections agree on that."""
        paths = {self._known[name].search_path if name in self._known else () for name in names}
        return self._repo.on_path(paths.pop()) if len(paths) == 1 else set()

    def other_meanings(
        self, script: Traced, tied: Collection[Relation], paths: Collection[tuple[str, ...]]
    ) -> Iterator[Hold]:
        """For bare names that mean another table under a search path that the same file sets."""
        repo, code = self._repo, without_comments(script.text)
        for start, end in table_spans(code, repo) if paths and not _SETS_PATH.search(code) else ():
            name = code[start:end]
            if len(name_parts(name)) != 1 or is_cte(name, code):
                continue
            assumed = table_meant(name, repo, tied)
            for path in sorted(paths):
                meant = table_meant(name, repo, repo.on_path(path))
                is_known = all(schema.isidentifier() for schema in path)
                differs = meant != assumed and meant in repo.on_path(path)
                if (differs or not is_known) and {meant, assumed} & repo.changed:
                    detail = (
                        f"Its file sets a search path, under which {name} may be another table."
                    )
                    yield repo.hold(Reason.UNKNOWN_TABLE, detail, script.spot(start))

    def leave_alone(self, consumer: FileConsumer, elsewhere: FileConsumer, scan: Scan) -> None:
        """`elsewhere` has what it sends to another database, which keeps today's names."""
        spots = {spot for query in elsewhere.queries for spot in query.sql.spots}
        scan.pinned |= spots
        scan.claimed |= {path for path, _ in spots}
        named = (self._repo.mentioned(query.sql.text) for query in elsewhere.queries)
        consumer.elsewhere |= bool(elsewhere.reads.union(*named) & self._repo.changed)

    def note(
        self, consumer: FileConsumer, names: Collection[str], queries: Sequence[Query]
    ) -> None:
        """Remembers which of these queries each changed table may affect."""
        for query in queries if names else ():
            for key in self._affecting(without_comments(query.sql.text)):
                self._uses[key].append((consumer, names, query.sql.spot()))

    def hold_unsure(self) -> None:
        """Two databases often have a table of one name, and an edit suits only one of them."""
        known = self._known
        for key, uses in sorted(self._uses.items()):
            used = sorted({name for _, names, _ in uses for name in names})
            for consumer, names, spot in uses if len(used) > 1 else ():
                if unsure := [n for n in sorted(names) if not (n in known and known[n].warehouse)]:
                    detail = (
                        f"A table named {key.name} is read through {', '.join(used)}, and "
                        f"{unsure[0]} may not be the warehouse."
                    )
                    consumer.holds.append(self._repo.hold(Reason.UNKNOWN_CONNECTION, detail, spot))

    def _affecting(self, code: str) -> Iterator[Relation]:
        """The tables that it names, with a column that changes in that same table."""
        repo = self._repo
        for key in repo.mentioned(without_strings(code)) & repo.changed:
            diff = repo.schemas.diffs[key]
            if diff.name_goes or word_pattern(diff.old_names).search(code) or STAR.search(code):
                yield key
