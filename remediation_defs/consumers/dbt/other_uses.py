"""Uses of a table that no build here shows: other targets' config, and statements run aside."""

from remediation_defs.consumers.dbt.trace import Trace
from remediation_defs.model.table_diff import TableDiff
from remediation_defs.repair.reasons import Hold, Reason
from remediation_defs.sql.names import word_pattern
from resources.dbt.project import Node, only_reads

_HOOKS = ("pre-hook", "post-hook", "sql_header")
_NAMES = ("alias", "schema", "database", "tags", "grants")
# Hooks are repaired as code, and the rest cannot name a column.
_NO_COLUMNS = (*_HOOKS, *_NAMES, "pre_hook", "post_hook", "enabled", "materialized")


def other_hooks(trace: Trace) -> list[str]:
    """The hooks that a node's code sets only for another target or var."""
    hooks = ((name, text) for name, text in trace.other_settings if name in _HOOKS)
    return [text.strip() if name == "sql_header" else text for name, text in hooks]


def needs_the_table_itself(trace: Trace) -> bool:
    """Whether a compatibility model in the table's place could be wrong without a build failing."""
    variants = [each.variant for each in trace.variants]
    return (
        bool(trace.unread_statements)
        or any(each.statement is not None or each.table for each in variants)
        or any(map(trace.template.reads_change, other_hooks(trace)))
    )


def output_needed_elsewhere(node: Node, trace: Trace | None, diff: TableDiff) -> Hold | None:
    """A hold if such a use names an output of the node that would go, or be renamed."""
    settings = [*node.templated.items(), *(trace.other_settings if trace else ())]
    uses = [(f"Its {name} setting", text) for name, text in settings if name not in _NO_COLUMNS]
    uses += [
        ("A statement that it runs", sql)
        for sql in sorted(trace.statements if trace else ())
        if word_pattern([diff.relation.name]).search(sql) and not only_reads(sql)
    ]
    for what, text in uses:
        if found := word_pattern(diff.outputs).search(text):
            return Hold(Reason.OTHER_TARGET, f"{what} may need its column {found[0]}.", node.path)
    return None
