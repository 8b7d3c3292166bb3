"""goose, and sql-migrate, which has the same marks under its own name."""

import re

from remediation_defs.kinds.schema_change.change_files.formats.sections import without_sections

_MARK = r"--[ \t]*\+(?:goose|migrate)[ \t]+"


def up_section(text: str) -> str:
    text = without_sections(text, rf"{_MARK}down\b", rf"{_MARK}up\b")
    return re.sub(rf"(?im)^[ \t]*{_MARK}StatementEnd\b.*", ";", text)
