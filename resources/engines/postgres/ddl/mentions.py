"""Code that names a column in text, which PostgreSQL neither tracks nor updates."""

import re

from remediation_defs.model.table_diff import TableDiff
from resources.engines.interface import Query
from resources.engines.postgres.ddl import catalog_queries as queries
from resources.engines.postgres.ddl.copies import trigger_name
from resources.engines.postgres.ddl.structure import Structure, local
from resources.engines.sql_text import literal


def mentions(query: Query, structure: Structure, diff: TableDiff) -> list[str]:
    table = diff.relation
    names = sorted({*diff.outputs, *diff.retyped}) + [table.name] * diff.name_goes
    notes = []
    for name in names:
        others = []
        found = query(queries.QUALIFIED + queries.FUNCTIONS, [local(table), _word(name)])
        for function, text, triggers in found:
            if triggers == [trigger_name(table)]:
                continue
            if triggers:
                subject = f"The body of {function}, run by the trigger {', '.join(triggers)},"
                notes.append(f"{subject} names {name}. Edit it in the same release.")
            elif re.search(_word(table.name), text, re.IGNORECASE):
                notes.append(f"The body of {function} names {name}. Edit it in the same release.")
            else:
                others.append(function)
        if others:
            notes.append(f"These functions name {name}, but not {table.name}: {', '.join(others)}.")
        notes += [
            f"The {trigger.label} passes {name} as an argument. Edit it in the same release."
            for trigger in structure.dependents
            if trigger.kind == "trigger"
            and trigger.host == table
            and literal(name) in trigger.create[0].rpartition(" EXECUTE ")[2]
        ]
    return notes


def _word(name: str) -> str:
    """A pattern that Python and PostgreSQL read alike."""
    return rf"(^|\W){re.escape(name)}($|\W)"
