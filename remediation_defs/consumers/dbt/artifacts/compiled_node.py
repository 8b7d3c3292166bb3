"""One node's compiled SQL, beside the file that people edit."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property

from remediation_defs.consumers.dbt.artifacts.alignment import Alignment
from remediation_defs.consumers.dbt.code import hooks_of
from remediation_defs.consumers.dbt.graph import DbtResource
from remediation_defs.consumers.dbt.jinja import without_comments
from remediation_defs.model.edit import Edit, apply_edits, line_of
from remediation_defs.sql.names import word_pattern
from resources.dbt.artifacts import CompiledProject

_KEYS = ("unique_key", "check_cols", "updated_at", "partition_by", "cluster_by", "event_time")
_MORE_KEYS = ("merge_update_columns", "merge_exclude_columns", "incremental_predicates")


class CompiledNode:
    def __init__(self, resource: DbtResource) -> None:
        project = resource.project.parsed
        assert isinstance(project, CompiledProject)
        self._resource, self._node = resource, resource.node
        self._file = "" if resource.installed else project.texts.get(resource.node.path, "")
        self.sql = project.compiled_sql(resource.node)
        self.in_yaml = not resource.node.path.endswith((".sql", ".py"))

    def lines(self, offsets: Iterable[int], words: re.Pattern[str]) -> list[int]:
        """The file's lines that these offsets in the compiled SQL come from."""
        if self.in_yaml:
            return self.mentions(words)[:1]
        return self._lines(self._alignment.origin(offset, words) for offset in offsets)

    def mentions(self, words: re.Pattern[str]) -> list[int]:
        """The lines that name these words; in YAML, from the node's own entry on."""
        if not self.in_yaml:
            return self._lines(m.start() for m in words.finditer(without_comments(self._node.code)))
        details, nodes = self._node.details, self._resource.project.parsed.nodes
        subject = details.get("attached_node") or "".join(self._node.parents[-1:])
        name = (
            nodes[subject].name if self._resource.generic and subject in nodes else self._node.name
        )
        entry = re.search(rf"""name:\s*["']?{re.escape(name)}\b""", self._file)
        found = words.finditer(self._file, entry.start() if entry else 0)
        return sorted({line_of(self._file, match.start()) for match in found})

    def uncompiled(self, words: re.Pattern[str]) -> list[int] | None:
        """Lines that name these words where the compiled SQL cannot speak for them.

        Empty if only a hook, a setting or a macro does, and None if nothing does.
        """
        node, alignment = self._node, self._alignment
        found = [match.start() for match in words.finditer(without_comments(node.code))]
        left = [offset for offset in found if not alignment.is_compiled(offset)]
        tagged = [o for o in left if any(start <= o < end for start, end in alignment.tags)]
        generated = sum(alignment.is_generated(match.start()) for match in words.finditer(self.sql))
        if offsets := left if len(tagged) > generated else [o for o in left if o not in tagged]:
            return self._lines(offsets)
        settings = [str(node.config.get(key) or "") for key in (*_KEYS, *_MORE_KEYS)]
        macros = [] if generated else self._resource.project.code.texts(node)[1:]
        others = (*hooks_of(node), *settings, *macros)
        return [] if any(words.search(without_comments(text)) for text in others) else None

    def shown(self, rewrites: Sequence[Edit]) -> list[str]:
        """Each line that these edits to the compiled SQL change, as it would then read."""
        placed = [None if self.in_yaml else self._alignment.placed(each) for each in rewrites]
        if all(placed):
            lines = _edited(self._node.code, [each for each in placed if each])
            return [
                f"line {self._lines([offset])[0]}: {f'`{text}`' if text else 'remove the line'}"
                for offset, text in lines
            ]
        return [
            f"make it compile to `{text}`"
            if text
            else f"make it compile without `{self._line(at)}`"
            for at, text in _edited(self.sql, rewrites)
        ]

    def stars(self) -> list[int]:
        """Offsets in the compiled SQL of each `*` that stands for columns."""
        found = re.finditer(r"(?:\b(?:select|distinct)\s+|[.,]\s*)(\*)", self.sql, re.IGNORECASE)
        return [match.start(1) for match in found]

    def offsets_of(self, names: Iterable[str]) -> list[int]:
        return [match.start() for match in word_pattern(names).finditer(without_comments(self.sql))]

    @cached_property
    def _alignment(self) -> Alignment:
        return Alignment(self._node.code, self.sql)

    def _line(self, start: int) -> str:
        return self.sql[start:].strip().partition("\n")[0].strip()

    def _lines(self, offsets: Iterable[int]) -> list[int]:
        code = self._node.code
        above = self._file.count("\n", 0, max(self._file.find(code), 0))
        return sorted({above + line_of(code, offset) for offset in offsets})


def _edited(text: str, rewrites: Sequence[Edit]) -> list[tuple[int, str]]:
    """By the offset at which it starts: each edited line, without its spacing."""
    groups: dict[int, list[Edit]] = {}
    for rewrite in rewrites:
        groups.setdefault(text.rfind("\n", 0, rewrite.start) + 1, []).append(rewrite)
    lines = []
    for start, own in sorted(groups.items()):
        end = f"{text}\n".find("\n", max(rewrite.end for rewrite in own))
        lines.append((start, " ".join(apply_edits(text[:end], own)[start:].split())))
    return lines
