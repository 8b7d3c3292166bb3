"""Atlas: an archive of several files in one, and a delimiter of the author's choice."""

import re

from remediation_defs.kinds.schema_change.change_files.formats.sections import without_sections


def up_section(text: str) -> str:
    if re.match(r"\s*-- atlas:txtar\b", text):
        text = without_sections(
            text, r"-- (?!migration\.sql)\S+ --[ \t]*$", r"-- migration\.sql --"
        )
    if chosen := re.match(r"\s*-- atlas:delimiter[ \t]+(\S.*)", text):
        delimiter = chosen[1].strip().replace(r"\n", "\n")
        ended = ";" + "\n" * delimiter.count("\n")
        return chosen[0] + text[chosen.end() :].replace(delimiter, ended)
    return text
