"""Aliasing one table where the same code also reads others, as a loop over sources does."""

import re
from collections import defaultdict

from remediation_defs.consumers.dbt.mentions import call_to
from remediation_defs.consumers.dbt.template import Key
from remediation_defs.consumers.dbt.trace import RenderedVariant, Trace
from remediation_defs.model.edit import Edit
from remediation_defs.sql.binding import Read
from remediation_defs.sql.names import fold_relation
from remediation_defs.sql.rewrite import alias_reads

_ONE_TERM = re.compile(r"[\w.]+(?:\([^()]*\)|\[[^\[\]]*\])?")


def guarded_reads(trace: Trace, *, cast: bool) -> frozenset[Edit[Key]]:
    """An aliasing subquery that is printed only for the changed table. Empty if there is none."""
    texts = defaultdict[tuple[Key, int], set[str]](set)
    for rendered in trace.variants:
        for rewrite in alias_reads(rendered.binding, trace.schemas, cast=cast):
            if rewrite.name:
                continue
            cut = trace.locate(rendered, rewrite)
            read = next(
                r for r in rendered.binding.reads if r.span[rewrite.closes] == rewrite.start
            )
            guard = _guard(trace, rendered, read, cut.path) if cut else None
            if cut is None or guard is None:
                return frozenset()
            text = f"{{% if {guard} %}}{cut.text}{{% endif %}}" if guard else cut.text
            texts[cut.path, cut.start].add(text)
    return frozenset(
        Edit(piece, offset, offset, "".join(sorted(found)))
        for (piece, offset), found in texts.items()
    )


def _guard(trace: Trace, rendered: RenderedVariant, read: Read, piece: Key) -> str | None:
    """What holds when the expressions in the table's name print this table and not another."""
    conditions = []
    for printed in rendered.printed:
        segment, (start, end) = printed.segment, read.span
        if segment.piece != piece or segment.is_text or not start <= printed.start < end:
            continue
        outputs = {
            each.binding.text[other.start : other.end]
            for each in trace.variants
            for other in each.printed
            if other.segment == segment
        }
        if len(outputs) > 1:
            code = trace.template.pieces[piece][slice(*segment.span)][2:-2].strip("-+ \t\r\n")
            code = code if _ONE_TERM.fullmatch(code) else f"({code})"
            whole = (printed.start, printed.end) == read.span and _call(trace, read)
            literal = rendered.binding.text[printed.start : printed.end]
            if not whole and literal.count(".") > 1:
                return None  # it names this target's database
            value = whole or repr(literal)
            conditions.append(f"{code} | string == {value}{' | string' if whole else ''}")
    return " and ".join(sorted(conditions))


def _call(trace: Trace, read: Read) -> str:
    """The call that gives this table under any target, if the node makes one."""
    resource, dialect = trace.template.resource, trace.schemas.dialect
    parents = (resource.project.parsed.nodes.get(parent) for parent in resource.node.parents)
    return next(
        (
            call_to(node)
            for node in parents
            if node and node.relation and fold_relation(node.relation, dialect) == read.key
        ),
        "",
    )
