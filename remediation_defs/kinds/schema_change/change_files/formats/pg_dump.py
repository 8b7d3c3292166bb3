"""pg_dump writes for psql: rows follow COPY, and some lines are commands to the client."""

import re

from remediation_defs.kinds.schema_change.change_files.formats.sections import blank

_ROWS = re.compile(r"^(COPY [^\n]* FROM stdin;)(.*?^\\\.[ \t]*$)", re.I | re.M | re.S)
# Any other command, such as one that includes a file, stays as a statement and blocks.
_COMMAND = re.compile(r"^\\(?:(?:un)?restrict|connect|c|echo|set|timing|encoding)\b.*", re.M)


def up_section(text: str) -> str:
    return _COMMAND.sub("", _ROWS.sub(lambda found: found[1] + blank(found[2]), text))
