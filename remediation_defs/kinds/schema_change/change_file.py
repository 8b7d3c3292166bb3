"""Reading several changes from a file: ALTER TABLE statements, or YAML."""

import re
from pathlib import Path

from remediation_defs.kinds.schema_change.change_files.folding import fold
from remediation_defs.kinds.schema_change.change_files.listing import read_listing
from remediation_defs.kinds.schema_change.change_files.problems import LineError
from remediation_defs.kinds.schema_change.change_files.statements import read_steps
from remediation_defs.model.change import SchemaChange
from remediation_defs.model.errors import BadInput
from remediation_defs.model.text import read_text

MAX_BYTES = 2_000_000
_YAML_START = re.compile(r"\s*(#|---\s*\n\s*[\w#-]|-\s|[\[{]|[\w\"']+\s*:)")


def read_changes(path: Path) -> SchemaChange:
    """The file's changes, as simultaneous changes in today's names."""
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        message = f"{path} is larger than {MAX_BYTES:,} bytes."
        raise BadInput("change_file_too_large", message, "Keep only the schema changes in it.")
    text = read_text(path)
    try:
        if _is_yaml(path, text):
            request = read_listing(text)
        else:
            request = SchemaChange(changes=fold(read_steps(text)))
    except LineError as error:
        message = f"{path}, line {error.line}: {error.message}"
        raise BadInput(error.code, message, error.next_step) from None
    if not request.changes:
        way_out = "List at least one rename, retype or drop that is not undone later."
        raise BadInput("no_changes", f"{path} changes nothing.", way_out)
    return request


def _is_yaml(path: Path, text: str) -> bool:
    if path.suffix.lower() in (".yml", ".yaml", ".json"):
        return True
    return path.suffix.lower() != ".sql" and bool(_YAML_START.match(text))
